"""Trains the demo's classifier, a small MobileNetV2, on Fashion-MNIST. Needs PyTorch and onnx."""

import argparse
from pathlib import Path

import fashion_mnist
import torch
from torch import Tensor, nn

BATCH = 128
# Inverted residual blocks: expansion, output channels, stride.
BLOCKS = [(1, 16, 1), (4, 32, 2), (4, 32, 1), (4, 64, 2), (4, 64, 1), (4, 64, 1)]


def convolution(inputs: int, outputs: int, size: int, stride: int = 1) -> list[nn.Module]:
    """A convolution and its BatchNorm; depthwise where it is 3x3 and keeps the channels."""
    groups = inputs if size == 3 and inputs == outputs else 1
    return [
        nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False),
        nn.BatchNorm2d(outputs),
    ]


class InvertedResidual(nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self, inputs: int, expansion: int, outputs: int, stride: int) -> None:
        super().__init__()
        hidden = inputs * expansion
        expand = [*convolution(inputs, hidden, 1), nn.ReLU6()] if expansion > 1 else []
        self.residual = stride == 1 and inputs == outputs
        self.layers = nn.Sequential(
            *expand,
            *convolution(hidden, hidden, 3, stride),
            nn.ReLU6(),
            *convolution(hidden, outputs, 1),
        )

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.layers(x)
        return x + y if self.residual else y


def build_network() -> nn.Module:
    channels = 32
    layers = [*convolution(1, channels, 3, stride=2), nn.ReLU6()]
    for expansion, outputs, stride in BLOCKS:
        layers.append(InvertedResidual(channels, expansion, outputs, stride))
        channels = outputs
    layers += [*convolution(channels, 256, 1), nn.ReLU6()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(256, 10))


def load(part: str) -> tuple[Tensor, Tensor]:
    """Images scaled as qcore's default preset scales them, and their labels."""
    pixels, labels = (
        torch.frombuffer(bytearray(data), dtype=torch.uint8) for data in fashion_mnist.read(part)
    )
    side = fashion_mnist.SIDE
    return (pixels.view(-1, 1, side, side).float() - 128) / 128, labels.long()


def train(network: nn.Module, epochs: int) -> None:
    images, labels = load("train")
    steps = len(images) // BATCH
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=epochs * steps)
    for epoch in range(epochs):
        total = 0.0
        for batch in torch.randperm(len(images))[: steps * BATCH].view(steps, BATCH):
            loss = nn.functional.cross_entropy(network(images[batch]), labels[batch])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
            total += loss.item()
        print(f"epoch {epoch + 1} of {epochs}: loss {total / steps:.3f}", flush=True)


def measure_top1(network: nn.Module) -> float:
    images, labels = load("t10k")
    with torch.no_grad():
        classes = torch.cat([network(batch).argmax(1) for batch in images.split(BATCH)])
    return 100 * float((classes == labels).float().mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=4)
    parser.add_argument(
        "--output", type=Path, default=Path(__file__).with_name("fashion_mnist.onnx")
    )
    options = parser.parse_args()

    torch.manual_seed(0)
    torch.set_num_threads(1)
    network = build_network().to(memory_format=torch.channels_last)
    train(network, options.epochs)
    network.eval()
    print(f"top-1 on the 10,000 test images: {measure_top1(network):.2f}%")
    torch.onnx.export(
        network,
        (torch.zeros(1, 1, fashion_mnist.SIDE, fashion_mnist.SIDE),),
        options.output,
        input_names=["image"],
        output_names=["logits"],
        dynamic_axes={"image": {0: "batch"}, "logits": {0: "batch"}},
        opset_version=13,
        dynamo=False,
    )


if __name__ == "__main__":
    main()
