"""Runs exports and imports in LiteRT, and compiles exports with Vela: docs/litert.md's tables.

    ./run python tests/peers/litert_check.py classifiers [--images 1000] [MODEL.onnx...]
    ./run python tests/peers/litert_check.py detector | others | imports | speed

It needs ../shared/data. A classifier that is not one of its own takes the preset imagenet.
"""

import argparse
import itertools
import json
import statistics
import tempfile
import time
from pathlib import Path

import library
import litert_files
import numpy as np
from litert_files import Session, channels_last
from real_models import PREPROCESSING, flips
from support import DATA, ort_session

QCore = library.QCore
CLASSIFIERS = "mobilenet_v2", "mobilenet_v1_025", "squeezenet_1_1"
OTHERS = {"fastestdet": "objects", "yunet_n_320": "faces", "ultraface_rfb_320": "faces"}
OTHERS["selfie_segmentation"] = "faces"
KERNELS = "xnnpack", "builtin"


def describe_preprocessing(model, settings):
    description = QCore.Preprocess.new()
    for key, value in settings.items():
        description.set(key, value)
    return description.resolve(model.get_preprocess(), model.get_input(0))[0]


def read_photos(dataset, description):
    preprocessor = QCore.Preprocessor.new(description)
    for index in range(dataset.get_length()):
        yield library.to_array(preprocessor.run(QCore.Image.decode(dataset.read(index), True)))


def open_photos(name, split=None):
    return QCore.Dataset.open_split(str(DATA / name), None, split)


class Export:
    """A float model, and its .tflite files with float and with int8 ends."""

    def __init__(self, source, settings, photos, folder):
        model = library.load(source)
        self.description = describe_preprocessing(model, settings)
        samples = np.concatenate(list(read_photos(photos, self.description)))
        model = model.with_preprocess(self.description)
        self.quantized = library.quantize(model, samples, platform="litert")
        self.reference = ort_session(source, threads=1)
        self.paths = {io: folder / f"{io}.tflite" for io in ("float", "int8")}
        for io, path in self.paths.items():
            litert_files.export(self.quantized, path, io)

    def run_float(self, x):
        return self.reference.run(None, {self.reference.get_inputs()[0].name: x})


def open_in_qcore(model):
    session = QCore.Session.new(library.load(model), None, 1)
    return lambda x: [library.to_array(y) for y in session.run([library.to_tensor(x)])]


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def check_classifiers(options, folder):
    print_row("Flips", "Unwritten", "In qcore", *KERNELS, "int8 ends", "Left to the CPU by Vela")
    for source in options.models or [DATA / f"models/{name}.onnx" for name in CLASSIFIERS]:
        settings = PREPROCESSING.get(source.stem, {"preset": "imagenet"})
        export = Export(source, settings, open_photos("images/calib"), folder)
        path, integer = export.paths["float"], export.paths["int8"]
        assert not litert_files.has_float_tensor(integer)
        assert not litert_files.count_operators(integer)["TRANSPOSE"]

        unwritten = open_in_qcore(export.quantized)
        runs = [open_in_qcore(path), *(Session(path, kernels).run for kernels in KERNELS)]
        runs.append(Session(integer).run)
        photos = read_photos(open_photos("images/eval.txt"), export.description)
        scores = [
            [export.run_float(x)[0], unwritten(x)[0], *(run(channels_last(x))[0] for run in runs)]
            for x in itertools.islice(photos, options.images)
        ]
        exact, *others = (np.concatenate(column) for column in zip(*scores, strict=True))
        left = litert_files.list_left_by_vela(integer, folder)
        print_row(source.stem, *(f"{flips(y, exact):.1f}" for y in others), left or "nothing")


def check_detector(options, folder):
    source, photos = DATA / "models/yolox_nano.onnx", open_photos("coco/data.yaml", "val")
    export = Export(source, {"preset": "yolox"}, open_photos("coco/data.yaml", "train"), folder)
    path, integer = export.paths["float"], Session(export.paths["int8"])
    (folder / "rest.tflite").write_bytes(
        litert_files.read_metadata(export.paths["int8"])["qcore.decoding"]
    )
    decoding = Session(folder / "rest.tflite")
    runs = {"In qcore": open_in_qcore(path)} | {name: Session(path, name).run for name in KERNELS}
    runs["int8 ends"] = lambda x: decoding.run(*integer.run(x))

    decoder = QCore.TensorDecoder.new(library.load(source), "yolox")
    evaluators = {name: QCore.Evaluator.new(decoder, None) for name in ("Float", *runs)}
    preprocessor = QCore.Preprocessor.new(export.description)
    for index in range(photos.get_length()):
        image = QCore.Image.decode(photos.read(index), True)
        size, x = (image.get_width(), image.get_height()), library.to_array(preprocessor.run(image))
        _, truth = photos.load_truth(index, QCore.Task.DETECT, *size)
        for name, evaluator in evaluators.items():
            [y] = runs[name](channels_last(x)) if name in runs else export.run_float(x)
            evaluator.add(
                [library.to_tensor(y)], None, QCore.ImageMapping.new(preprocessor, *size), truth
            )
    print_row("mAP", *evaluators, "Left to the CPU by Vela")
    left = litert_files.list_left_by_vela(export.paths["int8"], folder)
    print_row(
        "yolox_nano", *(f"{e.get_value('map'):.1f}" for e in evaluators.values()), left or "nothing"
    )


def cosine(a, b):
    return float(a.ravel() @ b.ravel() / np.linalg.norm(a) / np.linalg.norm(b))


def check_others(options, folder):
    print_row(
        "Least cosine",
        *(f"{name} with {other}" for name in KERNELS for other in ("qcore", "float")),
    )
    for name, photos in OTHERS.items():
        source = DATA / f"models/{name}.onnx"
        calibration = open_photos("coco/data.yaml", "train")
        export = Export(source, PREPROCESSING[name], calibration, folder)
        Session(export.paths["int8"])
        path, rows = export.paths["float"], []
        runs = [open_in_qcore(path), *(Session(path, kernels).run for kernels in KERNELS)]
        for x in read_photos(open_photos(f"images/{photos}"), export.description):
            ours, *theirs = (run(x if x.shape[3] == 3 else channels_last(x)) for run in runs)
            exact = [
                y if y.shape == same.shape else channels_last(y)
                for y, same in zip(export.run_float(x), ours, strict=True)
            ]
            rows.append([ours, exact, *theirs])
        ours, exact, *theirs = (
            [np.concatenate(parts) for parts in zip(*column, strict=True)]
            for column in zip(*rows, strict=True)
        )
        pairs = [(outputs, other) for outputs in theirs for other in (ours, exact)]
        print_row(name, *(f"{min(map(cosine, *pair)):.4f}" for pair in pairs))


def open_imports(count):
    for path in sorted((DATA / "tflite").glob("*.tflite")):
        model = library.load(path)
        settings = {"preset": "yolox"} if "yolox" in path.name else {}
        photos = read_photos(
            open_photos("coco/data.yaml", "val"), describe_preprocessing(model, settings)
        )
        yield path, list(itertools.islice(photos, count))


def distance(a, b):
    """The share of the classes that differ, or the mean difference over the largest value."""
    return np.mean(a != b) if a.dtype.kind == "i" else np.abs(a - b).mean() / np.abs(b).max()


def check_imports(options, folder):
    print_row("File", "qcore from xnnpack", "builtin from xnnpack", "The largest of qcore's")
    for path, samples in open_imports(min(options.images, 8)):
        runs = [open_in_qcore(path), *(Session(path, kernels).run for kernels in KERNELS)]
        ours, xnnpack, builtin = (np.concatenate([run(x)[0] for x in samples]) for run in runs)
        figures = distance(ours, xnnpack), distance(builtin, xnnpack)
        largest = np.abs(ours - xnnpack).max() / np.abs(xnnpack).max()
        print_row(path.stem, *(f"{figure:.1e}" for figure in (*figures, largest)))


def check_speed(options, folder):
    """On one thread, in turns. Neither side's time has the copying of arrays from Python."""
    print_row("File", "qcore, ms", "XNNPACK, ms", "Ratio")
    for path, [x] in open_imports(1):
        ours, theirs, times = QCore.Session.new(library.load(path), None, 1), Session(path), []
        theirs.run(x)
        for _ in range(7):
            own = json.loads(ours.benchmark(3, False))["min_ms"]
            stamps = [time.perf_counter()]
            for _ in range(3):
                theirs.interpreter.invoke()
                stamps.append(time.perf_counter())
            times.append((own, 1000 * np.diff(stamps).min()))
        own, other = map(statistics.median, zip(*times, strict=True))
        print_row(path.stem, f"{own:.1f}", f"{other:.1f}", f"{other / own:.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=["classifiers", "detector", "others", "imports", "speed"])
    parser.add_argument("models", nargs="*", type=Path)
    parser.add_argument("--images", type=int, default=1000)
    options = parser.parse_intermixed_args()
    with tempfile.TemporaryDirectory() as folder:
        globals()[f"check_{options.part}"](options, Path(folder))


if __name__ == "__main__":
    main()
