"""The other quantizers, as their users run them.

peers.py METHOD MODEL PHOTOS OUT    ONNX Runtime's whole job; prints its seconds, less imports
"""

import contextlib
import io
import logging
import os
import sys
import time
from pathlib import Path

import numpy as np
import onnx
from onnxruntime import quantization
from PIL import Image

os.environ.update(NNCF_CI="1", OPENVINO_TELEMETRY_OPTOUT="1", ORT_DISABLE_TELEMETRY="1")


class Samples(quantization.CalibrationDataReader):
    def __init__(self, name, samples):
        self.feeds = ({name: sample[None]} for sample in samples)

    def get_next(self):
        return next(self.feeds, None)


def quantize_with_onnxruntime(source, samples, target, method="MinMax"):
    quantization.quantize_static(
        source,
        target,
        Samples(onnx.load(source).graph.input[0].name, samples),
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
        calibrate_method=quantization.CalibrationMethod[method],
    )


def load_with_batch_1(path):
    model = onnx.load(path)
    constants = {tensor.name for tensor in model.graph.initializer}
    inputs = [port for port in model.graph.input if port.name not in constants]
    inputs[0].type.tensor_type.shape.dim[0].dim_value = 1
    del model.graph.input[:]
    model.graph.input.extend(inputs)
    model.ir_version = max(model.ir_version, 7)
    return model


def quantize_with_nncf(source, samples, as_onnx=False, **options):
    """NNCF has a back end for ONNX's models and one for OpenVINO's, and returns the same kind."""
    import nncf
    import openvino

    if as_onnx:
        model = load_with_batch_1(source)
        feeds = [{model.graph.input[0].name: sample[None]} for sample in samples]
    else:
        model, feeds = openvino.Core().read_model(source), samples[:, None]
        model.reshape([1, *samples.shape[1:]])
    with contextlib.redirect_stdout(io.StringIO()):  # its progress bars
        return nncf.quantize(model, nncf.Dataset(feeds), subset_size=len(samples), **options)


def read_photo(path):
    """The inception preset, at 224 x 224."""
    image = Image.open(path).convert("RGB")
    width, height = (side * 256 // min(image.size) for side in image.size)
    left, top = round((width - 224) / 2), round((height - 224) / 2)
    image = image.resize((width, height), Image.BILINEAR).crop((left, top, left + 224, top + 224))
    return (np.asarray(image, np.float32).transpose(2, 0, 1) - 127.5) / 127.5


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    method, model, photos, out = sys.argv[1:]
    start = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):
        quantize_with_onnxruntime(
            model, map(read_photo, sorted(Path(photos).iterdir())), out, method
        )
    print(time.perf_counter() - start)
