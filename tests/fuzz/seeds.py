"""seeds.py FOLDER: fills FOLDER/workspace, and FOLDER/seeds with the small files of our tests."""

import contextlib
import hashlib
import io
import json
import sys
import tempfile
from pathlib import Path

import library
import numpy as np
import onnx
from fuzz import workspace
from graph import test_node_cases
from PIL import Image
from support import ROOT, call, qcore

LARGEST = {"paddle": 40000, "pir": 40000, "nb": 60000, "tflite": 20000, "qcal": 1000000}
TESTS = [
    "tests/analyze/test_dumps.py",
    "tests/formats/test_key_files.py",
    "tests/formats/test_formats.py::test_a_param_file_as_people_save_it",
    "tests/graph/test_files.py",
    "tests/graph/test_operators.py",
    "tests/graph/test_passes.py",
    "tests/graph/test_quantized.py",
    "tests/graph/test_structure.py",
    "tests/graph/test_vision_operators.py",
    "tests/image/test_dataset.py",
    "tests/image/test_npy.py",
    "tests/paddle/test_import.py::test_every_operator",
    "tests/paddle/test_import.py::test_markings",
    "tests/paddle/test_lite.py::test_integers_pass_between_layers",
    "tests/paddle/test_lite.py::test_weights_only_for_x86",
    "tests/paddle/test_pir.py::test_operators",
    "tests/paddle/test_pir.py::test_preprocessing_and_labels",
    "tests/runtime/test_plans.py",
    "tests/tflite",
]
BY_SUFFIX = {
    ".onnx": "onnx",
    ".nb": "nb",
    ".tflite": "tflite",
    ".npy": "npy",
    ".txt": "list",
    ".ini": "platform",
    ".param": "ncnn",
}


def from_tests(folder):
    options = [f"--basetemp={folder}", "-k", "not damaged"]
    call(sys.executable, "-m", "pytest", *options, *TESTS, cwd=ROOT, timeout=3600)
    for path in filter(Path.is_file, folder.rglob("*")):
        weights = path.with_name("weights.bin")
        if path.suffix == ".onnx" and weights.is_file():
            yield "onnx", path.read_bytes(), weights.read_bytes()
        elif path.suffix == ".pdmodel":
            yield "paddle", path.read_bytes(), path.with_suffix(".pdiparams").read_bytes()
        elif path.name == "inference.json":
            files = [path.with_suffix(suffix) for suffix in (".json", ".pdiparams", ".yml")]
            yield "pir", *(file.read_bytes() for file in files if file.exists())
        elif path.suffix in BY_SUFFIX:
            yield BY_SUFFIX[path.suffix], path.read_bytes()
        elif path.parent.name == "float" and (path.parents[1] / "quant" / path.name).is_file():
            scales = (path.parents[1] / "scales.json").read_bytes()
            name = json.dumps(path.name.rpartition("_")[0]).encode()
            codes = (path.parents[1] / "quant" / path.name).read_bytes()
            yield "dumps", scales.replace(name, b'"a"'), path.read_bytes(), codes


def from_node_cases():
    for case in test_node_cases.FOLDER.iterdir():
        model, tensors = onnx.load(case / "model.onnx"), None
        if all(port.type.HasField("tensor_type") for port in model.graph.input):
            tensors = test_node_cases.load_tensors(case, "input")
        if tensors:
            model.opset_import[0].version = max(model.opset_import[0].version, 7)
            test_node_cases.freeze(model, tensors, 1)
            yield "onnx", model.SerializeToString()


def from_workspace(folder):
    """Those that must fit its network."""
    for count in range(1, 7):
        # Zeros keep the histograms, and so the file, short.
        np.save(folder / "few.npy", np.full((count + 5, 1, 1, 1), count % 2, np.float32))
        options = ["--keep-samples", 8, "-o", "few.qcal"]
        qcore("calibrate", "net.onnx", "few.npy", *options, cwd=folder)
        yield "qcal", (folder / "few.qcal").read_bytes()
    for path in (ROOT / "libqcore" / "quantize" / "platforms").glob("*.ini"):
        yield "platform", path.read_bytes()
    layers = [
        "7767517\n3 4\nConvolution first 1 1 x b 0=2 6=18",
        "ConvolutionDepthWise dw 1 1 b c 0=2 6=18 7=2\nInnerProduct fc 1 1 c y 0=3 2=6\n",
    ]
    yield "ncnn", "\n".join(layers).encode()


def annotations():
    """Labels for the workspace's images/input.jpg."""
    yield (
        "yaml",
        b"path: .\nval: [images]\nnc: 2\nnames:\n  0: cat\n  1: 'dog'\nkpt_shape: [1, 3]\n",
    )
    yield "yaml", b"val: &a images\ntrain: *a\nnames: [cat]\nmasks_dir: masks\n"
    yield "labels", b"1 0.5 0.5 0.5 0.4\r\n0 0.25 0.3 0.75 0.5 0.5 0.7\n"
    box = {"image_id": 7, "category_id": "a", "bbox": [1, 2, 3, 4.5], "iscrowd": True}
    image = {"id": 7, "file_name": "input.jpg", "width": 16, "height": 16}
    coco = {
        "images": [image],
        "annotations": [box],
        "categories": [{"id": "a", "name": "caf\u00e9"}],
    }
    yield "coco", json.dumps(coco).encode()
    for mode in "1", "L", "P", "LA", "RGB", "I;16":
        file = io.BytesIO()
        Image.new(mode, (8, 8)).save(file, "PNG")
        yield "mask", file.getvalue()


def as_paddle(contents, folder):
    """Small Paddle models, from the ONNX ones that can be exported."""
    for content in contents:
        (folder / "net.onnx").write_bytes(content)
        with contextlib.suppress(library.Error):
            model = library.load(folder / "net.onnx")
            graph = library.save(model, folder / "net.pdmodel")
            yield "paddle", graph.read_bytes(), graph.with_suffix(".pdiparams").read_bytes()
            yield "nb", library.save(model, folder / "net.nb").read_bytes()


def main(folder):
    (folder / "workspace").mkdir(parents=True, exist_ok=True)
    seeds = [*from_workspace(workspace.fill(folder / "workspace")), *from_node_cases()]
    seeds += annotations()
    with tempfile.TemporaryDirectory() as scratch:
        seeds += from_tests(Path(scratch))
        seeds += as_paddle([seed[1] for seed in seeds if seed[0] == "onnx"], Path(scratch))
    for target, *files in seeds:
        content = workspace.FILE_SEPARATOR.join(files)
        if len(content) <= LARGEST.get(target, 8000):
            path = folder / "seeds" / target / hashlib.sha1(content).hexdigest()
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
