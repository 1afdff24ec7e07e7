"""Exports detectors with their suppression, and DETR with a dynamic batch, into a folder.

    python tests/peers/export_detectors.py FOLDER [NAME ...]

Needs torch, torchvision, transformers, timm and ultralytics. Only DETR has trained weights.
As detectors/ in the folder that QCORE_ZOO names, tests/graph/test_detectors.py takes them.
"""

import os
import sys
from pathlib import Path

import torch
import torchvision
import transformers
import ultralytics

NO_WEIGHTS = {"weights": None, "weights_backbone": None}


def settle(model: torch.nn.Module, images: torch.Tensor) -> torch.nn.Module:
    """Gives BatchNorm real statistics; without them, random weights let activations die out."""
    for layer in model.eval().modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
            layer.train()
    with torch.no_grad():
        model(images)
    return model.eval()


def export_torchvision(model: torch.nn.Module, path: Path) -> None:
    settle(model, torch.rand(2, 3, 320, 320))
    torch.onnx.export(
        model,
        (torch.rand(1, 3, 320, 320),),
        path,
        input_names=["images"],
        opset_version=17,
        dynamo=False,
    )


def ssdlite(path: Path) -> None:
    build = torchvision.models.detection.ssdlite320_mobilenet_v3_large
    export_torchvision(build(num_classes=21, **NO_WEIGHTS), path)


def faster_rcnn(path: Path) -> None:
    build = torchvision.models.detection.fasterrcnn_mobilenet_v3_large_320_fpn
    export_torchvision(build(num_classes=11, **NO_WEIGHTS), path)


def mask_rcnn(path: Path) -> None:
    build = torchvision.models.detection.maskrcnn_resnet50_fpn
    sizes = {"min_size": 320, "max_size": 320, "rpn_post_nms_top_n_test": 50}
    export_torchvision(build(num_classes=5, box_detections_per_img=8, **sizes, **NO_WEIGHTS), path)


def detr(path: Path) -> None:
    model = transformers.DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50").eval()
    torch.onnx.export(
        model,
        (torch.rand(2, 3, 480, 480),),
        path,
        input_names=["pixel_values"],
        dynamic_axes={"pixel_values": {0: "batch"}},
        opset_version=17,
        dynamo=False,
    )


def yolo_nms(path: Path) -> None:
    model = ultralytics.YOLO("yolov8n.yaml")
    settle(model.model, torch.rand(2, 3, 320, 320))
    os.chdir(path.parent)
    Path(model.export(format="onnx", imgsz=320, nms=True, conf=0.001, simplify=False)).rename(path)


if __name__ == "__main__":
    folder = Path(sys.argv[1]).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    exporters = {f.__name__: f for f in (ssdlite, faster_rcnn, yolo_nms, detr, mask_rcnn)}
    for name in sys.argv[2:] or exporters:
        torch.manual_seed(0)
        exporters[name](folder / f"{name}.onnx")
