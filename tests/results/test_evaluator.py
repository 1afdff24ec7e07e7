"""Each task's measures, and the check of a quantized model."""

import json

import numpy as np
import pytest
import samples
from results import tasks
from results.tasks import Error, constant_model, core, measures, tensor
from support import data

IDENTITY = core.ImageMapping.new_identity(64, 64)


def evaluator(tmp_path, name, shape, labels=None):
    decoder = core.TensorDecoder.new(constant_model(tmp_path / "net.onnx", np.zeros(shape)), name)
    if labels:
        decoder.set_labels(labels)
    return core.Evaluator.new(decoder, None)


def test_map_as_pycocotools_gives_it(tmp_path):
    """tests/peers/decoders_check.py prints these figures."""
    scores = tasks.evaluate_scenes(list(tasks.random_scenes(40)), tmp_path)
    classes = json.loads(scores.describe())["classes"]

    assert measures(scores) == pytest.approx({"map": 18.607731, "map50": 27.462676}, abs=1e-6)
    assert [row["map"] for row in classes] == pytest.approx(
        [19.377993, 18.770558, 17.674644], abs=1e-6
    )


def test_a_name_that_the_model_knows_decides_the_class(tmp_path):
    scores = evaluator(tmp_path, "end2end", (1, 1, 6), ["none", "cat", "dog"])
    truth = core.Results.new(64, 64)
    dog = truth.add(1, 1)
    dog.set_box(8, 8, 8, 8)
    dog.set_label("dog")
    scores.add([tensor(np.array([[[8, 8, 16, 16, 0.9, 2]]]))], None, IDENTITY, truth)

    assert scores.get_class_value("map", 2) == 100


@pytest.mark.parametrize(
    ("label", "class_id", "warning"),
    [("Traffic_Light", 2, None), ("sofa", 1, "'sofa' counts as 'cat'")],
)
def test_a_name_that_is_spelled_otherwise_or_unknown(tmp_path, label, class_id, warning):
    scores = evaluator(tmp_path, "end2end", (1, 1, 6), ["none", "cat", "traffic light"])
    truth = core.Results.new(64, 64)
    thing = truth.add(1, 1)
    thing.set_box(8, 8, 8, 8)
    thing.set_label(label)
    scores.add([tensor(np.array([[[8, 8, 16, 16, 0.9, class_id]]]))], None, IDENTITY, truth)

    assert scores.get_class_value("map", class_id) == 100
    assert [warning in text for text in scores.list_warnings()] == ([True] if warning else [])


def test_agreement_takes_the_confident_boxes_as_the_truth(tmp_path):
    scores = evaluator(tmp_path, "end2end", (1, 3, 6))
    reference = np.array([[[0, 0, 9, 9, 0.9, 0], [20, 0, 29, 9, 0.8, 1], [40, 0, 49, 9, 0.1, 2]]])
    scores.add([tensor(reference * [[[1], [0], [0]]])], [tensor(reference)], IDENTITY, None)

    assert measures(scores) == {"agreement": 50}
    assert (scores.get_loss(), scores.get_verdict()) == (50, core.Grade.POOR)


def test_a_model_agrees_with_itself_on_a_crowd(tmp_path):
    scores = evaluator(tmp_path, "end2end", (1, 256, 6))
    crowd = [[x, y, x + 3, y + 3, 0.9, 0] for x in range(0, 64, 4) for y in range(0, 64, 4)]
    scores.add([tensor(np.array([crowd]))], [tensor(np.array([crowd]))], IDENTITY, None)

    assert measures(scores) == {"agreement": 100}


def test_top1_top5_and_flips(tmp_path):
    random = np.random.default_rng(0)
    reference, labels = random.normal(size=(200, 1, 10)), random.integers(0, 10, 200)
    outputs = reference + random.normal(0, 0.3, reference.shape)
    scores = evaluator(tmp_path, "classes", (1, 10))
    for output, expected, label in zip(outputs, reference, labels, strict=True):
        truth = core.Results.new(1, 1)
        truth.add(label, 1)
        scores.add([tensor(output)], [tensor(expected)], IDENTITY, truth)

    ours, theirs = (np.argsort(-y[:, 0]) == labels[:, None] for y in (outputs, reference))
    assert measures(scores) == pytest.approx(
        {
            "top1": 100 * ours[:, 0].mean(),
            "top5": 500 * ours[:, :5].mean(),
            "reference_top1": 100 * theirs[:, 0].mean(),
            "reference_top5": 500 * theirs[:, :5].mean(),
            "flips": 100 * (outputs.argmax(2) != reference.argmax(2)).mean(),
        }
    )


def true_map(classes):
    truth = core.Results.new(64, 64)
    truth.add(core.NO_CLASS, 1).set_mask(tensor(classes.astype(np.uint8)))
    return truth


def test_a_flip_in_two_samples_is_not_good(tmp_path):
    scores = evaluator(tmp_path, "classes", (1, 2))
    first, second = ([tensor(np.array([row]))] for row in ([2.01, 2.0], [2.0, 2.01]))
    for outputs in first, second:
        scores.add(outputs, first, IDENTITY, None)

    assert scores.get_verdict() == core.Grade.FAIR


def test_miou_leaves_void_pixels_out(tmp_path):
    random = np.random.default_rng(0)
    outputs, classes = (
        random.normal(size=(3, 1, 5, 64, 64)),
        random.choice([0, 1, 2, 255], (3, 64, 64)),
    )
    scores = evaluator(tmp_path, "mask", (1, 5, 64, 64))
    for output, truth in zip(outputs, classes, strict=True):
        scores.add([tensor(output)], [tensor(output)], IDENTITY, true_map(truth))

    ours, theirs = outputs[:, 0].argmax(1)[classes != 255], classes[classes != 255]
    ious = [
        ((ours == c) & (theirs == c)).sum() / ((ours == c) | (theirs == c)).sum() for c in range(5)
    ]
    assert scores.get_value("miou") == pytest.approx(100 * np.mean(ious))
    assert scores.get_value("agreement") == 100
    with pytest.raises(Error, match="the mask has class 7, but the model has 5"):
        scores.add([tensor(outputs[0])], None, IDENTITY, true_map(np.full((64, 64), 7)))


@pytest.mark.parametrize("white", [1, 255])
def test_a_black_and_white_mask(tmp_path, white):
    inside = np.tri(64)
    scores = evaluator(tmp_path, "mask scores=logits", (1, 1, 64, 64))
    scores.add([tensor(inside[None, None] - 0.5)], None, IDENTITY, true_map(inside * white))

    assert [scores.get_class_value("miou", class_id) for class_id in (0, 1)] == [100, 100]


def test_cosine_and_sqnr(tmp_path):
    scores = evaluator(tmp_path, "none", (1, 2))
    scores.add([tensor(np.array([[4.0, 3]]))], [tensor(np.array([[3.0, 4]]))], IDENTITY, None)

    assert measures(scores) == pytest.approx({"cosine": 24 / 25, "sqnr": 10 * np.log10(25 / 2)})


def test_nan_is_refused_in_the_reference_and_reported_in_the_model(tmp_path):
    scores = evaluator(tmp_path, "classes", (1, 2))
    sound, broken = [tensor(np.array([[1.0, 2]]))], [tensor(np.array([[np.nan, 2]]))]
    with pytest.raises(Error, match="reference's outputs hold NaN"):
        scores.add(sound, broken, IDENTITY, None)
    scores.add(broken, sound, IDENTITY, None)

    assert measures(scores) == {"flips": 100}
    assert "NaN for 1 of" in scores.list_warnings()[0]


def check(path, settings, photos, kept=core.CHECK_SAMPLES, **options):
    model = core.Model.load(str(path))
    preprocessor = tasks.preprocessor(model, settings)
    calibrator = core.Calibrator.new(model, None, 1, core.Needs.USUAL)
    calibrator.keep_samples(kept)
    for photo in photos:
        image = core.Image.decode(tasks.GLib.Bytes(photo.read_bytes()), True)
        calibrator.push([preprocessor.run(image)], None)
    calibrated = calibrator.snapshot(None)
    return core.Check.run(core.Quantizer(**options).run(calibrated), calibrated, 1, None)


def test_mobilenet_is_good_but_not_on_copies_of_one_frame():
    model, photos = data("models/mobilenet_v2.onnx"), sorted(data("images/calib").iterdir())
    varied = check(model, "preset=inception", photos[:64])
    copies = check(model, "preset=inception", photos[:1] * 30)

    assert (varied.get_verdict(), varied.get_measure()) == (core.Grade.GOOD, "flips")
    assert varied.get_n_samples() == 12
    assert copies.get_verdict() == core.Grade.FAIR
    assert "too alike" in copies.get_remark()


def test_a_broken_detector_is_poor():
    photos = sorted(data("coco/images/train2017").iterdir())[:24]
    settings = "resize=letterbox bgr=true mean=0 std=1"
    outcome = check(data("models/yolox_nano.onnx"), settings, photos, equalize=False)

    assert (outcome.get_verdict(), outcome.get_measure()) == (core.Grade.POOR, "agreement")
    assert "--effort high" in outcome.get_remark()


def test_no_samples_give_no_verdict(tmp_path):
    samples.picture(0).save(tmp_path / "photo.jpg")
    outcome = check(data("models/mnist_cntk.onnx"), "", [tmp_path / "photo.jpg"], kept=0)

    assert (outcome.get_verdict(), outcome.get_n_samples()) == (core.Grade.NONE, 0)
    assert "no samples" in outcome.get_remark()
