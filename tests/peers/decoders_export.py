"""Exports real detectors, with what their own packages find in some photos, for decoders_check.py.

    decoders_export.py FOLDER PHOTO... [--only NAME,...]

Needs ultralytics, transformers, timm and onnxruntime. The YOLOs have random weights.
"""

import argparse
import json
import os
from pathlib import Path

os.environ |= {"YOLO_OFFLINE": "1", "YOLO_AUTOINSTALL": "false", "YOLO_VERBOSE": "false"}

import numpy as np
import torch
from PIL import Image

SIZE = 128
THRESHOLD = 0.25
YOLOS = {
    "yolov8n": {},
    "yolo11n": {"dynamic": True},
    "yolo26n": {"nms": False},
    "yolov8n-pose": {},
    "yolov8n-seg": {},
    "yolo11n-obb": {},
    "yolo26n-pose": {"nms": False},
    "yolo26n-seg": {"nms": False},
    "yolo26n-obb": {"nms": False},
}


def liven(network, photos):
    """A fresh network gives one tiny score everywhere, which would test nothing."""
    from ultralytics.data.augment import LetterBox

    images = [np.asarray(Image.open(photo).convert("RGB")) for photo in photos]
    pixels = np.stack([LetterBox((SIZE, SIZE))(image=image) for image in images])
    for name, layer in network.named_modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum, layer.eps = 1.0, 0.01
            layer.weight.data.fill_(0.5)
        elif isinstance(layer, torch.nn.Conv2d) and layer.bias is not None:
            layer.weight.data.normal_(0, 0.1)
            layer.bias.data.fill_(-1.7 if "cv3" in name else 2 if "cv2" in name else 0)
    with torch.no_grad():
        network.train()(torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255)
    network.eval()


def describe(result):
    found = result.obb if result.obb is not None else result.boxes
    arrays = {"classes": found.cls, "scores": found.conf}
    arrays["boxes"] = found.xywhr if result.obb is not None else found.xyxy
    if result.keypoints is not None:
        arrays["keypoints"] = result.keypoints.data
    if result.masks is not None:
        arrays["masks"] = result.masks.data
    return {name: values.numpy() for name, values in arrays.items()}


def export_yolo(name, photos):
    from ultralytics import YOLO

    fresh = YOLO(f"{name}.yaml")
    liven(fresh.model, photos)
    fresh.model.names = {i: f"it's {i}" for i in range(len(fresh.model.names))}
    path = fresh.export(format="onnx", imgsz=SIZE, simplify=False, **YOLOS[name])
    exported = YOLO(path, task=fresh.task)
    for index, photo in enumerate(photos):
        options = {"imgsz": SIZE, "conf": THRESHOLD, "rect": False, "retina_masks": True}
        [result] = exported.predict(photo, **options)
        sample = exported.predictor.preprocess([result.orig_img]).numpy()
        np.savez_compressed(f"{name}.{index}.npz", sample=sample, **describe(result))
    return "resize=letterbox"


def export_detr(name, photos):
    from transformers import DetrForObjectDetection, DetrImageProcessor

    source, side = "facebook/detr-resnet-50", 2 * SIZE
    processor = DetrImageProcessor(size={"height": side, "width": side})
    network = DetrForObjectDetection.from_pretrained(source, attn_implementation="eager").eval()
    for index, photo in enumerate(photos):
        image = Image.open(photo).convert("RGB")
        sample = processor(image, return_tensors="pt")["pixel_values"]
        with torch.no_grad():
            outputs = network(sample)
        [found] = processor.post_process_object_detection(outputs, THRESHOLD, [image.size[::-1]])
        arrays = {"classes": found["labels"], "scores": found["scores"], "boxes": found["boxes"]}
        np.savez_compressed(f"{name}.{index}.npz", sample=sample, **arrays)
    names = ["logits", "pred_boxes"]
    torch.onnx.export(network, (sample,), f"{name}.onnx", output_names=names, dynamo=False)
    return "resize=stretch"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("photos", nargs="+", type=os.path.abspath)
    parser.add_argument("--only", default=",".join([*YOLOS, "detr"]))
    arguments = parser.parse_args()
    arguments.folder.mkdir(exist_ok=True)
    os.chdir(arguments.folder)
    for name in arguments.only.split(","):
        torch.manual_seed(0)
        preprocess = (export_yolo if name in YOLOS else export_detr)(name, arguments.photos)
        case = {"photos": arguments.photos, "preprocess": preprocess, "threshold": THRESHOLD}
        Path(f"{name}.json").write_text(json.dumps(case))


if __name__ == "__main__":
    main()
