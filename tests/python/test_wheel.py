"""The self-contained wheel, installed by pip in a new environment outside the checkout."""

import re
import sys
import zipfile
from pathlib import Path

import pytest
import samples
from support import BUILD, ROOT, call, qcore

C_LIBRARY = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread|resolv))\.so[.\d]*")


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    built = call(sys.executable, ROOT / "python/build_wheel.py", BUILD, folder, timeout=1200)
    return Path(built.stdout.strip())


@pytest.fixture(scope="module")
def installed(wheel, tmp_path_factory):
    """Runs a program of the new environment, with none of the build tree's variables."""
    home = tmp_path_factory.mktemp("home")
    call(sys.executable, "-m", "venv", "--without-pip", home / "venv")
    pip = sys.executable, "-m", "pip", "--python", home / "venv/bin/python"
    call(*pip, "install", "--no-compile", wheel)

    def run(program, *words, variables=(), **options):
        clean = "env", "-i", f"HOME={home}", "G_DEBUG=fatal-warnings", *variables
        return call(*clean, home / "venv/bin" / program, *words, cwd=home, **options)

    return run


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mixed")
    for index, ending in enumerate(["jpg", "png", "bmp", "webp"] * 2):
        samples.picture(index).save(folder / f"{index}.{ending}")
    return folder


@pytest.fixture(scope="module")
def expected(net, mixed, tmp_path_factory):
    path = tmp_path_factory.mktemp("expected") / "net.int8.onnx"
    qcore("quantize", net, mixed, "--preset", "unit", "-o", path)
    return path.read_bytes()


MAIN_JOB = """
import sys, numpy as np, qcore_int8 as qc
model = qc.quantize(sys.argv[1], sys.argv[2], preset="unit", on_error="fail")
model.save(sys.argv[3])
qc.Session(model).run(None, {"x": np.zeros((1, 3, 16, 16), np.float32)})
qc.evaluate(model, sys.argv[2], reference=sys.argv[1])
qc.analyze(sys.argv[1], model, sys.argv[2]).to_html()
"""


def test_one_small_file_with_the_licences_of_what_it_bundles(wheel):
    archive = zipfile.ZipFile(wheel)
    names = {Path(name).name: name for name in archive.namelist()}
    requirements = re.findall("Requires-Dist: ([a-z]+)", archive.read(names["METADATA"]).decode())

    assert re.fullmatch(r"qcore_int8-[\d.]+-py3-none-manylinux_\w+\.whl", wheel.name)
    assert wheel.stat().st_size < 15e6 and requirements == ["numpy"]
    assert {"py.typed", "LICENSE", "LGPL-2.1", "zlib1g.copyright"} <= names.keys()
    assert b"from the source package glib2.0" in archive.read(names["README"])


def test_the_main_job_loads_only_the_c_library(installed, net, mixed, expected, tmp_path):
    """What NumPy and ctypes load comes first, and is not the wheel's doing."""
    mapped = "{line.split()[-1] for line in open('/proc/self/maps') if '.so' in line}"
    job = f"import ctypes, numpy\nbefore = {mapped}\n{MAIN_JOB}\nprint(*{mapped} - before)"
    loaded = installed("python", "-c", job, net, mixed, tmp_path / "q.onnx").stdout.split()
    foreign = [Path(p).name for p in loaded if "/qcore_int8/" not in p and "/lib-dynload/" not in p]

    assert (tmp_path / "q.onnx").read_bytes() == expected
    assert any("libglib" in path for path in loaded)
    assert [name for name in foreign if not C_LIBRARY.fullmatch(name)] == []


def test_the_command_loads_only_the_c_library(installed, net, mixed, expected, tmp_path):
    job = "quantize", net, mixed, "--preset", "unit", "-o", tmp_path / "q.onnx"
    log = installed("qcore", *job, variables=["LD_DEBUG=libs"]).stderr
    after_python = re.split(r"find library=libgstqcore", log, maxsplit=1)[1]
    loaded = re.findall(r"calling init: (\S+)", after_python)
    foreign = [Path(path).name for path in loaded if "/qcore_int8/" not in path]

    assert (tmp_path / "q.onnx").read_bytes() == expected
    assert any("libgstcoreelements" in path for path in loaded)
    assert [name for name in foreign if not C_LIBRARY.fullmatch(name)] == []


def test_the_command_says_what_it_lacks(installed, net, tmp_path):
    clip, tiff = samples.video(tmp_path / "clip.mkv"), tmp_path / "photo.tiff"
    samples.picture(0).save(tiff)

    assert (
        "video needs the system's GStreamer"
        in installed("qcore", "run", net, clip, status=1).stderr
    )
    assert "no loader for TIFF" in installed("qcore", "run", net, tiff, status=1).stderr
    assert installed("qcore", "list").stdout == qcore("list").stdout


WITH_GI = """
import gi
for name, version in {"Gst": "1.0", "GdkPixbuf": "2.0", "QCore": "1.0"}.items():
    gi.require_version(name, version)
from gi.repository import GdkPixbuf, Gst, QCore
import onnxruntime, sys
Gst.init(None)
assert Gst.ElementFactory.make("videoconvert") and QCore.Model.load(sys.argv[1])
assert GdkPixbuf.Pixbuf.new_from_file(sys.argv[2] + "/2.bmp").get_width() == 37
onnxruntime.InferenceSession(sys.argv[1])
"""


@pytest.mark.parametrize("parts", [(WITH_GI, MAIN_JOB), (MAIN_JOB, WITH_GI)], ids=["gi", "wheel"])
def test_beside_the_systems_glib_whichever_is_first(
    installed, net, mixed, expected, tmp_path, parts
):
    folder = installed("python", "-c", "import qcore_int8; print(qcore_int8.__path__[0])").stdout
    (tmp_path / "qcore_int8").symlink_to(folder.strip())
    variables = {"PYTHONPATH": str(tmp_path), "LD_LIBRARY_PATH": str(BUILD / "libqcore")}
    result = call(
        sys.executable, "-c", "".join(parts * 2), net, mixed, tmp_path / "q.onnx", env=variables
    )

    assert (tmp_path / "q.onnx").read_bytes() == expected and "GLib" not in result.stderr
