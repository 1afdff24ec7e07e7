"""Samples, against Pillow and NumPy."""

import numpy as np
import pytest
from PIL import Image
from support import data

OLD_PILLOW = int(Image.__version__.split(".")[0]) < 13
FILTERS = ["nearest", "bilinear", "bicubic", "lanczos"]
SIDES = [1, 2, 5, 16, 31, 32, 33, 64, 97, 224, 299, 500]


def noise(width, height, channels=3):
    return np.random.default_rng(width * height).integers(
        0, 256, (height, width, channels), np.uint8
    )


def resize(pixels, size, filter):
    image, filter = Image.fromarray(pixels), Image.Resampling[filter.upper()]
    if OLD_PILLOW:  # which orders its two passes differently, so they are spelt out
        tall = image.height - size[1] > 2 * max(image.width - size[0], 0)
        image = image.resize((image.width, size[1]) if tall else (size[0], image.height), filter)
    return np.asarray(image.resize(size, filter))


def bytes_for(qc, width, height, settings="", channels=3):
    """A function from pixels to the resized pixels."""
    run = qc.preprocessor(settings + " layout=nhwc", [1, height, width, channels], "uint8")
    return lambda *image: run(*image)[0]


def centre_crop(pixels, short_side, size, filter):
    """torchvision's Resize(short_side) and CenterCrop(size)."""
    height, width = pixels.shape[:2]
    width, height = (int(short_side * side / min(width, height)) for side in (width, height))
    top, left = round((height - size) / 2), round((width - size) / 2)
    return resize(pixels, (width, height), filter)[top : top + size, left : left + size]


@pytest.mark.parametrize("filter", FILTERS)
def test_stretching_equals_pillow(qc, filter):
    random = np.random.default_rng(0)
    for width, height in random.choice(SIDES, (20, 2)).tolist():
        run = bytes_for(qc, width, height, f"filter={filter}")
        for source in random.choice(SIDES, (6, 2)).tolist():
            pixels = noise(*source)
            assert np.array_equal(run(pixels), resize(pixels, (width, height), filter)), source


@pytest.mark.parametrize("filter", FILTERS)
def test_cropping_equals_torchvision(qc, filter):
    run = bytes_for(qc, 56, 56, f"crop-from=64 filter={filter}")
    for size in [(side, 75) for side in range(70, 120)] + [(30, 1000), (1, 1), (64, 67), (9, 20)]:
        pixels = noise(*size)
        assert np.array_equal(run(pixels), centre_crop(pixels, 64, 56, filter)), size


def test_an_oblong_crop_is_covered(qc):
    pixels = noise(60, 90)
    run = bytes_for(qc, 80, 40, "resize=crop filter=bilinear")
    assert np.array_equal(run(pixels), resize(pixels, (80, 120), "bilinear")[40:80])


@pytest.mark.parametrize(
    ("source", "scaled", "corner"),
    [((200, 102), (64, 33), (0, 7)), ((10, 30), (16, 48), (24, 0)), ((900, 1), (64, 1), (0, 23))],
)
@pytest.mark.parametrize(("setting", "grey"), [("", 114), ("pad=0", 0)])
def test_letterbox(qc, source, scaled, corner, setting, grey):
    pixels = noise(*source)
    expected = Image.new("RGB", (64, 48), (grey,) * 3)
    expected.paste(Image.fromarray(resize(pixels, scaled, "lanczos")), corner)
    sample = qc.preprocessor(f"resize=letterbox {setting}", [1, 3, 48, 64])(pixels)
    assert np.array_equal(sample[0].transpose(1, 2, 0) * 128 + 128, expected)


@pytest.mark.parametrize("source", [(500, 375), (20, 9), (128, 96), (1, 1)])
def test_linear_cv_samples_four_neighbours(qc, source):
    expected = pixels = noise(*source)
    for axis, size in [(0, 48), (1, 64)]:
        known = np.arange(pixels.shape[axis])
        centres = (np.arange(size) + 0.5) * len(known) / size - 0.5
        expected = np.apply_along_axis(
            lambda line, c=centres, k=known: np.interp(c, k, line), axis, expected
        )
    assert np.abs(bytes_for(qc, 64, 48, "filter=linear-cv")(pixels) - expected).max() <= 1


@pytest.mark.parametrize(
    "format", ["RGB", "BGR", "RGBx", "BGRx", "xRGB", "xBGR", "RGBA", "BGRA", "ARGB", "ABGR"]
)
def test_pixel_formats_with_padded_rows(qc, format):
    source = noise(299, 40, 4)
    packed, rgb = source[..., ["RGBA".find(letter) for letter in format]], source[..., :3]
    grey = np.asarray(Image.fromarray(rgb).convert("L"))
    assert np.array_equal(
        bytes_for(qc, 50, 33)(packed, format, 3), resize(rgb, (50, 33), "lanczos")
    )
    actual = bytes_for(qc, 50, 33, channels=1)(packed, format, 3)
    assert np.array_equal(actual[..., 0], resize(grey, (50, 33), "lanczos"))


@pytest.mark.parametrize("channels", [1, 3])
def test_grey_frames(qc, channels):
    grey = noise(45, 70)[..., 0]
    expected = np.dstack([resize(grey, (28, 28), "lanczos")] * channels)
    assert np.array_equal(bytes_for(qc, 28, 28, channels=channels)(grey, "GRAY8", 3), expected)


def test_presets_on_photos(qc):
    mean, std = np.float32([123.675, 116.28, 103.53]), np.float32([58.395, 57.12, 57.375])
    presets = {
        "default": lambda x: (resize(x, (224, 224), "lanczos") - np.float32(128)) / 128,
        "imagenet": lambda x: (centre_crop(x, 256, 224, "bilinear") - mean) / std,
        "inception": lambda x: (centre_crop(x, 256, 224, "bilinear") - np.float32(127.5)) / 127.5,
        "unit": lambda x: resize(x, (224, 224), "bilinear") / np.float32(255),
    }
    photos = [qc.decode(path.read_bytes()) for path in sorted(data("images/calib").iterdir())[:15]]
    for name, reference in presets.items():
        run = qc.preprocessor(f"preset={name}", [-1, 3, 224, 224])
        for pixels in photos:
            assert np.array_equal(run(pixels)[0], reference(pixels).transpose(2, 0, 1))


def test_a_stored_description_gives_the_same_sample(qc):
    red = np.full((2, 4, 3), (255, 0, 0), np.uint8)
    settings = "bgr=true mean=10,20,55 std=1,2,4"
    stored = qc.resolve(settings, [1, 3, 8, 8])[0].to_string()
    sample = qc.preprocessor("", [1, 3, 8, 8], stored=stored)(red)
    assert np.array_equal(sample, qc.preprocessor(settings, [1, 3, 8, 8])(red))
    assert sample.reshape(3, -1).tolist() == [[-10] * 64, [-10] * 64, [50] * 64]


@pytest.mark.parametrize(
    ("dtype", "expected"),
    [
        ("float32", [-1, -0.0078125, 0, 0.9921875]),
        ("uint8", [0, 127, 128, 255]),
        ("int8", [-128, -1, 0, 127]),
    ],
)
def test_element_types(qc, dtype, expected):
    run = qc.preprocessor("", [1, 1, 2, 2], dtype)
    assert run(np.uint8([[0, 127], [128, 255]]), "GRAY8").ravel().tolist() == expected


@pytest.mark.parametrize("shape", [[1, 3, 6, 9], [1, 6, 9, 3], [3, 6, 9], [6, 9, 3], [1, 6, 9]])
def test_a_sample_has_the_shape_of_the_input(qc, shape):
    assert list(qc.preprocessor("", shape)(noise(20, 20)).shape) == shape


def test_without_resizing(qc):
    run = qc.preprocessor("resize=none", [-1, -1, -1, 3], "uint8")
    for pixels in (noise(40, 33), noise(7, 100)):
        assert np.array_equal(run(pixels)[0], pixels)
    with pytest.raises(qc.Error, match="7 wide and 100 high, not 9 and 8"):
        qc.preprocessor("resize=none", [1, 3, 8, 9])(noise(7, 100))


def test_pixels_must_fit_their_memory(qc):
    for stride, size in [(12, 35), (11, 100), (2**63, 100)]:
        with pytest.raises(qc.Error, match="do not hold 4 by 3 RGB pixels"):
            qc.core.Image.new("RGB", 4, 3, stride, qc.glib.Bytes(bytes(size)))


@pytest.mark.parametrize("resize", ["letterbox", "crop crop-from=48"])
def test_wide_pixels_keep_the_proportions_that_are_shown(qc, resize):
    stored = np.random.default_rng(0).integers(0, 256, (24, 24, 3), np.uint8)
    description, _ = qc.resolve(f"resize={resize} filter=nearest", [1, 3, 48, 48])
    wide, square = (qc.core.Preprocessor.new(description) for _ in range(2))
    wide.set_pixel_aspect_ratio(2, 1)

    shown = square.run(qc.wrap(stored.repeat(2, axis=1)))
    assert wide.run(qc.wrap(stored)).get_bytes().equal(shown.get_bytes())
