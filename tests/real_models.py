"""The models of ../shared/data, how to feed them, and how to judge their results."""

import numpy as np

PREPROCESSING = {
    "mobilenet_v2": {"preset": "inception"},
    "mobilenet_v1_025": {"preset": "inception"},
    "squeezenet_1_1": {"preset": "imagenet"},
    "ultraface_rfb_320": {"preset": "unit", "mean": "127", "std": "128"},
    "yunet_n_320": {"preset": "unit", "std": "1", "bgr": "true"},
    "fastestdet": {"preset": "unit", "bgr": "true"},
    "selfie_segmentation": {"preset": "unit"},
    "ppocr_v2_cls": {
        "preset": "unit",
        "mean": "127.5",
        "std": "127.5",
        "width": "192",
        "height": "48",
    },
    "mnist_cntk": {"preset": "unit", "std": "1"},
}


def flips(scores, reference):
    """The percentage of samples whose top class differs."""
    return 100 * np.mean(scores.argmax(1) != reference.argmax(1))


def overlaps(box, boxes):
    sides = np.minimum(box[2:], boxes[:, 2:]) - np.maximum(box[:2], boxes[:, :2])
    shared = sides.clip(0).prod(1)
    return shared / ((box[2:] - box[:2]).prod() + (boxes[:, 2:] - boxes[:, :2]).prod(1) - shared)


def find_faces(scores, boxes):
    """One image's boxes with a score over 0.7, after suppression at IoU 0.3."""
    order = np.argsort(-scores[:, 1])
    left, kept = boxes[order[scores[order, 1] > 0.7]], []
    while len(left):
        kept.append(left[0])
        left = left[1:][overlaps(left[0], left[1:]) <= 0.3]
    return np.array(kept).reshape(-1, 4)


def faces_found_again(outputs, reference):
    """The percentage of the reference's faces that have a match at IoU 0.7."""
    found = []
    for scores, boxes, float_scores, float_boxes in zip(*outputs, *reference, strict=True):
        faces = find_faces(scores, boxes)
        found += [
            (overlaps(face, faces) >= 0.7).any() for face in find_faces(float_scores, float_boxes)
        ]
    return 100 * np.mean(found)


def mask_agreement(mask, reference):
    """The percentage of all pixels that agree, and of those that the reference is sure of."""
    same = (mask > 0.5) == (reference > 0.5)
    return 100 * same.mean(), 100 * same[(reference < 0.1) | (reference > 0.9)].mean()
