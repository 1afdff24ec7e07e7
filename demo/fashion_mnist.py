"""Reads Fashion-MNIST as Debian's dataset-fashion-mnist installs it."""

import gzip
from pathlib import Path

FOLDER = Path("/usr/share/datasets/fashion-mnist")
SIDE = 28


def read(part: str) -> tuple[bytes, bytes]:
    """The grey pixels and the labels of "train" or "t10k", without their IDX headers."""
    pixels = gzip.decompress((FOLDER / f"{part}-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress((FOLDER / f"{part}-labels-idx1-ubyte.gz").read_bytes())
    return pixels[16:], labels[8:]
