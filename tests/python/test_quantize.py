"""`quantize` gives the command's bytes, whatever form the model and the samples come in."""

import inspect
import io
import pickle
import re

import numpy as np
import onnx
import pytest
import qcore_int8 as qc
import samples
from networks import Net, noise
from PIL import Image
from support import data, qcore, qcore_json

pytestmark = pytest.mark.filterwarnings("ignore::qcore_int8.QcoreWarning")


def by_command(folder, *words):
    qcore("quantize", *words, "-o", folder / "command.onnx")
    return (folder / "command.onnx").read_bytes()


@pytest.fixture(scope="module")
def expected(net, x, tmp_path_factory):
    folder = tmp_path_factory.mktemp("expected")
    np.save(folder / "x.npy", x)
    return by_command(folder, net, folder / "x.npy")


class ForeignTensor:
    """As PyTorch's with a gradient, it refuses to be an array until it is detached."""

    dtype = "torch.float32"

    def __init__(self, array, attached=True):
        self.array, self.attached = array, attached

    def detach(self):
        return ForeignTensor(self.array, attached=False)

    def cpu(self):
        return self

    def __array__(self, dtype=None, copy=None):
        assert not self.attached
        return self.array


class Reader:
    """As ONNX Runtime's CalibrationDataReader."""

    def __init__(self, x):
        self.feeds = ({"x": row[None]} for row in x)

    def get_next(self):
        return next(self.feeds, None)


def refilling(x):
    buffer = np.empty_like(x[:4])
    for batch in np.split(x, 6):
        buffer[:] = batch
        yield buffer
        buffer[:] = np.nan


FORMS = {
    "array": lambda x: x,
    "float64": lambda x: x.astype(np.float64),
    "big-endian": lambda x: x.astype(">f4"),
    "channels last in memory": lambda x: x.transpose(0, 2, 3, 1).copy().transpose(0, 3, 1, 2),
    "reversed": lambda x: x[::-1],
    "stack of batches": lambda x: x.reshape(4, 6, *x.shape[1:]),
    "dict": lambda x: {"x": x},
    "array and labels": lambda x: (x, np.arange(len(x))),
    "tuple of two batches": lambda x: (x[:5], x[5:]),
    "rows": lambda x: iter(x),
    "loader": lambda x: [[ForeignTensor(b), np.zeros(len(b), int)] for b in np.array_split(x, 5)],
    "dicts": lambda x: ({"x": row[None], "id": "text"} for row in x),
    "reader": Reader,
    "refilled buffer": refilling,
}


@pytest.mark.parametrize("form", FORMS)
def test_samples_in_any_form(net, x, expected, form):
    assert qc.quantize(net, FORMS[form](x), threads=2).to_bytes() == expected


def test_models_in_any_form(net, x, expected):
    for model in (
        str(net),
        net.read_bytes(),
        io.BytesIO(net.read_bytes()),
        onnx.load(net),
        qc.load(net),
    ):
        assert qc.quantize(model, x).to_bytes() == expected


def test_npy_files_and_saved_statistics(net, x, expected, tmp_path):
    np.save(tmp_path / "x.npy", x)
    for part, rows in enumerate(np.split(x, 2)):
        np.save(tmp_path / f"{part}.npy", rows)
        qcore("calibrate", net, tmp_path / f"{part}.npy", "-o", tmp_path / f"{part}.qcal")

    assert qc.quantize(net, tmp_path / "x.npy").to_bytes() == expected
    merged = qc.quantize(net, calibration=tmp_path / "*.qcal")
    assert merged.to_bytes() == by_command(tmp_path, net, "--calibration", tmp_path / "*.qcal")


def test_photos_in_any_form(net, photos, tmp_path):
    files = sorted(photos.iterdir())
    expected = by_command(tmp_path, net, photos, "--preset", "yolo")

    for form in photos, files, iter(files), map(Image.open, files), [(f, 0) for f in files]:
        assert qc.quantize(net, form, preset="yolo").to_bytes() == expected


@pytest.mark.parametrize(
    "options, flags",
    [
        (dict(method="kl", bias_correction=False), "--method kl --no-bias-correction"),
        (dict(keep_float=["first", "last"]), "--keep-float first,last"),
        (dict(effort="high", keep_samples=8), "--effort high --keep-samples 8"),
        (dict(mean=np.array([1, 2, 3]), std=60.5, bgr=True), "--mean 1,2,3 --std 60.5 --bgr"),
        (dict(shuffle=True, seed=3, num_buffers=7), "--shuffle --seed 3 --num-buffers 7"),
        (dict(shard="2/3", check=False, method=None), "--shard 2/3 --no-check"),
        (dict(outputs=["d"], input_shape=(1, 3, 16, 16)), "--outputs d --input-shape 1x3x16x16"),
        (dict(decoder="embedding", platform="openvino"), "--decoder embedding --platform openvino"),
    ],
)
def test_options_are_the_commands(net, photos, tmp_path, options, flags):
    expected = by_command(tmp_path, net, photos, *flags.split())

    assert qc.quantize(net.read_bytes(), photos, **options).to_bytes() == expected


# These belong to the command's printing, or to video.
NOT_KEYWORDS = {"help", "json", "print-pipeline", "per-class", "frames"}


@pytest.mark.parametrize(
    "command, function",
    [("quantize", qc.quantize), ("eval", qc.evaluate), ("analyze", qc.analyze)],
)
def test_each_flag_is_a_keyword_with_the_same_default(command, function):
    entries = re.split(r"\n  --", qcore(command, "--help").stdout)[1:]
    helps = {entry.split()[0].removeprefix("[no-]"): " ".join(entry.split()) for entry in entries}
    keywords = {
        name.replace("_", "-"): parameter.default
        for name, parameter in inspect.signature(function).parameters.items()
        if parameter.kind == parameter.KEYWORD_ONLY
    }

    assert keywords.keys() == helps.keys() - NOT_KEYWORDS
    for name, default in keywords.items():
        stated = re.search(r"\(default (\w+)\)", helps[name])
        if stated and default is not None:
            assert stated[1] == str(default if isinstance(default, str) else int(default)), name


def test_several_inputs(tmp_path):
    net = Net("n", 3, 8, 8)
    net.inputs["y"] = ["n", 4, 8, 8]
    net.op("Add", net.conv("x", 3, 4, 3), "y")
    path, x, y = net.save(tmp_path), noise(6, 3, 8, 8), noise(6, 4, 8, 8, seed=1)
    np.save(tmp_path / "x.npy", x)
    np.save(tmp_path / "y.npy", y)
    files = [tmp_path / "x.npy", tmp_path / "y.npy"]
    pairs = list(zip(x, y, strict=True))

    expected = by_command(tmp_path, path, *files)
    for form in files, (x, y), {"y": y, "x": x}, pairs, [(pair, 0) for pair in pairs]:
        assert qc.quantize(path, form).to_bytes() == expected
    with pytest.raises(qc.DataError, match=r"inputs are \['x', 'y'\], but item 0 has 1 of them"):
        qc.quantize(path, iter(x))
    with pytest.raises(qc.DataError, match="equal numbers of samples"):
        qc.quantize(path, (x, y[:5]))


def test_weights_only_and_a_table_of_scales(net, photos, tmp_path):
    expected = by_command(tmp_path, net, "--weights-only", "int8")
    qcore("quantize", net, photos, "--format", "tensorrt-cache", "-o", tmp_path / "command.cache")
    qc.quantize(net, photos, format="tensorrt-cache").save(tmp_path / "python.cache")

    assert qc.quantize(net, weights_only="int8").to_bytes() == expected
    assert (tmp_path / "python.cache").read_text() == (tmp_path / "command.cache").read_text()


def test_an_output_with_a_second_file_and_options(net, photos, tmp_path):
    flags = "--format", "mnn-compression", "--config-location", tmp_path / "command.json"
    expected = by_command(tmp_path, net, photos, *flags)
    files = dict(output=tmp_path / "python.onnx", config_location=tmp_path / "python.json")
    qc.quantize(net, photos, format="mnn-compression", **files)
    qc.quantize(net, photos, output=tmp_path / "q.onnx", options={"modelinfo": True})

    assert files["output"].read_bytes() == expected
    assert files["config_location"].read_text() == (tmp_path / "command.json").read_text()
    assert (tmp_path / "q.onnx.modelinfo").exists()


def test_the_summary_is_the_commands_and_survives_pickling(net, photos, tmp_path):
    expected = qcore_json("quantize", net, photos, "--preset", "unit", "-o", tmp_path / "q.onnx")
    model = pickle.loads(pickle.dumps(qc.quantize(net, photos, preset="unit")))

    assert model.quantized and model.summary.pop("seconds") > 0
    [ours], [theirs] = model.summary.pop("input_ranges"), expected["input_ranges"]
    assert ours == theirs | {end: pytest.approx(theirs[end], 1e-5) for end in ("min", "max")}
    assert model.summary == {key: expected[key] for key in model.summary}
    assert model.summary["check"]["verdict"] and model.preprocess == expected["preprocess"]


def test_a_detector_takes_its_names_from_the_dataset(tmp_path):
    job = data("models/yolox_nano.onnx"), data("coco/data.yaml")
    model = qc.quantize(*job, preset="yolox", num_buffers=3, check=False)
    expected = by_command(tmp_path, *job, "--preset", "yolox", "--num-buffers", 3, "--no-check")

    assert model.to_bytes() == expected and b"baseball bat" in expected
    scores = qc.evaluate(model, job[1], num_buffers=3)
    measured = qcore_json("eval", tmp_path / "command.onnx", job[1], "--num-buffers", 3)
    assert scores | {"seconds": 0} == measured | {"seconds": 0} and scores["map"] > 0


def test_the_float_model_is_not_overwritten(x, tmp_path):
    net = samples.classifier(tmp_path / "net.onnx")
    before = net.read_bytes()

    with pytest.raises(qc.OptionError, match="is also an input"):
        qc.quantize(net, x).save(net)
    assert net.read_bytes() == before
