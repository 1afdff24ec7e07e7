"""Each decoder on outputs that were made from known objects."""

import numpy as np
import onnx
import pytest
from PIL import Image
from results.tasks import Error, array, constant_model, core, decode, listed, run, tensor

CELLS = 8 * 8 + 4 * 4 + 2 * 2  # of a 64x64 input
# Centre, size, class and score. The second is suppressed by the first; the third has another class.
OBJECTS = [(20, 30, 16, 12, 1, 0.9), (21, 30, 16, 12, 1, 0.8), (21, 30, 16, 12, 2, 0.7)]
# In a 256x128 image, which a letterbox scales by a quarter and moves 16 pixels down.
FOUND = [(1, 0.9, [48, 32, 64, 48]), (2, 0.7, [52, 32, 64, 48])]
ROWS = [5, 70, 83]  # one on each level
WIDE = {"size": (256, 128), "resize": "letterbox"}


@pytest.fixture
def make(tmp_path):
    return lambda *outputs, **options: constant_model(tmp_path / "net.onnx", *outputs, **options)


def table(rows=CELLS):
    """Centres, sizes and three scores."""
    values = np.tile([32.0, 32, 10, 10, 0, 0, 0], (rows, 1))
    for row, (*box, class_id, score) in zip(ROWS, OBJECTS, strict=True):
        values[row, :4], values[row, 4 + class_id] = box, score
    return values


def corners(values):
    return np.hstack([values[:, :2] - values[:, 2:4] / 2, values[:, :2] + values[:, 2:4] / 2])


def with_objectness(values):
    return np.hstack([values[:, :4], np.full((len(values), 1), 0.9), values[:, 4:] / 0.9])


def on_grids(values):
    cells = [(x, y, s) for s in (8, 16, 32) for y in range(64 // s) for x in range(64 // s)]
    places, strides = np.split(np.array(cells), [2], axis=1)
    boxes = [values[:, :2] / strides - places, np.log(values[:, 2:4] / strides)]
    return np.hstack([*boxes, values[:, 4:]])


def end_to_end(*extra):
    kept = table()[[ROWS[0], ROWS[2]]]
    rows = np.c_[corners(kept), [0.9, 0.7], [1, 2], np.tile(extra, (2, 1))]
    return np.vstack([rows, np.zeros((8, rows.shape[1]))])[None]


def check_boxes(results):
    found = listed(results)
    assert [box["class"] for box in found] == [class_id for class_id, _, _ in FOUND]
    for box, (_, score, place) in zip(found, FOUND, strict=True):
        assert [box["score"], *box["box"]] == pytest.approx([score, *place], abs=1e-3)
    return found


@pytest.mark.parametrize(
    ("name", "outputs"),
    [
        ("yolov8", [table().T]),
        ("yolov8", [(table() / [64, 64, 64, 64, 1, 1, 1]).T]),
        ("yolov5", [with_objectness(table(3 * CELLS))]),
        ("yolox", [on_grids(with_objectness(table()))]),
        ("end2end", [end_to_end()[0]]),
        ("boxes", [table()[:, 4:], corners(table()) / 64]),
        ("boxes", [corners(table()), table()[:, 4:]]),
    ],
)
def test_boxes_with_no_option(make, name, outputs):
    model = make(*(output[None] for output in outputs))

    assert core.TensorDecoder.new(model, None).get_name() == name
    check_boxes(decode(model, **WIDE))


def test_finished_detections(make, tmp_path):
    rows = end_to_end()[0]
    make(rows[:, :4], rows[:, 4], rows[:, 5], names=["boxes", "scores", "classes"])
    network = onnx.load(tmp_path / "net.onnx")
    network.graph.node.append(onnx.helper.make_node("Cast", ["classes"], ["labels"], to=7))
    network.graph.output[2].CopyFrom(onnx.helper.make_tensor_value_info("labels", 7, [10]))
    onnx.save(network, tmp_path / "net.onnx")

    check_boxes(decode(core.Model.load(str(tmp_path / "net.onnx")), **WIDE))


@pytest.mark.parametrize("kind", ["softmax", "sigmoid"])
def test_detr(make, kind):
    values = np.delete(table(), ROWS[1], axis=0)
    scores = values[:, 4:] + 1e-9
    if kind == "softmax":
        logits = np.log(np.c_[scores, 1 - scores.sum(1)]) + 3
    else:
        logits = np.log(scores / (1 - scores))
    model = make(logits[None], values[None, :, :4] / 64, names=["logits", "pred_boxes"])

    assert core.TensorDecoder.new(model, None).get_n_classes() == 3
    check_boxes(decode(model, **WIDE))


@pytest.mark.parametrize("ends", [False, True])
def test_keypoints_and_names(make, ends):
    points = [16, 24, 0.5, 24, 36, 1]
    output = end_to_end(*points) if ends else np.c_[table(), np.tile(points, (CELLS, 1))].T[None]
    names = """{0: 'a', 1: "fireman's axe", 2: 'c, 3: \\'d\\''}"""
    model = make(output, task="pose", kpt_shape="[2, 3]").with_metadata("names", names)

    found = check_boxes(decode(model, **WIDE))
    assert found[0]["keypoints"] == [[64, 32, 0.5], [96, 80, 1]]
    assert [box["label"] for box in found] == ["fireman's axe", "c, 3: 'd'"]


def test_instance_masks(make):
    prototypes = np.random.default_rng(0).normal(size=(1, 2, 16, 16))
    model = make(np.c_[table(), np.tile([1, -2], (CELLS, 1))].T[None], prototypes)
    results = decode(model, **WIDE)

    logits = Image.fromarray(np.float32(prototypes[0, 0] - 2 * prototypes[0, 1]))
    expected = np.zeros((128, 256), np.uint8)
    whole = np.asarray(logits.resize((256, 256), Image.BILINEAR))[64:192] > 0
    expected[32:80, 48:112] = whole[32:80, 48:112]
    assert np.array_equal(array(results.get(0).get_mask()), expected)
    counts = check_boxes(results)[0]["mask"]["counts"]
    assert np.array_equal(np.repeat(np.arange(len(counts)) % 2, counts), expected.T.ravel())


def test_turned_boxes_that_cross_are_both_kept(make):
    values = np.c_[table(), np.zeros(CELLS)]
    values[ROWS] = [
        [32, 32, 40, 4, 0, 0.9, 0, np.pi / 4],
        [32, 32, 40, 4, 0, 0.8, 0, -np.pi / 4],
        [32, 32, 4, 40, 0, 0.7, 0, -np.pi / 4],
    ]
    results = decode(make(values.T[None], task="obb"), **WIDE)

    found = [[*box["box"], box["angle"]] for box in listed(results)]
    assert np.allclose(found, [[48, 56, 160, 16, np.pi / 4], [48, 56, 160, 16, -np.pi / 4]])
    assert results.get(0).get_bounds()[1].left == pytest.approx(128 - 88 / np.sqrt(2))


def test_a_turned_box_in_a_stretched_image(make):
    values = np.c_[table(), np.full(CELLS, np.pi / 2)]
    [box, _] = listed(decode(make(values.T[None], task="obb"), size=(256, 128)))

    assert [*box["box"], box["angle"]] == pytest.approx([64, 36, 32, 48, np.pi / 2], abs=1e-4)


@pytest.mark.parametrize("layout", ["first", "last"])
def test_a_map_of_classes(make, layout):
    scores = np.random.default_rng(0).normal(size=(5, 16, 16)).astype(np.float32)
    model = make(scores[None] if layout == "first" else scores.transpose(1, 2, 0)[None])

    planes = [Image.fromarray(plane).resize((100, 70), Image.BILINEAR) for plane in scores]
    assert core.TensorDecoder.new(model, None).get_name() == "none"
    assert np.array_equal(
        array(decode(model, "mask", (100, 70)).get(0).get_mask()), np.argmax(planes, 0)
    )


def test_a_foreground_and_what_a_crop_hides(make):
    logits = np.tile([-1.0] * 8 + [1.0] * 8, (1, 1, 16, 1))
    [row] = np.unique(
        array(
            decode(make(logits, last="Sigmoid"), None, (128, 64), "crop crop-from=64")
            .get(0)
            .get_mask()
        ),
        axis=0,
    )

    assert row.tolist() == [255] * 32 + [0] * 32 + [1] * 32 + [255] * 32


@pytest.mark.parametrize("last", ["Identity", "Softmax"])
def test_top_classes(make, last):
    logits = np.array([[0.1, 0.9, 0.5, 0.3]])
    found = listed(decode(make(logits, last=last), limit=2))

    assert [top["class"] for top in found] == [1, 2]
    assert np.allclose([top["score"] for top in found], np.exp([0.9, 0.5]) / np.exp(logits).sum())


def test_an_embedding(make):
    assert listed(decode(make(np.array([[1, -2, 3]]), names=["image_embeds"]))) == [
        {"embedding": [1, -2, 3]}
    ]


def test_a_frame_does_not_change_the_units(make):
    decoder = core.TensorDecoder.new(make(table().T[None]), None)
    small = np.tile([4.0, 4, 2, 2, 1, 0, 0], (CELLS, 1)).T[None]
    results = decoder.run([tensor(small)], core.ImageMapping.new_identity(64, 64), 0.5, 0.5, 9)

    assert [box["box"] for box in listed(results)] == [[3, 3, 2, 2]]


def test_a_model_stores_its_decoder_and_labels(make, tmp_path):
    model = make(with_objectness(table())[None])
    decoder = core.TensorDecoder.new(model, "yolov5 units=pixels")
    with pytest.raises(Error, match="2 names, but .* has 3 classes"):
        decoder.set_labels(["a", "b"])
    decoder.set_labels(["a", "b", "ç"])
    path = str(tmp_path / "stored.onnx")
    core.Exporter.find("onnx", path).write(model.with_decoder(decoder), path, None)

    assert core.TensorDecoder.new(model, None).get_task() == core.Task.NONE
    found = check_boxes(decode(core.Model.load(path), **WIDE))
    assert [box["label"] for box in found] == ["b", "ç"]


@pytest.mark.parametrize(
    ("description", "cause"),
    [
        ("yolo", "unknown decoder 'yolo'.*yolov8"),
        ("detr", r"net.onnx: its outputs \(1x84x8\) are not DETR"),
        ("yolox", "in pixels already"),
        ("yolov5 units=cm", "pixels"),
        ("yolov5 pixels", "not key=value"),
        *[(name, "net.onnx: its") for name in ("classes", "end2end", "yolov8-seg", "embedding")],
    ],
)
def test_a_wrong_decoder_is_refused(make, description, cause):
    with pytest.raises(Error, match=cause):
        core.TensorDecoder.new(make(with_objectness(table())[None]), description)


@pytest.mark.parametrize("shape", [(1, 7), (1, 6, 84), (2, 7, 84), (0, 7, 84), (1, 7, 84, 1)])
def test_outputs_of_another_shape_are_refused(make, shape):
    decoder = core.TensorDecoder.new(make(table().T[None]), None)
    with pytest.raises(Error, match="not one sample"):
        decoder.run([tensor(np.zeros(shape))], core.ImageMapping.new_identity(9, 9), 0.5, 0.5, 9)


class Peak(core.TensorDecoder):
    def do_configure(self, model):
        self.set_task(core.Task.DETECT, 1, 0)
        return True

    def do_decode(self, outputs, n_outputs, results):
        heat = array(outputs[0])[0]
        y, x = np.unravel_index(heat.argmax(), heat.shape)
        width, height = results.get_size()
        results.add(0, heat.max()).set_box(x * width / 8, y * height / 8, width / 8, height / 8)
        return True


def test_a_decoder_in_python(make):
    core.registry_add("peak", Peak)
    heat = np.zeros((1, 8, 8))
    heat[0, 3, 5] = 0.5
    model = make(heat)

    assert len(run(model)) == 1
    assert listed(decode(model, "peak", **WIDE)) == [
        {"class": 0, "label": None, "score": 0.5, "box": [160, 32, 32, 32]}
    ]
