"""Calibrates on a NumPy array, quantizes, runs and exports, with no pipeline.

Usage: quantize.py MODEL SAMPLES.npy OUT.onnx
"""

import sys

import gi
import numpy as np

gi.require_version("QCore", "1.0")
from gi.repository import GLib, QCore  # noqa: E402

model_path, samples_path, out_path = sys.argv[1:]
samples = np.load(samples_path).astype(np.float32)
batch = QCore.Tensor.new(QCore.DType.FLOAT32, samples.shape, GLib.Bytes.new(samples.tobytes()))

quantizer = QCore.Quantizer(platform="onnxruntime")
calibrator = QCore.Calibrator.new(QCore.Model.load(model_path), None, 0, quantizer.get_needs())
calibrator.push([batch], None)
quantized = quantizer.run(calibrator.snapshot(None))
QCore.Exporter.find("onnx", None).write(quantized, out_path, None)

output = QCore.Session.new(quantized, None, 0).run([batch])[0]
scores = np.frombuffer(output.get_bytes().get_data(), np.float32).reshape(len(samples), -1)
print(*scores.argmax(1))
