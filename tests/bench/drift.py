"""Calibrates on a stream that goes from dark to bright, and compares the stale model with the new.

    ./run python tests/bench/drift.py MODEL.onnx PHOTOS EVALUATION_PHOTOS

The stream is PHOTOS at an eighth of their brightness, and then as they are. The model takes the
inception preset.
"""

import sys
import tempfile
from pathlib import Path

from PIL import Image
from streams import read_messages
from support import call, qcore_json


def main(model, photos, evaluation, folder):
    bright = sorted(photos.resolve().iterdir())
    dark = [folder / f"{index}.bmp" for index in range(len(bright))]
    for source, target in zip(bright, dark, strict=True):
        Image.open(source).convert("RGB").point(lambda level: level // 8).save(target)
    (folder / "list.txt").write_text("".join(f"{path}\n" for path in dark + bright))

    for name, frames in (("Stale", len(dark)), ("Recalibrated", 2 * len(dark))):
        out = folder / f"{name}.onnx"
        pipeline = (
            f"qimagesrc location={folder}/list.txt num-buffers={frames} ! qimagedec"
            f" ! qpreprocess preset=inception ! qobserve interval=25 window={len(dark)} MODEL"
            f" ! qquantize ! qexport location={out}"
        )
        words = [f"model={model}" if word == "MODEL" else word for word in pipeline.split()]
        drifts = read_messages(call("gst-launch-1.0", "-m", *words).stdout, "qcore-drift")
        flips = qcore_json("eval", out, evaluation, "--reference", model)["flips"]
        print(f"{name}, after {frames} frames: {flips:.1f}% flips")
        for drift in drifts:
            print("  drift at frame {samples:.0f}: {share:.0%} of {tensor}".format(**drift))


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as temporary:
        main(*map(Path, sys.argv[1:]), Path(temporary))
