"""Decoders, datasets and the evaluator through the bindings, in terms of arrays."""

import json

import numpy as np
import onnx
from onnx import helper
from support import bindings, save_model

core = bindings()
from gi.repository import GLib  # noqa: E402

Error = GLib.Error


def tensor(array):
    array = np.ascontiguousarray(array, np.float32 if array.dtype.kind == "f" else None)
    dtype = getattr(core.DType, array.dtype.name.upper())
    return core.Tensor.new(dtype, array.shape, GLib.Bytes(array.tobytes()))


def array(tensor):
    values = np.frombuffer(tensor.get_bytes().get_data(), core.dtype_name(tensor.get_dtype()))
    return values.reshape(tensor.get_dims())


def constant_model(path, *outputs, names=None, last="Identity", side=64, **metadata):
    """A network that gives these outputs, through the operator `last`, whatever its input."""
    names = names or [f"y{i}" for i in range(len(outputs))]
    nodes = [
        helper.make_node("ReduceMax", ["x"], ["peak"], keepdims=0),
        helper.make_node("Sub", ["peak", "peak"], ["zero"]),
    ]
    for name in names:
        nodes.append(helper.make_node("Add", ["zero", f"{name}.values"], [f"{name}.sum"]))
        nodes.append(helper.make_node(last, [f"{name}.sum"], [name]))
    constants = {f"{n}.values": np.float32(y) for n, y in zip(names, outputs, strict=True)}
    model = onnx.load(save_model(path, nodes, {"x": [1, 3, side, side]}, names, constants))
    helper.set_model_props(model, metadata)
    onnx.save(model, path)
    return core.Model.load(str(path))


def preprocessor(model, settings):
    description, _ = core.Preprocess.parse(settings).resolve(None, model.get_input(0))
    return core.Preprocessor.new(description)


def run(model):
    """The outputs for an input of zeros."""
    return core.Session.new(model, None, 1).run([tensor(np.zeros(model.get_input(0).get_dims()))])


def decode(model, name=None, size=(64, 64), resize="stretch", threshold=0.25, limit=100):
    mapping = core.ImageMapping.new(preprocessor(model, f"resize={resize}"), *size)
    return core.TensorDecoder.new(model, name).run(run(model), mapping, threshold, 0.5, limit)


def listed(results):
    return json.loads(results.to_json())


def measures(evaluator):
    return {name: evaluator.get_value(name) for name in evaluator.list_measures()}


def random_scenes(count, seed=0):
    """For each 640x640 image: true rows of x, y, w, h, class and crowd; and end2end's rows.

    Whole pixels and two-digit scores give the ties that int8 models have. NumPy keeps the stream
    of RandomState the same for ever."""
    random = np.random.RandomState(seed)
    for _ in range(count):
        n = random.randint(0, 12)
        corners, sizes = random.randint(40, 400, (n, 2)), random.randint(20, 200, (n, 2))
        truth = np.c_[corners, sizes, random.randint(0, 3, n), random.rand(n) < 0.15]
        near = np.repeat(truth, 40, 0)[: random.choice([3, 400], p=[0.2, 0.8])]
        near = near[random.rand(len(near)) < random.choice([0.05, 1], p=[0.8, 0.2])]
        jitter = random.randint(-9, 10, (len(near), 4))
        boxes = np.c_[near[:, :2], near[:, :2] + near[:, 2:4]] + jitter
        scores = np.round(1 - np.abs(jitter).mean(1) / 10 * random.rand(len(near)), 2)
        classes = np.where(random.rand(len(near)) < 0.1, 3, near[:, 4])
        rows = np.zeros((400, 6), np.float32)
        rows[: len(near)] = np.c_[boxes, scores, classes]
        yield truth, rows


def as_coco(scenes):
    """The categories' ids are neither consecutive nor in order."""
    ids = [2, 10, 11, 90]
    annotations = [
        {"image_id": image, "category_id": ids[row[4]], "bbox": row[:4], "iscrowd": row[5]}
        for image, (truth, _) in enumerate(scenes, 1)
        for row in truth.tolist()
    ]
    for number, annotation in enumerate(annotations, 1):
        annotation |= {"id": number, "area": 1, "segmentation": [[1.5, 2, 3, 4, 5, 6]]}
    return {
        "info": {"note": 'with "quotes" and ] \U0001f600'},
        "images": [
            {"id": i, "file_name": "scene.jpg", "width": 640, "height": 640}
            for i in range(len(scenes), 0, -1)
        ],
        "annotations": annotations,
        "categories": [{"id": number, "name": f"c{number}"} for number in reversed(ids)],
    }


def evaluate_scenes(scenes, folder):
    (folder / "scene.jpg").touch()
    (folder / "truth.json").write_text(json.dumps(as_coco(scenes)))
    dataset = core.Dataset.open(str(folder / "truth.json"), None)
    model = constant_model(folder / "net.onnx", np.zeros((1, 400, 6)))
    evaluator = core.Evaluator.new(core.TensorDecoder.new(model, "end2end"), None)
    mapping = core.ImageMapping.new_identity(640, 640)
    for index, (_, rows) in enumerate(scenes):
        _, truth = dataset.load_truth(index, core.Task.DETECT, 640, 640)
        evaluator.add([tensor(rows[None])], None, mapping, truth)
    return evaluator
