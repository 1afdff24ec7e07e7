"""Quantizes a small Fashion-MNIST classifier from JPEG files, and compares it with the original."""

import argparse
import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import fashion_mnist
from PIL import Image

FLOAT, INT8 = "fashion_mnist.onnx", "fashion_mnist.int8.onnx"
CALIBRATION_IMAGES = 500
PIPELINE = (
    "qimagesrc location=calibration ! qimagedec ! qpreprocess preset=default"
    f" ! qobserve model={FLOAT} ! qquantize ! qexport location={INT8}"
)


def write_images(part: str, count: int, folder: Path) -> None:
    """Writes JPEG files, and beside their folder, a list of them with their labels."""
    pixels, labels = fashion_mnist.read(part)
    side = fashion_mnist.SIDE
    folder.mkdir(exist_ok=True)
    with folder.with_suffix(".txt").open("w") as listing:
        for index, label in enumerate(labels[:count]):
            path = folder / f"{index:05}.jpg"
            grey = pixels[index * side * side : (index + 1) * side * side]
            Image.frombytes("L", (side, side), grey).save(path, quality=98)
            print(path, label, sep="\t", file=listing)


def run(*words: str) -> str:
    print(f"$ {shlex.join(words)}".replace("'!'", "!"), flush=True)
    result = subprocess.run(words, stdout=subprocess.PIPE, text=True)
    if result.returncode != 0:
        sys.exit(f"{words[0]} failed with exit status {result.returncode}")
    return result.stdout


def measure(*words: str) -> Any:
    return json.loads(run("qcore", *words, "--json"))


def print_table(accuracy: Any, speeds: list[Any]) -> None:
    print(f"\n{'':8}{'top-1':>8}{'size':>12}{'latency':>12}")
    rows = [("float", FLOAT, accuracy["reference_top1"]), ("int8", INT8, accuracy["top1"])]
    for (title, model, top1), speed in zip(rows, speeds, strict=True):
        kilobytes = Path(model).stat().st_size / 1000
        print(f"{title:8}{top1:7.2f}%{kilobytes:9.1f} kB{speed['median_ms']:9.3f} ms")
    print(
        f"\nThe two agree on {100 - accuracy['flips']:.2f}% of {accuracy['samples']:,} test images."
        f" Latency is for one thread on {speeds[1]['device']}.\nThe files are in {Path.cwd()}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workdir", type=Path, help="where the images and the models go")
    parser.add_argument("--images", type=int, default=10000, help="how many test images to use")
    options = parser.parse_args()
    if not fashion_mnist.FOLDER.exists():
        sys.exit("The demo needs the package dataset-fashion-mnist.")
    for program in ("qcore", "gst-launch-1.0"):
        if not shutil.which(program):
            sys.exit(f"{program} is not on PATH; start the demo with './run demo'.")

    model = Path(__file__).resolve().with_name(FLOAT).read_bytes()
    options.workdir.mkdir(parents=True, exist_ok=True)
    os.chdir(options.workdir)
    Path(FLOAT).write_bytes(model)
    print("Writing Fashion-MNIST images as JPEG files", flush=True)
    write_images("train", CALIBRATION_IMAGES, Path("calibration"))
    write_images("t10k", options.images, Path("test"))

    run("gst-launch-1.0", "-q", *PIPELINE.split())
    accuracy = measure("eval", INT8, "test.txt", "--reference", FLOAT, "--threads", "1")
    speeds = [measure("bench", name, "--threads", "1", "--runs", "1000") for name in (FLOAT, INT8)]
    print_table(accuracy, speeds)


if __name__ == "__main__":
    main()
