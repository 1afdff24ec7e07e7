"""Decoded pixels, against Pillow's."""

import io
import struct
import sys
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps
from support import ROOT, call, data


def picture(mode="RGB", size=(37, 22)):
    noise = np.random.default_rng(1).integers(0, 256, (size[1], size[0], 4), np.uint8)
    image = Image.fromarray(noise)
    return image.convert(mode) if "A" in mode else image.convert("RGB").convert(mode)


def encode(image, format, **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def pillow(encoded):
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(encoded)))
    if image.mode.startswith("I"):  # convert() would clip 16-bit grey
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    image.info.pop("transparency", None)
    return np.asarray(image.convert("RGB"))


def file_bits(qc, encoded):
    return qc.core.Image.decode(qc.glib.Bytes(encoded), True).get_file_bits()


def difference(qc, encoded):
    actual, expected = qc.decode(encoded), pillow(encoded)
    assert actual.shape == expected.shape
    return np.abs(actual.astype(int) - expected).max()


@pytest.mark.parametrize(
    "folder", ["imagefiles/exif", "imagefiles/jpeg", "imagefiles/pngsuite", "images/objects"]
)
def test_real_files(qc, folder):
    paths = [path for path in data(folder).iterdir() if path.name != "README"]
    differences = {path.name: difference(qc, path.read_bytes()) for path in paths}
    assert differences
    assert {name: levels for name, levels in differences.items() if levels > 1} == {}


@pytest.mark.parametrize(
    ("format", "mode", "options"),
    [
        *[("JPEG", mode, {}) for mode in ("RGB", "L", "CMYK")],
        ("JPEG", "RGB", {"progressive": True, "subsampling": 0}),
        *[("PNG", mode, {}) for mode in ("RGB", "RGBA", "L", "LA", "P", "1")],
        *[("BMP", mode, {}) for mode in ("RGB", "RGBA", "L", "P", "1")],
        *[("TIFF", mode, {}) for mode in ("RGB", "RGBA", "L", "LA", "P", "1", "CMYK")],
        *[("TIFF", "RGB", {"compression": name}) for name in ("tiff_lzw", "packbits", "jpeg")],
        *[("WEBP", mode, {"lossless": kind}) for mode in ("RGB", "RGBA") for kind in (False, True)],
    ],
)
def test_formats_and_modes(qc, format, mode, options):
    assert difference(qc, encode(picture(mode), format, **options)) <= 1


def test_a_premultiplied_tiff(qc):
    straight, premultiplied = (struct.pack("<HHIH", 338, 3, 1, kind) for kind in (2, 1))
    stored = Image.frombytes("RGBA", picture().size, picture("RGBA").convert("RGBa").tobytes())
    encoded = encode(stored, "TIFF")
    assert straight in encoded
    assert difference(qc, encoded.replace(straight, premultiplied)) == 0


@pytest.mark.parametrize("format", ["PNG", "TIFF"])
def test_16_bit_samples_keep_their_high_byte(qc, format):
    samples = np.random.default_rng(0).integers(0, 65536, (9, 14), np.uint16)
    encoded = encode(Image.fromarray(samples), format)
    assert np.array_equal(qc.decode(encoded), np.dstack([samples >> 8] * 3))
    assert file_bits(qc, encoded) == 16
    assert file_bits(qc, encode(picture(), format)) == 8


def test_the_bits_of_other_tiffs(qc):
    samples = np.full((9, 14), 30000, ">u2")
    big_endian = Image.frombytes("I;16B", (14, 9), samples.tobytes())
    assert file_bits(qc, encode(big_endian, "TIFF")) == 16
    assert (
        file_bits(qc, encode(big_endian.convert("I").convert("I;16"), "TIFF", big_tiff=True)) == 16
    )


@pytest.mark.parametrize("progressive", [False, True])
def test_a_cut_jpeg_with_an_end_marker_is_truncated(qc, progressive):
    encoded = encode(picture(size=(200, 200)), "JPEG", progressive=progressive)
    with pytest.raises(qc.Error, match="truncated"):
        qc.decode(encoded[: len(encoded) // 4] + b"\xff\xd9")


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
def test_running_out_of_memory_has_its_own_error(qc, format, tmp_path):
    Image.new("L", (8000, 6000)).save(tmp_path / "large", format)
    script = """
import resource, sys
from support import bindings
core = bindings()
from gi.repository import GLib
encoded = GLib.Bytes(open(sys.argv[1], "rb").read())
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (64 << 20), resource.RLIM_INFINITY))
try:
    core.Image.decode(encoded, True)
except GLib.Error as error:
    print(error.matches(GLib.file_error_quark(), GLib.FileError.NOMEM))
"""
    result = call(sys.executable, "-c", script, tmp_path / "large", cwd=ROOT / "tests")
    assert result.stdout == "True\n"


@pytest.mark.parametrize("format", ["PNG", "WEBP", "TIFF"])
def test_an_animation_or_stack_gives_its_first_picture(qc, format):
    frames = {"save_all": True, "append_images": [picture().rotate(180)], "lossless": True}
    assert np.array_equal(qc.decode(encode(picture(), format, **frames)), picture())


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", range(10))
def test_orientation(qc, format, orientation):
    exif = Image.Exif()
    exif[0x112] = orientation
    image = picture(size=(70, 131))
    encoded = encode(image, format, exif=exif)
    assert difference(qc, encoded) == 0
    if format != "TIFF":
        assert np.array_equal(qc.decode(encoded, autorotate=False), pillow(encode(image, format)))


@pytest.mark.parametrize(
    ("format", "options"),
    [
        ("JPEG", {}),
        ("JPEG", {"progressive": True}),
        ("PNG", {}),
        ("BMP", {}),
        ("TIFF", {}),
        ("WEBP", {}),
    ],
)
def test_a_truncated_file_is_an_error_and_prints_nothing(qc, capfd, format, options):
    encoded = encode(picture(), format, **options)
    for size in [*range(0, 120), *range(120, len(encoded) - 10, 53)]:
        with pytest.raises(qc.Error, match=f"(?i){format}|empty"):
            qc.decode(encoded[:size])
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("format", ["JPEG", "PNG", "BMP", "TIFF", "WEBP"])
def test_a_damaged_file_gives_pixels_or_an_error(qc, capfd, format):
    random = np.random.default_rng(2)
    refused = 0
    for _ in range(200):
        encoded = np.frombuffer(encode(picture(), format), np.uint8).copy()
        encoded[random.integers(0, 200, 2)] = random.integers(0, 256, 2)
        try:
            assert qc.decode(encoded.tobytes()).size > 0
        except qc.Error:
            refused += 1
    assert refused > 0
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    "encoded", [b"BMW photos, 2019 to 2024", b"<svg/>", encode(picture(), "GIF")]
)
def test_other_types_are_refused(qc, encoded):
    with pytest.raises(qc.Error, match="not a JPEG, PNG, BMP, TIFF or WebP"):
        qc.decode(encoded)


def test_the_pixel_limit(qc):
    jpeg = encode(picture(), "JPEG").replace(
        struct.pack(">HH", 22, 37), struct.pack(">HH", 20000, 30000)
    )
    png = bytearray(encode(picture(), "PNG"))
    png[16:24] = struct.pack(">II", 30000, 20000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    tiff = encode(picture(), "TIFF")
    for tag, size, claimed in (256, 37, 30000), (257, 22, 20000):
        tiff = tiff.replace(*(struct.pack("<HHII", tag, 4, 1, n) for n in (size, claimed)))
    webp = bytearray(encode(picture("RGBA"), "WEBP"))
    webp[24:30] = (29999).to_bytes(3, "little") + (19999).to_bytes(3, "little")
    for encoded in (jpeg, bytes(png), tiff, bytes(webp)):
        with pytest.raises(qc.Error, match="30000 by 20000 pixels"):
            qc.decode(encoded)
