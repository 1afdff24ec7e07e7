"""The commands on .tflite files, and on damaged ones."""

import json
import resource
import subprocess

import library
import litert_files
import numpy as np
import pytest
import samples
from fuzz import workspace
from litert_files import Session, channels_last
from support import BUILD, launch, qcore, qcore_json, relative_error
from tflite import test_export, test_import


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("command")
    samples.classifier(folder / "net.onnx")
    samples.photos(folder / "photos")
    return folder


@pytest.mark.parametrize("io", ["float", "int8", "uint8"])
def test_an_export_carries_its_preprocessing(io, folder):
    options = "--preset", "imagenet", "--options", f"io={io}"
    summary = qcore_json("quantize", "net.onnx", "photos", *options, "-o", "net.tflite", cwd=folder)
    assert summary["platform"] == "litert"
    assert (
        b"mean=123.675,116.28,103.53"
        in litert_files.read_metadata(folder / "net.tflite")["qcore.preprocess"]
    )

    real = library.preprocess(folder / "net.onnx", folder / "photos", preset="imagenet")
    session = Session(folder / "net.tflite")
    qcore("preprocess", "net.tflite", "photos", "-o", "x.npy", cwd=folder)
    assert np.array_equal(
        np.load(folder / "x.npy"), session.quantize(session.inputs[0], channels_last(real))
    )

    qcore("run", "net.tflite", "photos", "-o", "out", cwd=folder)
    [expected] = session.run_each(channels_last(real))
    assert relative_error(np.load(folder / "out/output_0.npy"), expected) < 0.02

    options = "--reference", "net.onnx", "--decoder", "none"
    assert qcore_json("eval", "net.tflite", "photos", *options, cwd=folder)["cosine"] > 0.999
    report = qcore("analyze", "net.onnx", "net.tflite", "photos", cwd=folder).stdout
    assert "first" in report and "second" in report


def test_qinfer_sees_the_same_through_integer_ends(folder):
    def classify(io):
        options = "--preset", "imagenet", "--decoder", "classes", "--options", f"io={io}"
        qcore("quantize", "net.onnx", "photos", *options, "-o", "live.tflite", cwd=folder)
        source = "videotestsrc num-buffers=1 ! video/x-raw,format=I420"
        printed = launch(
            f"-q {source} ! qinfer model=live.tflite ! qresultsink location=-", cwd=folder
        )
        return json.loads(printed.stdout)["results"]

    assert classify("int8") == classify("float") != []


def test_a_float_file_can_be_quantized(folder):
    qcore("convert", "net.onnx", "--preset", "unit", "-o", "float.tflite", cwd=folder)
    qcore("quantize", "float.tflite", "photos", "-o", "int8.tflite", cwd=folder)
    assert not litert_files.count_operators(folder / "int8.tflite")["TRANSPOSE"]
    assert qcore_json("inspect", "int8.tflite", cwd=folder)["layers"]["int8"] == 3

    x = channels_last(library.preprocess(folder / "net.onnx", folder / "photos", preset="unit"))
    exact, rounded = (
        Session(folder / f"{name}.tflite").run_each(x)[0] for name in ("float", "int8")
    )
    assert relative_error(rounded, exact) < 0.03


def test_a_wrong_quantization_setting(folder):
    result = qcore("run", "net.onnx", "photos", "--quantization", "0,3", cwd=folder, status=2)
    assert "give a scale above 0, a comma, and a zero point" in result.stderr


def damage(content, random):
    """Tables and offsets are words, so most damage goes to whole ones."""
    content = bytearray(content)
    if random.random() < 0.1:
        return content[: random.integers(len(content))]
    for _ in range(random.choice([1, 2, 8])):
        place = 4 * random.integers(len(content) // 4)
        old = int.from_bytes(content[place : place + 4], "little")
        word = random.choice(
            [0, 1, 2, 9, old + 1, old - 1, old + 4, 2**31 - 1, -1, random.integers(2**32)]
        )
        content[place : place + 4] = (int(word) % 2**32).to_bytes(4, "little")
    return content


def test_a_thousand_damaged_files(tmp_path):
    """Each is refused, or is planned, run and written as ONNX, in under 2 GiB of addresses."""
    workspace.fill(tmp_path)
    x, path, random = (
        np.ones((2, *test_export.SHAPE[1:]), np.float32),
        tmp_path / "sound.tflite",
        np.random.default_rng(0),
    )
    detector = library.quantize(test_export.detector(tmp_path / "sub"), x, platform="litert")
    litert_files.export(detector, path, "int8")
    sound = [
        path.read_bytes(),
        test_import.ssd(path).read_bytes(),
        test_import.quantized_network(path, "uint8").read_bytes(),
    ]
    names = [f"damaged-{index}" for index in range(1000)]
    for index, name in enumerate(names):
        (tmp_path / name).write_bytes(damage(sound[index % len(sound)], random))

    verdicts = subprocess.run(
        [BUILD / "tests/fuzz/replay", "tflite", *names],
        cwd=tmp_path, capture_output=True, text=True, errors="replace", timeout=300, check=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31)),
    ).stdout.splitlines()  # fmt: skip
    assert 100 < verdicts.count("taken") < 900


def test_the_description_has_the_normalisation(folder):
    qcore("convert", "net.onnx", "--preset", "imagenet", "-o", "described.tflite", cwd=folder)
    content = (folder / "described.tflite").read_bytes().replace(b"qcore.pre", b"other.pre")
    (folder / "described.tflite").write_bytes(content)
    stored = library.load(folder / "described.tflite").get_preprocess().to_string()
    assert "mean=123.675,116.28,103.53 std=58.395,57.12,57.375" in stored
