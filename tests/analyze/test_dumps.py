"""qcore analyze-dumps, with the expected lines from NumPy."""

import json
from pathlib import Path

import numpy as np
import pytest
from analyze.analysis import analyze, distances, quantized, small_net
from pytest import approx
from support import qcore, qcore_json

FILES = ("-s", "scales.json", "-n", "float", "-q", "quant")


def dump(path, array):
    Path(path).parent.mkdir(exist_ok=True)
    rows = np.reshape(array, (-1, np.shape(array)[-1]))
    Path(path).write_text("".join("".join(f"{v:g}\t" for v in row) + "\n" for row in rows))


def op(name, *outputs):
    return {"name": name, "outputs": [{"scales": s, "zeropoint": z} for s, z in outputs]}


def write_scales(*ops):
    Path("scales.json").write_text(json.dumps(ops))


def make_dumps(file, scales, zeros):
    """Returns the lines and the file that are expected."""
    planes = np.reshape(scales, (-1, 1, 1)), np.reshape(zeros, (-1, 1, 1))
    values = np.random.default_rng(len(file)).normal(0, 1.5, (3, 4, 5)).round(4)
    values[0, 0, 0] = 0
    codes = np.clip(np.rint(values / planes[0]) + planes[1], -127, 127).astype(int)
    dump(f"float/{file}", values)
    dump(f"quant/{file}", codes)

    real, nonzero = (codes - planes[1]) * planes[0], codes[codes != planes[1]]
    d = distances(values, real)
    lines = (
        f"{file}\nmax rate: {100 * np.mean(nonzero == 127):.6f}%\n"
        f"min rate: {100 * np.mean(nonzero == -127):.6f}%\n"
        f"norm of normal: {d['float_norm']:.6f}\nnorm of quant: {d['quantized_norm']:.6f}\n"
        f"cos distance: {d['cosine_distance']:.8f}\n"
        f"normalized distance: {d['normalized_distance']:.8f}\ndistance: {d['distance']:.8f}\n\n"
    )
    rows = real.reshape(-1, 5)
    return lines, "\n".join("\t".join(f"{v:f}".rstrip("0").rstrip(".") for v in r) for r in rows)


@pytest.mark.parametrize(
    "scales, zeros",
    [([0.02], [0]), ([0.01, 0.02, 0.5], [0]), ([0.02], [-40]), ([0.01, 0.02, 0.5], [5, -9, 100])],
)
def test_lines_and_dequantized_files(scales, zeros):
    lines, real = make_dumps("net_conv_1", scales, zeros)
    write_scales(
        {"name": "no outputs"},
        op("empty"),
        op("net/conv", ([], []), (scales, zeros)),
        op("not dumped", ([1], [0])),
    )
    dump("quant-dequant/stale", [1])
    assert qcore("analyze-dumps", *FILES).stdout == lines
    assert {p.name: p.read_text() for p in Path("quant-dequant").iterdir()} == {"net_conv_1": real}


def test_long_flags_trailing_slashes_and_windows_files():
    lines, real = make_dumps("conv_0", [0.02], [0])
    write_scales(op("conv", ([0.02], [0])))
    for path in map(Path, ("scales.json", "float/conv_0", "quant/conv_0")):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    flags = "--scale-file scales.json --normal-output=float/ --quant-output quant/"
    assert qcore("analyze-dumps", *flags.split()).stdout == lines
    assert Path("quant-dequant/conv_0").read_text() == real


def test_tensors_of_zeros():
    for name, values in {"both_0": [0, 0], "one_0": [3, 4]}.items():
        dump(f"float/{name}", values)
        dump(f"quant/{name}", [0, 0])
    write_scales(op("both", ([1], [0])), op("one", ([1], [0])))
    both, one = qcore_json("analyze-dumps", *FILES)["tensors"]
    assert set(both.values()) == {"both_0", 0}
    assert (one["max_rate"], one["cosine_distance"], one["distance"]) == (0, 1, 5)


@pytest.mark.parametrize(
    "file, text, message",
    [
        ("quant/conv_0", "1 2 3", "has 60 values, but quant/conv_0 has 3"),
        ("float/conv_0", "1\n0,5", "float/conv_0: line 2: '0,5' is not a finite number"),
        ("float/conv_0", "nan", "'nan' is not a finite number"),
        ("scales.json", "{}", "not a JSON list"),
        ("scales.json", "[{", "cannot be read as JSON"),
        ("scales.json", "[7]", 'op 1: it has no "name"'),
        ("scales.json", json.dumps([op("conv", (["x"], []))]), '"scales" has "x" in place of'),
        ("scales.json", json.dumps([op("conv", ([1] * 7, []))]), "among 7 scales"),
        ("scales.json", json.dumps([op("conv", ([1] * 3, [0, 0]))]), "3 scales, but 2 zero"),
        ("scales.json", json.dumps([op("other", ([1], []))]), "such as 'other_0'"),
    ],
)
def test_bad_files_are_named_and_the_last_result_stays(file, text, message):
    make_dumps("conv_0", [0.02], [0])
    write_scales(op("conv", ([0.02], [0])))
    dump("quant-dequant/earlier", [1])
    Path(file).write_text(text)
    result = qcore("analyze-dumps", *FILES, status=1)
    assert message in result.stderr and result.stdout == ""
    assert [str(path) for path in Path().glob("quant-*/*")] == ["quant-dequant/earlier"]


def test_an_input_is_never_replaced():
    make_dumps("conv_0", [0.02], [0])
    write_scales(op("conv", ([0.02], [0])))
    Path("float").rename("quant-dequant")
    result = qcore("analyze-dumps", *FILES, "-n", "quant-dequant", status=1)
    assert "holds an input" in result.stderr
    assert "-q (--quant-output) is missing" in qcore("analyze-dumps", *FILES[:4], status=2).stderr


@pytest.mark.parametrize("platform", ["onnxruntime", "mnn"])
def test_our_dumps_give_the_reports_figures_and_stay_in_their_folder(platform):
    path, x = small_net(["../../up", "a/b", "a_b", "\n" + "é" * 300])
    model = quantized(path, x[1:3], platform=platform)
    before = set(Path().iterdir())
    layers = analyze(path, model, x[:1], dump_dir="deep/dumps")["layers"]
    assert set(Path().iterdir()) - before == {Path("deep")}
    folders = {str(path.parent) for path in Path("deep").rglob("*") if path.is_file()}
    assert folders == {"deep/dumps", "deep/dumps/float", "deep/dumps/quant"}

    dumps = qcore_json("analyze-dumps", *FILES, cwd="deep/dumps")["tensors"]
    assert {".._.._up_0", "a_b_0", "a_b.2_0"} <= {tensor["name"] for tensor in dumps}
    for layer, tensor in zip([layer for layer in layers if "range" in layer], dumps, strict=True):
        del tensor["name"]
        assert tensor == approx({key: layer[key] for key in tensor}, rel=1e-3)


@pytest.mark.parametrize("file", ["conv_0", " conv _0"])
def test_spaces_around_a_name(file):
    lines, _ = make_dumps(file, [0.02], [0])
    write_scales(op(" conv ", ([0.02], [0])), op("absent", ([1], [0])))
    result = qcore("analyze-dumps", *FILES)
    assert result.stdout == lines
    assert "1 of the dumps that scales.json names, such as 'absent_0'" in result.stderr
