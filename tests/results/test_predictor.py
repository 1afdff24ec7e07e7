"""Which outputs QcPredictor takes for boxes."""

import numpy as np
import pytest
from onnx import helper
from results.tasks import GLib, core
from support import save_model

CELLS = 8 * 8 + 4 * 4 + 2 * 2  # of a 64x64 input
RANDOM = np.random.default_rng(0)
BOXES = RANDOM.uniform(10, 40, (1, 4, CELLS))


def head(path, *parts):
    """A network that joins constant parts. The second of several goes through a Sigmoid."""
    nodes = [
        helper.make_node("ReduceMax", ["x"], ["peak"], keepdims=0),
        helper.make_node("Sub", ["peak", "peak"], ["zero"]),
    ]
    for i in range(len(parts)):
        nodes.append(helper.make_node("Add", ["zero", f"c{i}"], [f"a{i}"]))
        nodes.append(helper.make_node("Sigmoid" if i == 1 else "Identity", [f"a{i}"], [f"p{i}"]))
    nodes.append(helper.make_node("Concat", [f"p{i}" for i in range(len(parts))], ["y"], axis=1))
    constants = {f"c{i}": np.float32(part) for i, part in enumerate(parts)}
    return save_model(path, nodes, {"x": [1, 3, 64, 64]}, ["y"], constants)


def predict(path):
    """The number of predictions, and the warning, for each of two frames."""
    model = core.Model.load(str(path))
    description, _ = core.Preprocess.parse("preset=unit").resolve(None, model.get_input(0))
    predictor = core.Predictor.new(model, description, core.Decoder.AUTO, None, 1)
    limits = core.DetectionLimits()
    limits.min_confidence, limits.max_overlap = 0.1, 0.5
    image = core.Image.new("GRAY8", 64, 64, 64, GLib.Bytes(bytes(64 * 64)))
    return [(len(predictor.run(image, None, limits)), predictor.take_warning()) for _ in range(2)]


def test_a_detector_is_decoded(tmp_path):
    frames = predict(head(tmp_path / "net.onnx", BOXES, RANDOM.normal(size=(1, 3, CELLS))))

    assert all(count > 5 and warning is None for count, warning in frames)


@pytest.mark.parametrize(
    "parts",
    [
        [RANDOM.dirichlet([0.05] * 97, (1, 25))],
        [RANDOM.normal(0, 5, (1, 25, 97))],
        [BOXES, RANDOM.normal(size=(1, 3, CELLS)), RANDOM.random((1, 1, CELLS))],
    ],
    ids=["text", "text logits", "oriented"],
)
def test_other_outputs_give_nothing_and_one_warning(tmp_path, parts):
    first, second = predict(head(tmp_path / "net.onnx", *parts))

    assert first[0] == 0
    assert "nothing is decoded" in first[1]
    assert second == (0, None)


@pytest.mark.parametrize("score", [np.nan, np.inf])
def test_scores_that_are_no_numbers_give_no_class(tmp_path, score):
    first, second = predict(head(tmp_path / "net.onnx", [[1, score, 3]]))

    assert first[0] == 0
    assert "not all finite" in first[1]
    assert second == (0, None)
