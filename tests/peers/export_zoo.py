"""Exports common vision networks to ONNX, with random weights. Needs torch, torchvision and timm.

    export_zoo.py FOLDER [NAME ...]

NAME.onnx comes from PyTorch's TorchScript exporter, and NAME.dynamo.onnx, with external data,
from the torch.export one. Both take any batch size, except mobilenet_v2_batch32.
"""

import argparse
import warnings
from pathlib import Path

import timm
import torch
from torch import nn
from torch.nn import functional
from torchvision import models


def unit(inputs, outputs, kernel=3, stride=1, activation=nn.SiLU):
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), activation())


class SplitBlock(nn.Module):
    """Half of the channels pass through pairs of layers; every stage is joined again."""

    def __init__(self, inputs, outputs, pairs=1, residual=True):
        super().__init__()
        half = outputs // 2
        self.residual = residual
        self.enter = unit(inputs, outputs, 1)
        self.pairs = nn.ModuleList(
            nn.Sequential(unit(half, half), unit(half, half)) for _ in range(pairs)
        )
        self.leave = unit((2 + pairs) * half, outputs, 1)

    def forward(self, x):
        stages = list(self.enter(x).chunk(2, 1))
        for pair in self.pairs:
            stages.append(stages[-1] + pair(stages[-1]) if self.residual else pair(stages[-1]))
        return self.leave(torch.cat(stages, 1))


class Detector(nn.Module):
    """In the style of YOLOv8: boxes in pixels and class scores share one output."""

    BINS, CLASSES, SIZE = 16, 80, 320

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(unit(3, 16, 3, 2), unit(16, 32, 3, 2), SplitBlock(32, 32))
        self.stages = nn.ModuleList(
            nn.Sequential(unit(width // 2, width, 3, 2), SplitBlock(width, width))
            for width in (64, 128, 256)
        )
        self.squeeze, self.pooled = unit(256, 128, 1), unit(512, 256, 1)
        self.merges = nn.ModuleList([SplitBlock(384, 128), SplitBlock(192, 64)])
        self.boxes, self.scores = self.heads(4 * self.BINS), self.heads(self.CLASSES)
        self.expectation = nn.Conv2d(self.BINS, 1, 1, bias=False)
        self.expectation.weight.data = torch.arange(float(self.BINS)).view(1, -1, 1, 1)
        cells = [
            (x + 0.5, y + 0.5, stride)
            for stride in (32, 16, 8)
            for y in range(self.SIZE // stride)
            for x in range(self.SIZE // stride)
        ]
        self.register_buffer("centres", torch.tensor(cells).T[None, :2].contiguous())
        self.register_buffer("strides", torch.tensor(cells).T[2:].contiguous())

    @staticmethod
    def heads(outputs):
        return nn.ModuleList(
            nn.Sequential(unit(width, 64), nn.Conv2d(64, outputs, 1)) for width in (256, 128, 64)
        )

    def pyramid(self, x):
        x, skips = self.stem(x), []
        for stage in self.stages:
            skips.append(x := stage(x))
        pools = [self.squeeze(skips.pop())]
        for _ in range(3):
            pools.append(functional.max_pool2d(pools[-1], 5, 1, 2))
        levels = [self.pooled(torch.cat(pools, 1))]
        for merge in self.merges:
            larger = functional.interpolate(levels[-1], scale_factor=2.0)
            levels.append(merge(torch.cat([larger, skips.pop()], 1)))
        return levels

    def forward(self, x):
        batch, parts = x.shape[0], []
        for level, boxes, scores in zip(self.pyramid(x), self.boxes, self.scores, strict=True):
            both = torch.cat([boxes(level), scores(level)], 1)
            parts.append(both.view(batch, 4 * self.BINS + self.CLASSES, -1))
        bins, scores = torch.cat(parts, 2).split([4 * self.BINS, self.CLASSES], 1)
        shares = bins.view(batch, 4, self.BINS, -1).transpose(1, 2).softmax(1)
        before, after = self.expectation(shares).view(batch, 4, -1).chunk(2, 1)
        low, high = self.centres - before, self.centres + after
        boxes = torch.cat([(low + high) / 2, high - low], 1) * self.strides
        return torch.cat([boxes, scores.sigmoid()], 1)


class YoloV8Nano(Detector):
    """With all the layers of YOLOv8n: 3.2 million weights, and 4.4 billion multiplications."""

    SIZE = 640

    def __init__(self):
        super().__init__()
        for stage, width in zip(self.stages, (64, 128), strict=False):
            stage[1] = SplitBlock(width, width, pairs=2)
        self.merges = nn.ModuleList(SplitBlock(3 * n, n, residual=False) for n in (128, 64))
        self.shrinks = nn.ModuleList(unit(n, n, 3, 2) for n in (64, 128))
        self.returns = nn.ModuleList(SplitBlock(3 * n, 2 * n, residual=False) for n in (64, 128))

    @staticmethod
    def heads(outputs):
        return nn.ModuleList(
            nn.Sequential(unit(n, outputs), unit(outputs, outputs), nn.Conv2d(outputs, outputs, 1))
            for n in (256, 128, 64)
        )

    def pyramid(self, x):
        *skips, finest = super().pyramid(x)
        levels = [finest]
        for shrink, merge in zip(self.shrinks, self.returns, strict=True):
            levels.insert(0, merge(torch.cat([shrink(levels[0]), skips.pop()], 1)))
        return levels


class UNet(nn.Module):
    """Goes up once by a transposed convolution, and once by interpolation."""

    def __init__(self):
        super().__init__()
        self.top, self.middle, self.bottom = self.pair(3, 16), self.pair(16, 32), self.pair(32, 64)
        self.widen = nn.ConvTranspose2d(64, 32, 2, 2)
        self.middle_up, self.top_up = self.pair(64, 32), self.pair(48, 16)
        self.classify = nn.Conv2d(16, 4, 1)

    @staticmethod
    def pair(inputs, outputs):
        return nn.Sequential(*(unit(n, outputs, activation=nn.ReLU) for n in (inputs, outputs)))

    def forward(self, x):
        top = self.top(x)
        middle = self.middle(functional.max_pool2d(top, 2))
        x = self.widen(self.bottom(functional.max_pool2d(middle, 2)))
        x = self.middle_up(torch.cat([middle, x], 1))
        x = functional.interpolate(x, size=top.shape[2:], mode="bilinear", align_corners=True)
        return self.classify(self.top_up(torch.cat([top, x], 1)))


def vgg():
    """With a narrow classifier: the real one is 470 MB."""
    network = models.vgg11_bn(init_weights=False)
    for place, sizes in {0: (25088, 128), 3: (128, 128), 6: (128, 1000)}.items():
        network.classifier[place] = nn.Linear(*sizes)
    return network


def torchvision_vit():
    network = models.VisionTransformer(224, 16, 4, 3, 192, 768)
    network.heads.head.reset_parameters()
    return network


NETWORKS = {
    "resnet18": models.resnet18,
    "resnet50": models.resnet50,
    "mobilenet_v1": lambda: timm.create_model("mobilenetv1_100"),
    "mobilenet_v2": models.mobilenet_v2,
    "mobilenet_v2_batch32": models.mobilenet_v2,
    "mobilenet_v3_large": models.mobilenet_v3_large,
    "efficientnet_b0": models.efficientnet_b0,
    "shufflenet_v2": models.shufflenet_v2_x1_0,
    "regnet_y_400mf": models.regnet_y_400mf,
    "vgg11": vgg,
    "vit_timm": lambda: timm.create_model("vit_tiny_patch16_224"),
    "vit_torchvision": torchvision_vit,
    "detector": Detector,
    "yolov8n": YoloV8Nano,
    "unet": UNet,
    "densenet121": models.densenet121,
}
SIZES = {"detector": Detector.SIZE, "yolov8n": YoloV8Nano.SIZE, "unet": 128}


def pictures(count, size):
    """Noise with detail at every scale, as photos have."""
    octaves = [torch.randn(count, 3, cells, cells) for cells in (1, 4, 16, 64, size)]
    return sum(functional.interpolate(x, size=size, mode="bilinear") for x in octaves) / 2


def calibrate(network, size):
    """Gives each BatchNorm uneven parameters and the statistics of its real input.

    The positive shifts and small gains keep a random network from being chaotic, which a trained
    one is not either: otherwise it would amplify every rounding error.
    """
    network.eval()
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            nn.init.uniform_(layer.weight, 0.3, 0.7)
            nn.init.uniform_(layer.bias, 0.2, 0.8)
            layer.momentum = 1.0
            layer.train()
    with torch.no_grad():
        network(pictures(8, size))
    return network.eval()


def add_biases(network):
    """onnxscript 0.5 mixes up the biases that it makes for convolutions with one input."""
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d) and layer.bias is None:
            layer.bias = nn.Parameter(torch.full((layer.out_channels,), 1e-3))


def export(name, folder, dynamo):
    torch.manual_seed(0)
    size = SIZES.get(name, 224)
    network = calibrate(NETWORKS[name](), size)
    if dynamo:
        add_biases(network)
    options = {"opset_version": 18 if dynamo else 17}
    fixed = name.endswith("_batch32")
    if dynamo and not fixed:
        options["dynamic_shapes"] = ({0: torch.export.Dim("batch")},)
    elif not fixed:
        options["dynamic_axes"] = {"input": {0: "batch"}, "output": {0: "batch"}}
    path = folder / (name + (".dynamo.onnx" if dynamo else ".onnx"))
    torch.onnx.export(
        network,
        (torch.zeros(32 if fixed else 2, 3, size, size),),
        path,
        input_names=["input"],
        output_names=["output"],
        dynamo=dynamo,
        verbose=False,
        **options,
    )
    print(path, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=list(NETWORKS), help=", ".join(NETWORKS))
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    for dynamo in (False, True):
        for name in arguments.names:
            export(name, arguments.folder, dynamo)


if __name__ == "__main__":
    main()
