"""The .modelinfo file, as its format says and as GStreamer's own reader sees it."""

import configparser
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import samples
from networks import Net
from support import call, qcore

MEAN, STD = np.array([123.675, 116.28, 103.53]), np.array([58.395, 57.12, 57.375])
QUANTIZE = ["quantize", "net.onnx", "photos", "--preset=imagenet", "--options=modelinfo=true"]

# In a process of its own, since this one may hold another GLib.
READER = """
import sys
from ctypes import *
lib = CDLL(sys.argv[1])
lib.gst_init(None, None)
lib.gst_analytics_modelinfo_load.restype = c_void_p
lib.gst_analytics_modelinfo_find_tensor_name.restype = c_char_p
lib.gst_analytics_modelinfo_get_id.restype = c_char_p
info = c_void_p(lib.gst_analytics_modelinfo_load(b"out/q.onnx"))
FLOAT32, OUTPUT = 11, 2
name = lib.gst_analytics_modelinfo_find_tensor_name(
    info, OUTPUT, c_size_t(0), None, FLOAT32, c_size_t(2), (c_size_t * 2)(-1, 10))
count, scales, offsets = c_size_t(), POINTER(c_double)(), POINTER(c_double)()
assert lib.gst_analytics_modelinfo_get_input_scales_offsets(
    info, b"x", c_size_t(3), (c_double * 3)(), (c_double * 3)(255, 255, 255),
    byref(count), byref(scales), byref(offsets))
print(lib.gst_analytics_modelinfo_get_id(info, name).decode(), *scales[:3], *offsets[:3])
"""


def test_what_the_file_says():
    qcore(*QUANTIZE, "-o", "out/q.onnx")
    info = configparser.ConfigParser()
    info.read("out/q.onnx.modelinfo")

    assert info["modelinfo"]["version"] == "1.0"
    assert dict(info["y"]) == {
        "id": "classification-generic-out",
        "type": "float32",
        "dims": "-1,10",
        "dir": "output",
    }
    assert (info["x"]["dims"], info["x"]["dir"]) == ("-1,3,16,16", "input")
    ranges = np.array([pair.split(",") for pair in info["x"]["ranges"].split(";")], float)
    assert np.allclose(ranges.T, [-MEAN / STD, (255 - MEAN) / STD])


def test_gstreamer_reads_it():
    prefix = Path(os.path.realpath(shutil.which("gst-inspect-1.0"))).parents[1]
    library = next(prefix.glob("lib/libgstanalytics-1.0.so.0"), None)
    if not library or b"gst_analytics_modelinfo_load" not in library.read_bytes():
        pytest.skip("the reader came with GStreamer 1.28; see tests/peers/gstreamer.sh")
    qcore(*QUANTIZE, "-o", "out/q.onnx")
    output_id, *numbers = call(sys.executable, "-c", READER, library).stdout.split()

    assert output_id == "classification-generic-out"
    assert np.allclose(np.array(numbers, float), [*1 / STD, *-MEAN / STD])


def test_what_it_cannot_say():
    assert "blue first" in qcore(*QUANTIZE, "--bgr", "-o", "q.onnx").stderr
    words = "convert", "net.onnx", "--options=modelinfo=true", "-o", "out/q.onnx"
    assert "set a preset" in qcore(*words, status=2).stderr
    assert samples.names_in(Path("out")) == []


def test_a_detector_has_the_id_of_its_stock_decoder():
    net = Net(1, 3, 64, 64)
    output = np.full((1, 6, 84), 0.5, np.float32)
    output[0, :4] = 30
    net.op("Add", net.op("Mul", net.op("ReduceMax", "x", keepdims=0), 0.0), output, name="y")
    qcore(
        "convert", net.save_as("yolo.onnx"), "--preset=unit", "--options=modelinfo=true", "-oy.onnx"
    )
    info = configparser.ConfigParser()
    info.read("y.onnx.modelinfo")
    assert info["modelinfo"]["group-id"] == info["y"]["id"] == "yolo-v8-out"
    assert info["y"]["dims-order"] == "col-major"
