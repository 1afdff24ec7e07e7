"""Times torchvision's models in float16 under a CUDA graph.

Usage: torch_latency.py "BATCH_SIZE..." MODEL.onnx...

`qcore bench` goes from floats on the host to floats on the host, so that is timed too.
"""

import statistics
import sys
import time
from pathlib import Path

try:
    import torch
    import torchvision
except ImportError as error:
    print(f"pytorch not run: {error}")
    sys.exit()

WARM_UP_RUNS = 10
RUNS = 200


def median_ms(work):
    times = []
    for _ in range(WARM_UP_RUNS + RUNS):
        start = time.perf_counter()
        work()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times[WARM_UP_RUNS:])


@torch.inference_mode()
def measure(name, batch_size):
    model = torchvision.models.get_model(name).eval().cuda().half()
    model = model.to(memory_format=torch.channels_last)
    source = torch.randn(batch_size, 3, 224, 224).pin_memory()
    staged = source.cuda()
    images = staged.half().contiguous(memory_format=torch.channels_last)

    # cuDNN must choose its kernels before the capture, and off the default stream.
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(WARM_UP_RUNS):
            model(images)
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        scores = model(images)

    def from_host_to_host():
        images.copy_(staged.copy_(source, non_blocking=True))
        graph.replay()
        scores.float().cpu()

    return median_ms(from_host_to_host), median_ms(graph.replay)


def main():
    if not torch.cuda.is_available():
        print("pytorch not run: it finds no GPU")
        return
    torch.backends.cudnn.benchmark = True
    for name in (Path(path).stem for path in sys.argv[2:]):
        for size in sys.argv[1].split() if name in torchvision.models.list_models() else []:
            whole, device = measure(name, int(size))
            print(
                f"pytorch float16 {name} batch {size}: {whole:.3f} ms, {device:.3f} on the device"
            )


if __name__ == "__main__":
    main()
