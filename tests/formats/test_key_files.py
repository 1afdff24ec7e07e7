from pathlib import Path

import library
import pytest
from exports import SAMPLES, branching_net, key_file, like_onnxruntime, port
from library import QCore
from support import ROOT

CLEAN = "[platform]\noperators=Conv,Relu\n\n[activation]\nbits=6\n\n[weight]\nsymmetric=true\n"
HEAD = "[platform]\noperators=Conv\n"


def exported(contents):
    Path("npu.ini").write_bytes(contents)
    model = library.quantize(branching_net(), SAMPLES, platform="npu.ini")
    return Path(library.save(model, "out.onnx")).read_bytes()


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "  \n"),
        CLEAN.replace("=", " = ").replace(",", " , "),
        CLEAN.replace("true", "True").rstrip(),
        CLEAN.replace("Relu", "Relu,"),
        "# Für unsere NPU\n" + CLEAN,
        "[weight]\nsymmetric=yes\n[activation]\nbits=6\n[platform]\noperators=Relu,Conv",
    ],
)
def test_a_file_as_people_save_it(text):
    assert exported(text.encode()) == exported(CLEAN.encode())


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", ["[platform]", "'operators'"]),
        ("[platform]\noperators=\n", ["[platform]", "'operators'"]),
        ("[platform]\noperators=Conv;Gemm\n", ["[platform]", "'operators'", "commas"]),
        ("[platform]\noperators=conv\n", ["[platform]", "'operators'", "'conv'"]),
        (HEAD + "fusable=ReLU\n", ["[platform]", "'fusable'", "'ReLU'"]),
        (HEAD + "add-scales=big\n", ["[platform]", "'add-scales'", "own, similar, shared"]),
        (HEAD + "based-on=tflite\n", ["[platform]", "'based-on'", "'tflite'"]),
        (HEAD + "colour=red\n", ["[platform]", "'colour'", "operators"]),
        (HEAD + "[weights]\nbits=8\n", ["[weights]", "weight or bias"]),
        (HEAD + "[weight Convolution]\n", ["[weight Convolution]", "not an operator"]),
        (HEAD + "[weight Conv 5x5]\n", ["[weight Conv 5x5]", "depthwise or 3x3"]),
        (HEAD + "[weight]\nbit=8\n", ["[weight]", "'bit'", "bits"]),
        (HEAD + "[weight]\nbits=1\n", ["[weight]", "'bits'"]),
        (HEAD + "[weight]\nbits=7.5\n", ["[weight]", "'bits'", "whole"]),
        (HEAD + "[weight]\nbits=8 # or 4\n", ["[weight]", "'bits'", "# or 4"]),
        (HEAD + "[weight]\nbits=32\n", ["[weight]", "'bits'", "2 to 16"]),
        (HEAD + "[bias]\nbits=24\n", ["[bias]", "'bits'"]),
        (HEAD + "[bias]\nmin=0\nmax=99\n", ["[bias]", "'min'", "signed"]),
        (HEAD + "[input]\nmin=-127\nmax=128\n", ["[input]", "'max'", "8 bits"]),
        (HEAD + "[input]\nmin=9\nmax=3\n", ["[input]", "'max'"]),
        (HEAD + "[input]\nmin=-128\n", ["[input]", "'max'"]),
        (HEAD + "[input]\nmax=1e30\n", ["[input]", "'max'"]),
        (HEAD + "[input]\nsymmetric=maybe\n", ["[input]", "'symmetric'", "true or false"]),
        (HEAD + "[input]\nrounding=down\n", ["[input]", "'rounding'", "half-even"]),
        (HEAD + "[input]\nstate=baked\n", ["[input]", "'state'"]),
        (HEAD + "[input]\nmethod=best\n", ["[input]", "'method'", "minmax"]),
        (HEAD + "[input]\nbits 8\n", ["bits 8"]),
    ],
)
def test_a_bad_file_is_refused_with_its_group_and_key(text, words):
    with pytest.raises(library.Error) as caught:
        QCore.Platform.find(key_file(text))
    assert [word for word in ["npu.ini", *words] if word not in caught.value.message] == []


def test_a_file_that_cannot_be_read():
    with pytest.raises(library.Error, match="npu.ini"):
        QCore.Platform.find("npu.ini")
    with pytest.raises(library.Error, match="npu.ini.*UTF-8"):
        exported(CLEAN.encode("utf-16"))


def test_particular_groups_override_general_ones_in_any_order():
    groups = "[weight Conv 3x3]\nbits=3\n[weight Conv depthwise]\nbits=4\n[weight Conv]\nbits=5\n"
    platform = like_onnxruntime(groups + "[weight]\nbits=6\n")
    model = library.quantize(branching_net(), SAMPLES, platform=platform)

    nodes = ["stem", "depthwise", "project", "dense"]
    assert [port(model, node, "weight").props.max for node in nodes] == [3, 7, 15, 31]


def test_the_manuals_example():
    text = (ROOT / "docs" / "platforms.md").read_text().split("```ini")[1].split("```")[0]
    model = library.quantize(branching_net(), SAMPLES, platform=key_file(text))

    assert [port(model, node, "weight").props.max for node in ("stem", "depthwise")] == [7, 127]


def test_a_bias_has_32_bits_unless_told_otherwise():
    model = library.quantize(branching_net(), SAMPLES, platform=key_file(CLEAN + "[bias]\n"))

    assert port(model, "stem", "bias").props.max == 2**31 - 1


def test_the_users_method_overrides_the_platforms():
    def scales(groups, **options):
        platform = like_onnxruntime(groups)
        model = library.quantize(branching_net(), SAMPLES, platform=platform, **options)
        return port(model, "stem", "input").get_scales()

    narrow = "[activation]\nmethod=percentile:90"
    assert scales(narrow) == scales("", method="percentile:90") < scales("", method="minmax")
    assert scales(narrow, method="minmax") == scales("", method="minmax")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep_float": "stme"}, "no node matches 'stme'"),
        ({"force_int8": "z*"}, "no node matches"),
        ({"force_int8": "pool", "platform": "ncnn"}, "ncnn cannot quantize node 'pool'"),
        ({"platform": "tflite"}, "unknown platform 'tflite'.*ncnn"),
    ],
)
def test_wrong_names(options, message):
    with pytest.raises(library.Error, match=message):
        library.quantize(branching_net(), SAMPLES, **options)
