"""The library through its bindings, with NumPy arrays."""

import json

import numpy as np
from support import bindings

QCore = bindings()

from gi.repository import GLib  # noqa: E402

Error = GLib.Error


def to_tensor(array):
    array = np.asarray(array, order="C")
    dtype = QCore.dtype_from_name(array.dtype.name)
    return QCore.Tensor.new(dtype, array.shape, GLib.Bytes.new(array.tobytes()))


def to_array(tensor):
    dtype = QCore.dtype_name(tensor.get_dtype())
    return np.frombuffer(tensor.get_bytes().get_data(), dtype).reshape(tensor.get_dims())


def load(model):
    return model if isinstance(model, QCore.Model) else QCore.Model.load(str(model))


def run(model, *inputs, threads=1):
    session = QCore.Session.new(load(model), None, threads)
    return [to_array(output) for output in session.run([to_tensor(x) for x in inputs])]


def calibrate(model, *inputs, threads=2, needs=QCore.Needs.USUAL):
    calibrator = QCore.Calibrator.new(load(model), None, threads, needs)
    calibrator.push([to_tensor(x) for x in inputs], None)
    return calibrator.snapshot(None)


def quantize(model, *inputs, **options):
    """Calibrates on `inputs`, if there are any."""
    quantizer = QCore.Quantizer(**options)
    if inputs:
        model = calibrate(model, *inputs, needs=quantizer.get_needs())
    return quantizer.run(load(model))


def save(model, path, format=None):
    QCore.Exporter.find(format, str(path)).write(model, str(path), None)
    return path


def describe(model):
    return json.loads(load(model).describe())


def precisions(model):
    return {node["name"]: node["precision"] for node in describe(model)["nodes"]}


def steps(model):
    """The plan that the model runs as."""
    return json.loads(QCore.Session.new(load(model), None, 1).benchmark(1, True))["steps"]


def preprocess(model, location, **settings):
    """The model's input for each image of a folder or list."""
    description = QCore.Preprocess.new()
    for key, value in settings.items():
        description.set(key, value)
    preprocessor = QCore.Preprocessor.new(description.resolve(None, load(model).get_input(0))[0])
    dataset = QCore.Dataset.open(str(location), None)
    images = (QCore.Image.decode(dataset.read(i), True) for i in range(dataset.get_length()))
    return np.concatenate([to_array(preprocessor.run(image)) for image in images])
