"""What quantization costs networks with SiLU, HardSwish and squeeze-and-excite, beside NNCF.

    ./run python tests/bench/recent_networks.py [--rows WORD,...] MODEL.onnx...

A model whose name has "yolox" is calibrated on 64 COCO photos, and its cell is the mAP on 128
others. Any other is an ImageNet classifier, and its cell is the percentage of flips. It needs
../shared/data, and for their rows openvino and nncf.
"""

import argparse
import importlib.util
import logging
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
import peers
from accuracy import qcore, run_in_onnxruntime
from results import tasks
from support import DATA

core = tasks.core


def run_in_openvino(model, samples):
    import openvino

    compiled = openvino.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    return np.concatenate([compiled(x[None])[0] for x in samples])


class Job:
    def __init__(self, model, folder):
        self.model, self.folder, self.detects = model, folder, "yolox" in model
        self.calibration, self.samples = folder / "calibration.npy", folder / "samples.npy"
        if self.detects:
            preset, sources = "yolox", [DATA / "coco/images/train2017", DATA / "coco/data.yaml"]
        else:
            preset, sources = "imagenet", [DATA / "images/calib", DATA / "images/eval.txt"]
        self.photos = sources[0], "--preset", preset
        qcore("preprocess", model, *self.photos, "-o", self.calibration)
        split = ["--split", "val"] if self.detects else []
        qcore("preprocess", model, sources[1], *split, "--preset", preset, "-o", self.samples)
        self.arrays = np.load(self.samples, mmap_mode="r")
        self.exact = run_in_onnxruntime(model, self.arrays)

    def quantize(self, *options):
        decoder = ["--decoder", "yolox"] if self.detects else []
        out = self.folder / "int8.onnx"
        qcore("quantize", self.model, *self.photos, *decoder, *options, "--no-check", "-o", out)
        return out

    def in_qcore(self, *options):
        qcore("run", self.quantize(*options), self.samples, "-o", self.folder / "outputs")
        return np.load(self.folder / "outputs/output_0.npy")

    def with_nncf(self, as_onnx):
        import nncf

        quantized = peers.quantize_with_nncf(
            self.model,
            np.load(self.calibration),
            as_onnx,
            preset=nncf.QuantizationPreset.MIXED,
            fast_bias_correction=False,
            advanced_parameters=nncf.AdvancedQuantizationParameters(
                overflow_fix=nncf.OverflowFix.DISABLE
            ),
        )
        if as_onnx:
            return run_in_onnxruntime(quantized.SerializeToString(), self.arrays)
        return run_in_openvino(quantized, self.arrays)

    def mean_average_precision(self, outputs):
        model = core.Model.load(self.model)
        preprocessor = tasks.preprocessor(model, "preset=yolox")
        evaluator = core.Evaluator.new(core.TensorDecoder.new(model, "yolox"), None)
        dataset = core.Dataset.open_split(str(DATA / "coco/data.yaml"), None, "val")
        for index, output in enumerate(outputs):
            image = core.Image.decode(dataset.read(index), True)
            size = image.get_width(), image.get_height()
            _, truth = dataset.load_truth(index, core.Task.DETECT, *size)
            mapping = core.ImageMapping.new(preprocessor, *size)
            evaluator.add([tasks.tensor(output[None])], None, mapping, truth)
        return evaluator.get_value("map")

    def judge(self, outputs):
        if self.detects:
            return f"{self.mean_average_precision(outputs):.2f}"
        return f"{100 * np.mean(outputs.argmax(1) != self.exact.argmax(1)):.1f}"


# The title, the package that the row needs, and what gives its outputs.
ROWS = [
    ("Float", "onnxruntime", lambda job: job.exact),
    ("qcore `--no-equalize`", "numpy", lambda job: job.in_qcore("--no-equalize")),
    ("qcore by default", "numpy", lambda job: job.in_qcore()),
    (
        "That file in ONNX Runtime",
        "onnxruntime",
        lambda job: run_in_onnxruntime(job.quantize(), job.arrays),
    ),
    (
        "`--platform openvino`, in OpenVINO",
        "openvino",
        lambda job: run_in_openvino(job.quantize("--platform=openvino"), job.arrays),
    ),
    ("qcore `--effort=high`", "numpy", lambda job: job.in_qcore("--effort=high")),
    ("NNCF for ONNX, tuned", "nncf", lambda job: job.with_nncf(as_onnx=True)),
    ("NNCF for OpenVINO, tuned", "nncf", lambda job: job.with_nncf(as_onnx=False)),
]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="+")
    parser.add_argument("--rows", default="", help="only those with one of these in their title")
    options = parser.parse_args()

    logging.disable(logging.WARNING)
    onnxruntime.set_default_logger_severity(3)
    for model in options.models:
        with tempfile.TemporaryDirectory() as folder:
            job = Job(model, Path(folder))
            for title, package, run in ROWS:
                wanted = any(word in title for word in options.rows.split(","))
                if not wanted or not importlib.util.find_spec(package):
                    continue
                try:
                    cell = job.judge(run(job))
                except Exception as error:
                    cell = f"fails: {error!r}"
                print(f"| {Path(model).stem} | {title} | {cell} |", flush=True)


if __name__ == "__main__":
    main()
