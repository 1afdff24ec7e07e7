"""Past a limit of docs/limits.md, the refusal is clear and takes little memory and time."""

import os
import re
import struct
import zlib
from pathlib import Path

import numpy as np
import onnx
import pytest
import samples
from onnx import TensorProto, helper
from onnx.helper import make_node
from paddle_programs import Program, field
from support import call

GIB = 1 << 30
MAX_NODES = 100_000


def capped(command, status, memory=GIB):
    """The caps are on data and on processor time, so that a busy machine changes nothing."""
    caps = ["prlimit", f"--data={memory}", "--cpu=20"]
    return call(*caps, "qcore", *command.split(), status=status)


def refused(command, *words, status=1, **caps):
    result = capped(command, status, **caps)
    assert [word for word in words if word not in result.stderr] == [], result.stderr
    assert samples.names_in(Path("out")) == []


def save(nodes, shape=(1, 4), outputs=("y",), constants=(), inputs=("x",)):
    graph = helper.make_graph(
        nodes,
        "large",
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name in inputs],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        constants,
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)]), "large.onnx")


def chain(count):
    names = ["x", *map(str, range(count - 1)), "y"]
    return [make_node("Neg", [a], [b]) for a, b in zip(names, names[1:], strict=False)]


def sparse_file(name, size, start=b""):
    Path(name).write_bytes(start)
    os.truncate(name, size)


@pytest.mark.parametrize(
    ("name", "size", "command", "limit"),
    [
        ("a.onnx", 2 * GIB, "inspect a.onnx", "2 GiB"),
        ("a.pdmodel", 2 * GIB, "inspect a.pdmodel", "2 GiB"),
        ("a.nb", 8 * GIB, "inspect a.nb", "8 GiB"),
        ("a.qcal", 8 * GIB, "quantize net.onnx --calibration a.qcal -o out/q.onnx", "8 GiB"),
        ("a.png", 8 * GIB, "run net.onnx a.png --on-error fail", "8 GiB"),
        ("a.txt", GIB, "run net.onnx a.txt", "1 GiB"),
        ("a.ini", 32 << 20, "quantize net.onnx photos --platform a.ini -o out/q.onnx", "32 MiB"),
        ("a.json", 32 << 20, "analyze-dumps -s a.json -n out -q out", "32 MiB"),
    ],
)
def test_file_sizes(name, size, command, limit):
    sparse_file(
        name, size + 1, Path("photos/000.png").read_bytes() if "png" in name else b"a" * 5000
    )
    refused(command, name, f"over the limit of {limit}")


def test_a_file_that_memory_cannot_hold():
    sparse_file("a.onnx", GIB)
    refused("inspect a.onnx", "a.onnx", "Cannot allocate memory")


def test_memory_is_refused_at_any_point():
    failures = 0
    for megabytes in range(36, 140, 6):
        words = "qcore", "quantize", "net.onnx", "photos", "-o", "q.onnx"
        result = call("prlimit", f"--as={megabytes << 20}", *words, status=None, timeout=60)
        if "error while loading shared libraries" in result.stderr:
            continue
        assert result.returncode in (0, 1), (megabytes, result.stderr)
        if result.returncode == 1:
            assert re.search("memory|thread", result.stderr), (megabytes, result.stderr)
            failures += 1
    assert failures > 0


def test_a_file_without_an_end():
    refused("analyze-dumps -s /dev/zero -n out -q out", "/dev/zero", "32 MiB")
    os.mkfifo("pipe.onnx")
    refused("inspect pipe.onnx", "pipe.onnx", "not a regular file")


def test_lines():
    Path("list.txt").write_text("photos/000.png\n" + "a," * 32769)
    refused("run net.onnx list.txt", "list.txt", "line 2", "65536")
    Path("list.txt").write_text("photos/000.png" + "\n" * (2**24 + 1))
    refused("run net.onnx list.txt", "list.txt", "16777216 lines")


@pytest.mark.parametrize(("text", "cause"), [("[", "64 deep"), ("[/*]*/", "comments")])
def test_nested_json(text, cause):
    Path("a.json").write_text(text * 1_000_000)
    refused("analyze-dumps -s a.json -n out -q out", "a.json", cause)


def test_nodes():
    nodes = chain(MAX_NODES + 1)
    save(nodes)
    refused("inspect large.onnx", "large.onnx", "100001 nodes", "100000")
    save(nodes[:-1], outputs=nodes[-2].output)
    capped("convert large.onnx -o same.onnx", 0)
    assert len(onnx.load("same.onnx").graph.node) == MAX_NODES


def test_a_long_plan_keeps_what_is_read_much_later():
    names = [f"t{i}" for i in range(9001)]
    nodes = [make_node("Add", [a, "x"], [b]) for a, b in zip(names, names[1:], strict=False)]
    save([make_node("Neg", ["x"], ["t0"]), *nodes, make_node("Add", ["t9000", "t5"], ["y"])])
    np.save("x.npy", np.array([[1, 2, 3, 4]], np.float32))
    capped("run large.onnx x.npy -o out", 0)
    assert np.load("out/output_0.npy").tolist() == [[9003, 18006, 27009, 36012]]


def test_ports():
    names = [f"t{i}" for i in range(1025)]
    save([make_node("Sum", names, ["y"])], inputs=names)
    refused("inspect large.onnx", "large.onnx", "1025 inputs", "1024")
    save([make_node("Neg", ["x"], [name]) for name in names], outputs=names)
    refused("inspect large.onnx", "large.onnx", "1025 outputs", "1024")
    save([make_node("Sum", ["x"] * 4097, ["y"], "wide")])
    refused("inspect large.onnx", "large.onnx", "'wide'", "4097 inputs", "4096")
    save([make_node("Neg", ["x"], ["y"], **dict.fromkeys(names[:257], 1))])
    refused("inspect large.onnx", "large.onnx", "257 attributes", "256")


def test_a_small_file_of_very_many_parts():
    empty_nodes = b"\x0a\x00" * (1 << 23)
    Path("a.onnx").write_bytes(b"\x3a\x80\x80\x80\x08" + empty_nodes)
    refused("inspect a.onnx", "a.onnx", "too many parts")


def test_rank():
    save(chain(1), [1] * 9)
    refused("inspect large.onnx", "large.onnx", "8 axes")
    np.save("x.npy", np.zeros([1] * 9, np.float32))
    refused("run net.onnx x.npy", "x.npy", "8 axes")


@pytest.mark.parametrize(
    ("shape", "cause"),
    [
        ([2**31 - 1] * 8, "too large"),
        ([1, 2**32, 2**32], "too large"),
        ([1, 2**16, 2**15], "2147483647 elements"),
        ([1, 2**15, 2**14], "memory"),
    ],
)
def test_tensor_sizes(shape, cause):
    save(chain(1), shape)
    refused("bench large.onnx --threads 1", "large.onnx", cause)


def test_the_arena():
    names = list("abcde")
    nodes = [make_node("Softmax", ["x"], [name]) for name in names]
    save([*nodes, make_node("Max", names, ["y"])], (1, 2**15, 2**15))
    refused("bench large.onnx", "large.onnx", "16 GiB")


def test_weights_that_share_one_file():
    sparse_file("weights.bin", GIB)
    weights = [TensorProto(name=f"w{i}", data_type=1, dims=[GIB // 4]) for i in range(9)]
    for tensor in weights:
        tensor.data_location = TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value="weights.bin")
    save([make_node("Sum", ["x", *(w.name for w in weights)], ["y"])], [1], constants=weights)
    refused("inspect large.onnx", "large.onnx", "8 GiB")


def test_constants_are_not_folded_without_end():
    names = [f"c{i}" for i in range(1000)]
    nodes = [make_node("ConstantOfShape", ["size"], [name]) for name in names]
    size = helper.make_tensor("size", TensorProto.INT64, [1], [1 << 22])
    save([*nodes, make_node("Max", ["x", *names], ["y"])], [1], constants=[size])
    assert "ConstantOfShape" in capped("inspect large.onnx", 0, memory=2 * GIB).stdout


def test_an_image_that_is_not_resized():
    samples.echo("echo.onnx", (1, 3, "h", "w"))
    samples.picture(0, (32769, 1)).save("wide.png")
    refused("run echo.onnx wide.png --resize none", "wide.png", "32768")


def test_pixels():
    png = bytearray(Path("photos/000.png").read_bytes())
    png[16:24] = struct.pack(">II", 20000, 20000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    Path("a.png").write_bytes(png)
    refused("run net.onnx a.png --on-error fail", "a.png", "20000 by 20000", "268435456")


@pytest.mark.parametrize("name", ["../secret", "link"])
def test_a_parameter_cannot_name_a_file_outside(name):
    program = Program()
    usual = program.parameter(np.ones((4, 2)))
    program.variables[-1] = program.variables[-1].replace(field(1, usual), field(1, name))
    program.fetch(program.op("mul", {"X": program.feed(1, 4), "Y": name}))
    folder = program.save(Path("paddle"), "__model__", None)
    (folder / usual).rename("secret")
    (folder / "link").symlink_to("../secret")
    refused("inspect paddle", name, "outside the folder")
