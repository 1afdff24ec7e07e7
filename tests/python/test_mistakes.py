"""Each mistake raises an exception that says what was expected, and doubts become warnings."""

import shutil

import numpy as np
import pytest
import qcore_int8 as qc

pytestmark = pytest.mark.filterwarnings("ignore::qcore_int8.QcoreWarning")


@pytest.mark.parametrize(
    "make, kind, message",
    [
        (lambda x: x[..., :8], qc.DataError, r"'x' takes samples of shape .x3x16x16, .* 1x3x16x8"),
        (lambda x: [x.transpose(0, 2, 3, 1)], qc.DataError, "of item 0: input 'x' takes"),
        (lambda x: x.astype(np.uint8), TypeError, "takes float32, but the data is uint8; normal"),
        (lambda x: [x, x, x.astype(complex)], TypeError, "takes float32, but item 2 is complex"),
        (lambda x: [None], TypeError, "takes float32, but item 0 is NoneType"),
        (lambda x: [{"image": x}], qc.DataError, r"inputs are \['x'\], .* keys \['image'\]"),
        (lambda x: [], qc.DataError, "empty, and at least one sample is needed"),
        (lambda x: iter(()), qc.DataError, "empty, and at least one sample is needed"),
        (lambda x: x[:0], qc.DataError, r"takes the shape \(None, 3, 16, 16\), .* \(0, 3"),
        (lambda x: x * np.nan, qc.DataError, "sample 0 of the data.*NaN"),
        (lambda x: 3, TypeError, "a path, an array, or an iterable of batches, not int"),
        (lambda x: None, TypeError, "needs data to calibrate on"),
        (lambda x: "no-such-folder", FileNotFoundError, "no-such-folder"),
        (lambda x: "file:///clip.mp4", qc.UnsupportedError, "video.*GStreamer"),
    ],
)
def test_wrong_samples(net, x, make, kind, message):
    with pytest.raises(kind, match=message):
        qc.quantize(net, make(x))


@pytest.mark.parametrize(
    "options, kind, message",
    [
        (dict(efort="high"), TypeError, r"'efort' \(did you mean 'effort'\?\); it takes .*method"),
        (dict(effort="most"), qc.OptionError, "'most'; it can be fast, high"),
        (dict(method="best"), qc.OptionError, "best.*minmax"),
        (dict(preset="vgg"), qc.OptionError, "vgg.*imagenet"),
        (dict(threads=-1), qc.OptionError, "threads is '-1'; it must be a whole number from 0"),
        (dict(check="no"), qc.OptionError, "it can be True or False"),
        (dict(backend="tpu"), qc.OptionError, "tpu.*cpu"),
        (dict(output="absent/q.onnx"), FileNotFoundError, "absent/q.onnx"),
        (dict(shuffle=True), qc.OptionError, "applies only to paths of images"),
        (dict(keep_float="first\0"), qc.OptionError, "null character"),
    ],
)
def test_wrong_options_are_found_before_a_sample_is_read(net, options, kind, message):
    def untouchable():
        yield pytest.fail("a sample was read")

    with pytest.raises(kind, match=message):
        qc.quantize(net, untouchable(), **options)


def test_wrong_feeds(net, x):
    run = qc.Session(net).run

    with pytest.raises(qc.DataError, match=r"inputs are \['x'\], but it is given \['input'\]"):
        run(None, {"input": x})
    with pytest.raises(qc.DataError, match=r"outputs are \['y'\], not 'z'"):
        run(["z"], {"x": x})
    with pytest.raises(TypeError, match="'x' takes float32, but is given float64"):
        run(None, {"x": x.astype(float)})
    with pytest.raises(qc.DataError, match=r"shape \(None, 3, 16, 16\), but is given \(3, 16, 16"):
        run(None, {"x": x[0]})
    with pytest.raises(qc.DataError, match=r"shape .x3x16x16, but the data has shape 24x2x16x16"):
        run(None, {"x": x[:, :2]})
    with pytest.raises(TypeError, match=r"a dict with the keys \['x'\], not ndarray"):
        run(None, x)


def test_wrong_models_and_files(net, tmp_path):
    with pytest.raises(FileNotFoundError, match="absent.onnx"):
        qc.load(tmp_path / "absent.onnx")
    with pytest.raises(qc.ModelError, match="^<model>: it is not an ONNX model"):
        qc.load(net.read_bytes()[:100])
    with pytest.raises(TypeError, match="onnx.ModelProto or a Model, not list"):
        qc.load([])
    with pytest.raises(FileNotFoundError, match="absent"):
        qc.load(net).save(tmp_path / "absent" / "net.onnx")
    with pytest.raises(qc.OptionError, match="'colour' is unknown; the known ones are modelinfo"):
        qc.load(net).save(tmp_path / "net.onnx", colour=1)


def test_wrong_labels(net, x):
    with pytest.raises(qc.DataError, match="has no labels"):
        qc.evaluate(net, x)
    with pytest.raises(qc.DataError, match="sample 10 .* class is 10, .* has classes 0 to 9"):
        qc.evaluate(net, (x, np.arange(24)))
    with pytest.raises(qc.DataError, match="24 samples, and needs as many labels"):
        qc.evaluate(net, [(x, np.arange(5))])
    with pytest.raises(qc.DataError, match=r"a class is one integer, not float64 of shape \(10,\)"):
        qc.evaluate(net, [(x, np.zeros((24, 10)))])


@pytest.mark.parametrize("error", [KeyError("mine"), qc.DataError("mine"), KeyboardInterrupt()])
def test_an_exception_in_a_generator_comes_out_unchanged(net, x, error):
    model, arguments = qc.quantize(net, x), error.args

    def failing():
        yield x
        raise error

    for job in (
        lambda: qc.quantize(net, failing()),
        lambda: qc.evaluate(model, failing(), reference=net),
        lambda: qc.analyze(net, model, failing()),
    ):
        with pytest.raises(type(error)) as caught:
            job()
        assert caught.value is error and error.args == arguments and error.__context__ is None


def test_warnings_point_at_the_caller(net, photos, tmp_path):
    folder = shutil.copytree(photos, tmp_path / "photos")
    (folder / "005.png").write_text("damaged")

    with pytest.warns(qc.QcoreWarning) as caught:
        model = qc.quantize(net, folder)
    assert [str(warning.message) for warning in caught] == model.summary["warnings"]
    assert {warning.filename for warning in caught} == {__file__}
    assert "default preprocessing" in model.summary["warnings"][0]
    assert model.summary["warnings"][1].startswith(f"skipped {folder}/005.png: not a JPEG")
    assert (model.summary["samples"], model.summary["skipped"]) == (23, 1)
    with pytest.raises(qc.DataError, match="005.png: not a JPEG"):
        qc.quantize(net, folder, on_error="fail")
