"""Platforms and formats through the command and the elements."""

import json
import shlex
from pathlib import Path

import numpy as np
import onnx
import pytest
from exports import SAMPLES, branching_net, like_onnxruntime
from support import call, launch, ort_run, qcore, qcore_json, relative_error

QUANTIZE = ["quantize", "net.onnx", "x.npy"]
PARAM = "7767517\n2 2\nInput in0 0 1 in0\nConvolution first 1 1 in0 out0 0=8 6=216\n"
IMPLIED = {
    "onnx": "onnxruntime",
    "tensorrt-cache": "tensorrt",
    "ncnn-table": "ncnn",
    "mnn-scales": "mnn",
    "mnn-compression": "mnn",
    "ppq-json": "onnxruntime",
}


@pytest.fixture(autouse=True)
def net(workspace):
    np.save("x.npy", SAMPLES)
    return branching_net()


def test_list():
    listing, text = qcore_json("list"), qcore("list").stdout

    platforms = {"onnxruntime", "onnxruntime-avx2", "openvino", "tensorrt", "ncnn", "mnn"}
    assert set(listing["platforms"]) == platforms | {"avx2", "mnn-asymmetric", "paddle", "litert"}
    assert set(listing["formats"]) >= {*IMPLIED, "onnx-float", "qcal"}
    assert "kl" in listing["methods"] and "cpu" in listing["backends"]
    assert all(name in text for names in listing.values() for name in names)
    assert "takes no arguments" in qcore("list", "net.onnx", status=2).stderr


@pytest.mark.parametrize("format", IMPLIED)
def test_a_format_implies_its_platform(format):
    assert qcore_json(*QUANTIZE, "--format", format, "-o", "out")["platform"] == IMPLIED[format]


def test_so_does_an_ending_but_a_named_platform_wins():
    assert qcore_json(*QUANTIZE, "-o", "out.cache")["platform"] == "tensorrt"
    refusal = qcore(*QUANTIZE, "-o", "b.cache", "--platform", "openvino", status=1).stderr
    assert "set platform=tensorrt" in refusal
    assert not Path("b.cache").exists()


def test_a_users_key_file():
    platform = like_onnxruntime("[weight]\nbits=4")
    assert qcore_json(*QUANTIZE, "--platform", platform, "-o", "out.onnx")["platform"] == platform

    kept = Path(platform).read_text()
    refusal = qcore(
        *QUANTIZE, "--platform", platform, "--format=ppq-json", "-o", platform, status=1
    )
    assert "also an input" in refusal.stderr
    assert Path(platform).read_text() == kept


def test_options_reach_the_exporter_and_the_printed_pipeline():
    name = 'my "nét",2 (v=1).param'
    Path(name).write_text(PARAM)
    words = [*QUANTIZE, "-o", "out.table", "--options", f"param={name}"]
    words += ["--keep-float", "depthwise,project,left,grouped,mix,dense"]
    assert qcore(*words).stderr == ""
    table = Path("out.table").read_text()
    Path("out.table").unlink()
    call(*shlex.split(qcore(*words, "--print-pipeline").stdout))

    assert [line.split()[0] for line in table.splitlines()] == ["first_param_0", "first"]
    assert Path("out.table").read_text() == table


def test_an_exporters_warning_is_shown():
    assert "out.table: the table's keys" in qcore(*QUANTIZE, "-o", "out.table").stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("-o o.cache --options TRT-1-X", "must be KEY=VALUE"),
        ("-o o.cache --options header=TRT-1-X,colour=red", "'colour' is unknown"),
        ("-o o.cache --options header=8601", "'header' is '8601'"),
        ("-o o.table --options param=absent.param", "absent.param"),
        ("-o o.qcal --options a=b", "there are none"),
        ("-o o.onnx --config-location o.json", "no second file"),
        ("-o o.onnx --format ppq-json --config-location net.onnx", "also an input"),
        ("-o o.onnx --format ppq-json --config-location no/o.json", "cannot be written"),
        ("-o o.json", "mnn-scales, mnn-compression, ppq-json"),
        ("-o o.onnx --weights-only int4", "int8, int16"),
    ],
)
def test_mistakes_are_found_before_any_data_is_read(words, message):
    np.save("x.npy", np.full_like(SAMPLES, np.nan))
    result = qcore(*QUANTIZE, *words.split(), status=None)

    assert result.returncode in (1, 2)
    assert message in result.stderr and len(result.stderr.splitlines()) == 1
    assert sorted(path.name for path in Path().iterdir()) == ["net.onnx", "x.npy"]


def test_one_tee_feeds_several_platforms_and_formats():
    launch(
        "qtensorsrc location=x.npy ! qobserve model=net.onnx ! tee name=t"
        " t. ! qquantize platform=tensorrt ! tee name=u"
        " u. ! qexport location=tee.cache options=options,header=TRT-7000-MinMaxCalibration"
        " u. ! qexport format=ppq-json location=float.onnx config-location=tee.json"
        " u. ! qexport location=tee.onnx"
        " t. ! qquantize platform=ncnn ! qexport location=tee.table"
    )
    qcore(*QUANTIZE, "-o", "one.cache", "--options", "header=TRT-7000-MinMaxCalibration")
    qcore(*QUANTIZE, "-o", "one.onnx", "--platform", "tensorrt")
    qcore(*QUANTIZE, "-o", "one.table")

    for ending in ("cache", "onnx", "table"):
        assert Path(f"tee.{ending}").read_bytes() == Path(f"one.{ending}").read_bytes()
    configs = json.loads(Path("tee.json").read_text())["configs"]
    assert set(configs) <= {node.name for node in onnx.load("float.onnx").graph.node}


def test_weights_only_needs_no_data():
    summary = qcore("quantize", "net.onnx", "--weights-only", "int16", "-o", "command.onnx").stdout
    launch("qmodelsrc location=net.onnx ! qquantize weights-only=int16 ! qexport location=w.onnx")
    launch("qtensorsrc location=x.npy ! qexec model=w.onnx ! qtensorsink location=y.npy")

    assert "Size" in summary and "0 used" not in summary
    assert Path("w.onnx").read_bytes() == Path("command.onnx").read_bytes()
    assert 0 < relative_error(np.load("y.npy"), ort_run("net.onnx", SAMPLES)[0]) < 1e-4
    assert "DATA" in qcore("quantize", "net.onnx", "-o", "out.onnx", status=2).stderr


def test_a_german_locale_gives_the_same_bytes(tmp_path):
    if call("localedef", "-i", "de_DE", "-f", "UTF-8", "./de_DE.UTF-8", status=None).returncode:
        pytest.skip("Debian's locales package is not installed")
    german = {"LOCPATH": str(tmp_path), "LC_ALL": "de_DE.UTF-8"}
    assert call("printf", "%.1f", "1", env=german).stdout == "1,0"

    # gst-launch-1.0 takes on the user's locale, as applications do.
    for folder, env in [("c", {"LC_ALL": "C"}), ("de", german)]:
        Path(folder).mkdir()
        branches = (
            f" t. ! qquantize platform={platform} method=percentile:99.5"
            f" ! qexport format={format} location={folder}/{format}.json"
            for format, platform in IMPLIED.items()
        )
        source = "qtensorsrc location=x.npy ! qobserve model=net.onnx ! tee name=t"
        launch(source + "".join(branches), env=env)
    for format in IMPLIED:
        assert Path(f"de/{format}.json").read_bytes() == Path(f"c/{format}.json").read_bytes()
