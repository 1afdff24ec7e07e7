"""Milliseconds per photo, ours and Pillow's: pytest -s tests/image/benchmark.py"""

import io
import time

import numpy as np
import pytest
from PIL import Image
from support import data


def best_of_seven(function, items):
    timings = []
    for _ in range(7):
        start = time.thread_time()
        for item in items:
            function(item)
        timings.append(time.thread_time() - start)
    return 1000 * min(timings) / len(items)


@pytest.mark.parametrize("filter", ["bilinear", "lanczos"])
def test_speed(qc, filter):
    files = [path.read_bytes() for path in sorted(data("images/calib").iterdir())]
    preprocessor = qc.core.Preprocessor.new(qc.resolve(f"filter={filter}", [1, 3, 224, 224])[0])

    def our_decode(file):
        return qc.core.Image.decode(file, True)

    def their_decode(file):
        image = Image.open(io.BytesIO(file))
        image.load()
        return image if image.mode == "RGB" else image.convert("RGB")

    def their_sample(image):
        pixels = np.asarray(image.resize((224, 224), Image.Resampling[filter.upper()]))
        return (pixels.transpose(2, 0, 1).astype(np.float32, order="C") - 128) / 128

    for name, decode, sample, sources in [
        ("qcore", our_decode, preprocessor.run, [qc.glib.Bytes(file) for file in files]),
        ("Pillow", their_decode, their_sample, files),
    ]:
        images = [decode(source) for source in sources]
        print(
            f"\n{name:7}decode {best_of_seven(decode, sources):.2f} ms,",
            f"{filter} and normalise {best_of_seven(sample, images):.2f} ms",
        )
    ours = preprocessor.run(our_decode(qc.glib.Bytes(files[0]))).get_bytes().get_data()
    assert ours == their_sample(their_decode(files[0])).tobytes()
