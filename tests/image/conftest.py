"""The image library, through its bindings, in terms of arrays."""

import importlib

import numpy as np
import pytest
from support import bindings


class Library:
    def __init__(self):
        self.core = bindings()
        self.glib = importlib.import_module("gi.repository.GLib")
        self.Error = self.glib.Error

    def decode(self, encoded, autorotate=True):
        image = self.core.Image.decode(self.glib.Bytes(encoded), autorotate)
        rows = np.frombuffer(image.get_pixels().get_data(), np.uint8)
        rows = rows.reshape(image.get_height(), image.get_stride())
        return rows[:, : 3 * image.get_width()].reshape(image.get_height(), -1, 3)

    def resolve(self, settings="", shape=None, dtype="float32", layout=None, stored=None):
        """The complete description, and whether the default preset went into it."""
        parse = self.core.Preprocess.parse
        dtype = getattr(self.core.DType, dtype.upper())
        port = shape and self.core.TensorInfo.new("x", dtype, shape, layout)
        return parse(settings).resolve(stored and parse(stored), port)

    def wrap(self, pixels, format="RGB", padding=0):
        """An image whose last row, as in a cropped video frame, has no padding after it."""
        height, width = pixels.shape[:2]
        rows = np.pad(pixels.reshape(height, -1), [(0, 0), (0, padding)], constant_values=77)
        memory = self.glib.Bytes(rows.tobytes()[: rows.size - padding])
        return self.core.Image.new(format, width, height, rows.shape[1], memory)

    def preprocessor(self, *arguments, **options):
        """A function from pixels to a sample. The arguments are those of resolve()."""
        description, _ = self.resolve(*arguments, **options)
        preprocessor = self.core.Preprocessor.new(description)

        def run(pixels, format="RGB", padding=0):
            sample = preprocessor.run(self.wrap(pixels, format, padding))
            values = np.frombuffer(sample.get_bytes().get_data(), description.get("dtype"))
            return values.reshape(sample.get_dims())

        return run


@pytest.fixture(scope="session")
def qc():
    return Library()
