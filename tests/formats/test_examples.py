"""The examples in Python and JavaScript, and the module in C."""

import os
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import samples
from support import BUILD, ROOT, call, ort_run, qcore, qcore_json, relative_error

LIBRARIES = {"LD_LIBRARY_PATH": f"{BUILD}/libqcore:{BUILD}/elements"}
IN_TREE = {"QCORE_PLUGIN_PATH": str(BUILD / "plugins")}
QUANTIZE = ["quantize", "net.onnx", "photos", "--format", "example", "-o", "c.onnx"]


@pytest.fixture(autouse=True)
def photos(workspace):
    samples.classifier("net.onnx")
    return samples.default_tensors(samples.photos(Path("photos")))


def example(name, *arguments):
    runner = ["gjs", "-m"] if name.endswith(".js") else [sys.executable]
    return call(*runner, ROOT / "examples" / name, *arguments, env=LIBRARIES)


def test_python_quantizes_an_array(photos):
    np.save("samples.npy", photos)
    printed = example("quantize.py", "net.onnx", "samples.npy", "out.onnx").stdout

    (scores,) = ort_run("out.onnx", photos)
    assert printed.split() == [str(top) for top in scores.argmax(1)]
    assert 0 < relative_error(scores, ort_run("net.onnx", photos)[0]) < 0.03


def test_javascript_writes_what_the_command_does():
    if not shutil.which("gjs"):
        pytest.skip("gjs is not installed")
    printed = example("quantize.js", "net.onnx", "photos", "imagenet", "js.onnx").stdout
    qcore("quantize", "net.onnx", "photos", "--preset", "imagenet", "-o", "command.onnx")

    assert printed == "Calibrated on 12 images\n"
    assert Path("js.onnx").read_bytes() == Path("command.onnx").read_bytes()


def test_python_adds_a_platform_and_a_format(photos):
    example("extension.py", "net.onnx", "photos", "out.onnx", "out.txt")
    text = Path("out.txt").read_text()
    records = re.findall(r"(.*): (.*)\nQuant State: (.*)\nScale: (.*)\nOffset: (.*)\n", text)
    active = {tensor: rest for _, tensor, state, *rest in records if state == "ACTIVATED"}

    assert 4 * len(records) == len(text.splitlines())
    assert ("first", "x", "FP32", "None", "None") in records
    assert list(active) == ["a", "c"]
    onnx.utils.extract_model("net.onnx", "first.onnx", ["x"], ["a"])
    largest = abs(ort_run("first.onnx", photos)[0]).max()
    assert 0.9 * largest < 127 * float(active["a"][0]) < 1.001 * largest
    assert active["a"][1] == "0"
    assert relative_error(ort_run("out.onnx", photos)[0], ort_run("net.onnx", photos)[0]) < 1e-6


def test_the_c_module_does_what_the_python_one_does():
    example("extension.py", "net.onnx", "photos", "python.onnx", "python.txt")
    qcore(*QUANTIZE, "--config-location", "c.txt", env=IN_TREE)

    assert Path("c.txt").read_text() == Path("python.txt").read_text()
    assert Path("c.onnx").read_bytes() == Path("python.onnx").read_bytes()
    assert "needs a config-location" in qcore(*QUANTIZE, env=IN_TREE, status=2).stderr
    forced = qcore(*QUANTIZE, "--config-location=c", "--force-int8=last", env=IN_TREE, status=2)
    assert "platform example cannot quantize node 'last' (Gemm)" in forced.stderr


def test_the_module_builds_against_an_installed_prefix(tmp_path):
    call("meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", tmp_path / "root")
    (description,) = tmp_path.glob("root/**/qcore-1.0.pc")
    (command,) = tmp_path.glob("root/**/bin/qcore")
    description.write_text(description.read_text().replace("prefix=", f"prefix={tmp_path}/root", 1))
    shutil.copytree(ROOT / "plugins" / "example", "source")
    env = {"PKG_CONFIG_PATH": str(description.parent), "LD_LIBRARY_PATH": ""}
    call("meson", "setup", "--werror", "--prefix", tmp_path, "source", "built", env=env)
    assert "unknown format 'example'" in call(command, *QUANTIZE, env=env, status=2).stderr

    call("meson", "install", "-C", "built", env=env)
    call(command, *QUANTIZE, "--config-location", "c.txt", env=env)
    assert Path("c.txt").read_text().count("ACTIVATED") == 2


def test_modules_load_only_when_they_are_needed():
    def loads_module(*words):
        return "qcore-example" in qcore(*words, env=IN_TREE | {"LD_DEBUG": "files"}).stderr

    assert loads_module("list")
    assert not loads_module("quantize", "net.onnx", "photos", "-o", "out.onnx")


def test_a_broken_module_is_named_and_harms_no_other():
    Path("broken.so").write_text("not a library")
    shutil.copy(BUILD / "elements" / "libqcore-gst-1.0.so", "stranger.so")
    env = {"QCORE_PLUGIN_PATH": os.pathsep.join(["", "absent", ".", *2 * [*IN_TREE.values()]])}
    listing = qcore_json("list", env=env)

    assert "example" in listing["platforms"]
    broken, stranger = (text for text in listing["warnings"] if " ./" in text)
    assert "broken.so" in broken
    assert "stranger.so did not load: it lacks qc_module_register_v1" in stranger
    assert not any("qcore-example" in text for text in listing["warnings"])
    unknown = qcore("quantize", "net.onnx", "photos", "--platform=x", "-oo.onnx", env=env, status=2)
    assert "broken.so" in unknown.stderr


@pytest.mark.parametrize(
    ("abi", "reason"),
    [
        ("const unsigned qc_module_abi = 99;", "built for module ABI 99"),
        ("", "built for qcore 0.1.0"),
    ],
)
def test_a_backend_of_another_version_is_refused(abi, reason):
    Path("stale.c").write_text(f"""
        #include <glib-object.h>
        {abi}
        GType qc_backend_get_type(void);
        gboolean qc_registry_add(const char *name, GType type, GError **error);
        gboolean qc_module_register_v1(GError **error) {{
          GType parent = qc_backend_get_type();
          GType type = g_type_register_static_simple(parent, "Stale", 512, NULL, 128, NULL, 0);
          return qc_registry_add("stale", type, error);
        }}""")
    flags = call("pkg-config", "--cflags", "gobject-2.0").stdout.split()
    call("cc", "-shared", "-fPIC", *flags, "stale.c", "-o", "stale.so")
    listing = qcore_json("list", env={"QCORE_PLUGIN_PATH": "."})

    assert "stale" not in listing["backends"]
    assert [text for text in listing["warnings"] if "stale.so" in text and reason in text]
