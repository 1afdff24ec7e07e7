"""analyze and max-loss by the task's measure, and the report's worst samples."""

import base64
import io
import json
import re
from pathlib import Path

import library
import numpy as np
import pytest
from analyze.analysis import spoil
from library import QCore
from networks import Net, noise
from PIL import Image
from pytest import approx
from support import ort_run


def with_decoder(path, name):
    model = library.load(path)
    return model.with_decoder(QCore.TensorDecoder.new(model, name))


def segmenter():
    """Three classes for each pixel. Half the channels of 'culprit' are lost in any range."""
    net = Net(1, 3, 16, 16)
    gains = np.reshape([1e-5, 10] * 8, (16, 1, 1, 1))
    y = net.op("Relu", net.conv("x", 3, 16, 3))
    y = net.op("Conv", y, net.weights(16, 16, 1, 1) * gains, name="culprit")
    y = net.op("Conv", y, net.weights(16, 1, 3, 3) / gains, group=16, pads=[1] * 4)
    net.conv(y, 16, 3)
    return net.save(Path())


def mean_iou(path, model, x):
    a, b = (ort_run(file, x)[0].argmax(1) for file in (path, model))
    return 100 * np.mean(
        [np.sum((a == c) & (b == c)) / np.sum((a == c) | (b == c)) for c in range(3)]
    )


def report(reference, model, x):
    analyzer = QCore.Analyzer.new(library.load(reference), library.load(model), "cpu", 2, 2)
    for index, sample in enumerate(x):
        analyzer.push_named([library.to_tensor(sample[None])], f"<photo {index}>")
    return analyzer.finish(None, None)


def test_max_loss_holds_on_other_samples():
    path, unseen = segmenter(), noise(32, 3, 16, 16, seed=1)
    model = library.calibrate(
        with_decoder(path, "mask"), noise(32, 3, 16, 16), needs=QCore.Needs.SAMPLES
    )
    high = library.save(library.quantize(model, effort=QCore.Effort.HIGH), Path("high.onnx"))
    assert mean_iou(path, high, unseen) < 85

    kept = library.quantize(model, max_loss=6)
    assert mean_iou(path, library.save(kept, Path("kept.onnx")), unseen) > 93
    assert any("max-loss keeps 'culprit' in float" in text for text in kept.get_warnings())
    assert any(
        "keeps no tensor" in text for text in library.quantize(model, max_loss=90).get_warnings()
    )


def test_only_one_limit_is_taken():
    with pytest.raises(library.Error, match="give only one"):
        QCore.Quantizer(max_flips=1, max_loss=1).check(None)


def test_masks_decide_the_verdict_and_the_worst_samples():
    path, x = segmenter(), noise(12, 3, 16, 16)
    model = library.save(library.quantize(with_decoder(path, "mask"), x), Path("int8.onnx"))
    result = json.loads(report(path, model, x).to_json())
    assert (result["measure"], result["verdict"]) == ("agreement", "severe")
    assert result["value"] == approx(mean_iou(path, model, x), abs=0.5)

    each = [mean_iou(path, model, sample[None]) for sample in x]
    worst = result["worst_samples"][0]
    assert each[worst["index"]] == approx(min(each), abs=1)
    assert (worst["name"], worst["value"]) == (
        f"<photo {worst['index']}>",
        approx(min(each), abs=1),
    )


def detector():
    """A box of 8 by 8 pixels on each cell whose red is bright, in YOLOv8's form."""
    net = Net(1, 3, 32, 32)
    cells = net.op("Conv", "x", np.full((1, 3, 8, 8), [[[1 / 64]], [[0]], [[0]]]), strides=[8, 8])
    hidden = net.op("Relu", cells, name="hidden")
    logits = net.op("Conv", hidden, np.full((1, 1, 1, 1), 20.0), [-10.0])
    scores = net.op("Reshape", net.op("Sigmoid", logits), [1, 1, 16])
    y, x = np.divmod(np.arange(16), 4)
    boxes = np.float32([[8 * x + 4, 8 * y + 4, np.full(16, 8), np.full(16, 8)]])
    net.op("Concat", boxes, scores, axis=1)
    photos = np.zeros((6, 3, 32, 32), np.float32)
    for index, photo in enumerate(photos):
        photo[0, :8, 8:16] = 1
        photo[0, 16:24, 8 * (index % 4) :][:, :8] = 0.7
    return net.save(Path()), photos


def test_the_page_shows_both_models_boxes_on_the_photo():
    path, x = detector()
    model = library.save(
        library.quantize(with_decoder(path, "yolov8"), x, equalize=False), Path("int8.onnx")
    )
    healthy = json.loads(report(path, model, x).to_json())
    assert (healthy["verdict"], healthy["value"]) == ("close", 100)

    broken = report(path, spoil(model, "hidden_scale", 1 / 8), x)
    result = json.loads(broken.to_json())
    worst = result["worst_samples"][0]
    assert result["verdict"] == "severe" and worst["quantized"] == []
    assert len(worst["float"]) == 2

    page = broken.to_html()
    assert "&lt;photo" in page and "<photo" not in page
    assert "left:25.0%;top:0.0%;width:25.0%;height:25.0%" in page
    pictures = re.findall(r"data:image/jpeg;base64,([^)]*)", page)
    assert len(pictures) == 8
    picture = np.array(Image.open(io.BytesIO(base64.b64decode(pictures[0]))))
    assert picture[4, 12].argmax() == 0 and picture[4, 12, 0] > 200 and picture[28, 28].max() < 40
