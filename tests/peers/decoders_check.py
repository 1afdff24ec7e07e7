"""Compares decoding with Ultralytics and transformers, and the mAP with pycocotools.

    ./run python tests/peers/decoders_check.py [FOLDER] [--yolox]

It needs pycocotools. FOLDER comes from decoders_export.py. --yolox also measures YOLOX-Nano.
"""

import argparse
import contextlib
import io
import json
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from results import tasks
from results.tasks import array, core, tensor
from support import DATA, ort_session


def judge(truth, detections):
    """pycocotools' map, map50 and each class's map. A detection is image, corners, score, class."""
    ids = sorted(category["id"] for category in truth["categories"])
    rows = [[i, a, b, c - a, d - b, score, ids[int(k)]] for i, a, b, c, d, score, k in detections]
    with contextlib.redirect_stdout(io.StringIO()):
        coco = COCO()
        coco.dataset = truth
        coco.createIndex()
        scores = COCOeval(coco, coco.loadRes(np.array(rows)), "bbox")
        scores.evaluate()
        scores.accumulate()
        scores.summarize()
    by_class = scores.eval["precision"][..., 0, -1].mean((0, 1))
    return 100 * scores.stats[0], 100 * scores.stats[1], (100 * by_class[by_class >= 0]).tolist()


def check_map(seed):
    scenes = list(tasks.random_scenes(40, seed))
    found = [(i, *row) for i, (_, rows) in enumerate(scenes, 1) for row in rows.tolist() if row[4]]
    expected = judge(tasks.as_coco(scenes), found)
    with tempfile.TemporaryDirectory() as folder:
        actual = tasks.measures(tasks.evaluate_scenes(scenes, Path(folder)))
    print(f"random boxes {seed}: pycocotools {expected}, qcore {actual}")
    assert np.allclose([actual["map"], actual["map50"]], expected[:2], rtol=0, atol=1e-6)


def decode_yolox(output):
    """Corners, score and class in the input's pixels, after suppression at 0.65."""
    cells = [(x, y, s) for s in (8, 16, 32) for y in range(416 // s) for x in range(416 // s)]
    places, strides = np.split(np.array(cells), [2], axis=1)
    centres, sizes = (output[:, :2] + places) * strides, np.exp(output[:, 2:4]) * strides
    scores = output[:, 4:5] * output[:, 5:]
    rows = np.c_[centres - sizes / 2, centres + sizes / 2, scores.max(1), scores.argmax(1)]
    rows = rows[np.argsort(-rows[:, 4])][: (rows[:, 4] >= 0.001).sum()]
    while len(rows):
        best, rows = rows[0], rows[1:]
        yield best
        sides = np.minimum(rows[:, 2:4], best[2:4]) - np.maximum(rows[:, :2], best[:2])
        shared = sides.clip(0).prod(1)
        union = (rows[:, 2:4] - rows[:, :2]).prod(1) + (best[2:4] - best[:2]).prod() - shared
        rows = rows[(shared / union <= 0.65) | (rows[:, 5] != best[5])]


def check_yolox():
    path = DATA / "models/yolox_nano.onnx"
    model, peer = core.Model.load(str(path)), ort_session(path, threads=1)
    session, preprocessor = (
        core.Session.new(model, None, 1),
        tasks.preprocessor(model, "preset=yolox"),
    )
    evaluator = core.Evaluator.new(core.TensorDecoder.new(model, "yolox"), None)
    dataset = core.Dataset.open_split(str(DATA / "coco/data.yaml"), None, "val")
    truth = {
        "info": {},
        "images": [],
        "annotations": [],
        "categories": [{"id": i} for i in range(80)],
    }
    found = []
    for index in range(dataset.get_length()):
        image = core.Image.decode(dataset.read(index), True)
        size = image.get_width(), image.get_height()
        sample, mapping = preprocessor.run(image), core.ImageMapping.new(preprocessor, *size)
        _, labels = dataset.load_truth(index, core.Task.DETECT, *size)
        evaluator.add(session.run([sample]), None, mapping, labels)

        [output] = peer.run(None, {peer.get_inputs()[0].name: array(sample)})
        scale = [max(size) / 416] * 4 + [1, 1]
        found += [(index, *(row * scale)) for row in decode_yolox(output[0])]
        truth["images"].append({"id": index})
        text = Path(dataset.get_path(index).replace("/images/", "/labels/")).with_suffix(".txt")
        for row in np.array(text.read_text().split() if text.exists() else [], float).reshape(
            -1, 5
        ):
            box = np.r_[row[1:3] - row[3:] / 2, row[3:]] * (size * 2)
            fields = {"image_id": index, "category_id": int(row[0]), "bbox": box.tolist()}
            truth["annotations"].append(
                fields | {"id": len(truth["annotations"]) + 1, "area": 1, "iscrowd": 0}
            )
    expected, actual = judge(truth, found)[:2], tasks.measures(evaluator)
    print(f"YOLOX-Nano: ONNX Runtime with pycocotools {expected}, qcore {actual}")
    assert abs(actual["map"] - expected[0]) < 0.3


def compare(results, expected, size):
    """The number of objects, the worst distance in pixels, and the share of masks that differs."""
    boxes, turned = expected["boxes"], expected["boxes"].shape[1] == 5
    if not turned:
        boxes = boxes.clip(0, size * 2)
    visible = turned | (boxes[:, 2:4] > boxes[:, :2]).all(1)
    worst, differing, area, count = 0.0, 0, 0, 0
    for index, found in enumerate(tasks.listed(results)):
        mask = array(results.get(index).get_mask()) if "mask" in found else None
        if mask is not None and not mask.any():  # Ultralytics drops these
            continue
        x, y, w, h = found["box"]
        box = [x + w / 2, y + h / 2, w, h, found["angle"]] if turned else [x, y, x + w, y + h]
        distances = np.abs(boxes - box).max(1) + 1e3 * np.abs(expected["scores"] - found["score"])
        if "keypoints" in expected:
            distances += np.abs(expected["keypoints"] - found["keypoints"]).max((1, 2))
        match = np.where(expected["classes"] == found["class"], distances, np.inf).argmin()
        assert expected["classes"][match] == found["class"]
        worst, count = max(worst, distances[match]), count + 1
        if mask is not None:
            differing += (mask != expected["masks"][match]).sum()
            area += mask.sum()
    assert count == visible.sum(), (count, visible.sum())
    return count, worst, differing / max(area, 1)


def check_export(path):
    case, model = json.loads(path.read_text()), core.Model.load(str(path.with_suffix(".onnx")))
    decoder, session = core.TensorDecoder.new(model, None), ort_session(path.with_suffix(".onnx"))
    figures = []
    for index, photo in enumerate(case["photos"]):
        expected, size = dict(np.load(path.with_suffix(f".{index}.npz"))), Image.open(photo).size
        height, width = expected["sample"].shape[2:]
        settings = f"{case['preprocess']} width={width} height={height}"
        mapping = core.ImageMapping.new(tasks.preprocessor(model, settings), *size)
        # Random weights magnify float error, so both sides decode ONNX Runtime's outputs.
        outputs = [
            *map(tensor, session.run(None, {model.get_input(0).get_name(): expected["sample"]}))
        ]
        figures.append(
            compare(decoder.run(outputs, mapping, case["threshold"], 0.7, 300), expected, size)
        )
    count, (_, pixels, masks) = sum(row[0] for row in figures), np.max(figures, 0)
    print(f"{path.stem} as {decoder.get_name()}: {count} objects within {pixels:.3f} pixels")
    print(f"  {masks:.2%} of the masks' area differs; class 0 is {decoder.get_label(0)}")
    # Ultralytics cuts the letterbox off the masks before it scales them, and may scale them twice.
    assert count > 0 and pixels < 0.05 and masks < 0.03


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--yolox", action="store_true")
    arguments = parser.parse_args()
    for seed in range(5):
        check_map(seed)
    for path in sorted(arguments.folder.glob("*.json")) if arguments.folder else []:
        check_export(path)
    if arguments.yolox:
        check_yolox()


if __name__ == "__main__":
    main()
