"""`Session` against ONNX Runtime, and `evaluate` and `analyze` against the command."""

import gc
import html
import json
import pickle
import re

import numpy as np
import pytest
import qcore_int8 as qc
from networks import Net, noise
from support import ort_run, ort_session, qcore, qcore_json, relative_error

pytestmark = pytest.mark.filterwarnings("ignore::qcore_int8.QcoreWarning")


@pytest.fixture(scope="module")
def quantized(net, photos, tmp_path_factory):
    path = tmp_path_factory.mktemp("quantized") / "net.int8.onnx"
    qc.quantize(net, photos).save(path)
    return path


def timeless(result):
    return {key: value for key, value in result.items() if key != "seconds"}


def test_a_session_is_as_onnx_runtimes(net, quantized, x):
    for model, tolerance in (net, 1e-5), (quantized, 0.02):
        ours, theirs = qc.Session(model), ort_session(model)
        [port], [their_port] = ours.get_inputs(), theirs.get_inputs()

        assert (port.name, port.type, port.shape) == ("x", their_port.type, [None, 3, 16, 16])
        assert relative_error(ours.run(None, {"x": x})[0], ort_run(model, x)[0]) < tolerance


def test_outputs_are_chosen_by_name_and_outlive_everything(tmp_path):
    net = Net(1, 6)
    net.op("Relu", "x", name="positive")
    net.op("ArgMax", "x", axis=1, name="top")
    net.op("NonZero", net.op("Greater", "x", 100.0), name="none")
    session = qc.Session(net.save(tmp_path, "positive", "top", "none"))
    x = noise(1, 12)[:, ::2]
    none, top, positive = session.run(["none", "top", "positive"], {"x": x})
    positive += 1
    again = pickle.loads(pickle.dumps(session)).run(["positive"], {"x": x.tolist()})
    session.run(None, {"x": -x})
    del session
    gc.collect()

    assert top.dtype == np.int64 and top == x.argmax() and none.shape == (2, 0)
    assert np.array_equal(positive, x.clip(0) + 1) and np.array_equal(again[0], x.clip(0))


def test_evaluation_of_photos(net, quantized, photos, x, tmp_path):
    labels = ort_run(net, x)[0].argmax(1)
    labels[:6] = (labels[:6] + 1) % 10
    rows = [
        f"{path}\t{label}\n" for path, label in zip(sorted(photos.iterdir()), labels, strict=True)
    ]
    (tmp_path / "list.txt").write_text("".join(rows))

    for data in tmp_path / "list.txt", photos:
        scores = qc.evaluate(quantized, data, reference=net, batch_size=5)
        assert timeless(scores) == timeless(qcore_json("eval", quantized, data, "--reference", net))

    loader = zip(np.array_split(x, 5), np.array_split(labels + 1, 5), strict=True)
    assert qc.evaluate(net, loader, label_offset=-1)["top1"] == 75
    assert qc.evaluate(net, (x, labels))["top1"] == 75
    assert qc.evaluate(net, zip(x, labels.tolist(), strict=True))["top1"] == 75
    assert qc.evaluate(net, {"x": x, "labels": labels})["top1"] == 75
    labels[:6] = -100
    assert qc.evaluate(net, (x, labels))["top1"] == 100


def test_an_export_with_other_ports_than_its_reference(net, photos, tmp_path):
    ours, theirs = tmp_path / "python.tflite", tmp_path / "command.tflite"
    qc.quantize(net, photos, output=ours, options={"io": "int8"})
    qcore("quantize", net, photos, "-o", theirs, "--options", "io=int8")
    scores = qc.evaluate(ours, photos, reference=net)
    analysis = qc.analyze(net, ours, photos)

    assert ours.read_bytes() == theirs.read_bytes()
    assert timeless(scores) == timeless(qcore_json("eval", ours, photos, "--reference", net))
    assert timeless(analysis) == timeless(qcore_json("analyze", net, ours, photos))


def test_evaluation_with_masks_from_a_loader(tmp_path):
    net = Net("n", 3, 12, 12)
    net.conv("x", 3, 5, 3)
    path, x = net.save(tmp_path), noise(4, 3, 12, 12)
    found = ort_run(path, x)[0].argmax(1)
    masks = np.where(noise(4, 12, 12, seed=1) > 1, 2, found)
    masks[:, 0] = -100
    known = masks >= 0
    overlaps = [
        ((found == c) & (masks == c)).sum() / (known & ((found == c) | (masks == c))).sum()
        for c in range(5)
    ]

    scores = qc.evaluate(path, [(x, masks)], decoder="mask")
    assert scores["miou"] == pytest.approx(100 * np.mean(overlaps), abs=0.01)


def test_an_analysis_is_the_commands_and_shows_itself(net, quantized, photos, tmp_path):
    expected = qcore_json("analyze", net, quantized, photos, "-o", tmp_path / "command.html")
    del expected["outputs"]
    analysis = qc.analyze(net, quantized, photos, output=tmp_path / "python.html")
    analysis = pickle.loads(pickle.dumps(analysis))
    analysis.save(tmp_path / "python.json")
    [page] = re.fullmatch(
        r'<iframe [^<>]*srcdoc="([^"]*)"></iframe>', analysis._repr_html_()
    ).groups()

    assert timeless(analysis) == timeless(expected)
    assert json.loads((tmp_path / "python.json").read_text())["layers"] == expected["layers"]
    assert html.unescape(page) == (tmp_path / "command.html").read_text()
    assert html.unescape(page) == (tmp_path / "python.html").read_text()
    assert str(analysis).startswith(expected["headline"])
