"""Which preprocessing results from the caller's settings, a preset and a model."""

import re

import pytest

IMAGE = [-1, 3, 224, 224]
FREE = [1, 3, -1, -1]
IMAGENET = (
    "width=224 height=224 channels=3 resize=crop crop-from=256 filter=bilinear bgr=false "
    "mean=123.675,116.28,103.53 std=58.395,57.12,57.375 layout=nchw dtype=float32"
)


def resolved(qc, *arguments, **options):
    return set(qc.resolve(*arguments, **options)[0].to_string().split())


def test_equal_effects_give_equal_text(qc):
    spelt = "std=[58.3950,57.12,57.375] mean=123.675,116.28,1.0353e2 crop-from=256 filter=Bilinear"
    for settings, stored in [
        ("preset=imagenet", None),
        (spelt + " layout=CHW", None),
        ("", IMAGENET),
        ("", "preset=imagenet"),
        (IMAGENET, "preset=unit pad=3"),
    ]:
        description, used_default = qc.resolve(settings, IMAGE, stored=stored)
        assert (description.to_string(), used_default) == (IMAGENET, False)
    assert qc.resolve("mean=128,128,128.0", IMAGE)[0].equal(qc.resolve("", IMAGE)[0])
    assert not qc.resolve("mean=128.00002", IMAGE)[0].equal(qc.resolve("", IMAGE)[0])


def test_a_setting_beats_the_preset_which_beats_the_model(qc):
    words = resolved(qc, "preset=unit mean=3", IMAGE, stored="mean=1 std=2 bgr=true resize=crop")
    assert {"mean=3", "std=255", "resize=stretch", "bgr=true"} <= words


def test_the_default_is_reported(qc):
    description, used_default = qc.resolve("", IMAGE)
    assert used_default
    assert "resize=stretch filter=lanczos bgr=false mean=128 std=128" in description.to_string()
    assert not qc.resolve("preset=default", IMAGE)[1]


@pytest.mark.parametrize(
    ("settings", "shape", "options", "expected"),
    [
        ("preset=inception", [1, 3, 299, 299], {}, "crop-from=342"),
        ("", [1, 3, 448, 448], {"stored": IMAGENET}, "width=448 crop-from=512"),
        ("resize=crop", IMAGE, {}, "crop-from=224"),
        ("", FREE, {"stored": IMAGENET}, "width=224 height=224"),
        ("width=192 height=48", FREE, {}, "width=192 height=48"),
        ("preset=imagenet bgr=true", IMAGE, {}, "mean=103.53,116.28,123.675"),
        ("bgr=true mean=1,2,3", IMAGE, {}, "mean=1,2,3"),
        ("preset=imagenet", [1, 1, 28, 28], {}, "channels=1 std=57.63"),
        ("", [1, 8, 8, 3], {}, "layout=nhwc"),
        ("", [-1, -1, 8, 8], {}, "layout=nchw channels=3"),
        ("", [-1, 28, 28], {}, "layout=nhw channels=1"),
        ("", [1, 3, 3, 3], {"layout": "NHWC"}, "layout=nhwc"),
        ("layout=hwc", [1, 3, 3, 3], {"layout": "NCHW"}, "layout=nhwc"),
        ("width=4 height=5 layout=hwc", None, {}, "layout=nhwc channels=3 dtype=float32"),
    ],
)
def test_what_follows_from_the_model(qc, settings, shape, options, expected):
    assert set(expected.split()) <= resolved(qc, settings, shape, **options)


def test_settings_without_effect_are_dropped(qc):
    words = resolved(qc, "resize=none bgr=true", [1, 1, -1, -1], "uint8", stored=IMAGENET)
    assert words == {"channels=1", "resize=none", "layout=nchw", "dtype=uint8"}


@pytest.mark.parametrize(
    ("settings", "shape", "dtype", "cause"),
    [
        (
            "preset=imgnet",
            IMAGE,
            "float32",
            "'imgnet'; it can be default, imagenet, inception, unit",
        ),
        ("mean=127,5", IMAGE, "float32", "has 2 values"),
        ("mean=1;2;3", IMAGE, "float32", "'1;2;3' is not a number"),
        ("mean=nan", IMAGE, "float32", "'nan' is not a number"),
        ("std=1,0,1", IMAGE, "float32", "must be above 0"),
        ("width=-3", IMAGE, "float32", "whole number from 1"),
        ("colour=red", IMAGE, "float32", "'colour' is not a preprocessing setting"),
        ("width=100", IMAGE, "float32", "width is 100, but input 'x' (?x3x224x224) takes 224"),
        ("crop-from=200", IMAGE, "float32", "less than the 224"),
        ("crop-from=256 resize=stretch", IMAGE, "float32", "unless resize is crop"),
        ("layout=nhwc", IMAGE, "float32", "layout is nhwc, but"),
        ("mean=128", IMAGE, "uint8", "takes raw pixels"),
        ("", IMAGE, "int64", "is int64"),
        ("", FREE, "float32", "set width and height, or resize=none"),
        ("", None, "float32", "set width and height, or resize=none"),
        ("", [1, 3, 3, 3], "float32", "could be nchw or nhwc; set layout"),
        ("", [1, 4, 64, 64], "float32", "not an image with 1 or 3 channels"),
        ("", [1, 784], "float32", "feed it from a .npy file"),
        ("mean=1,2,3", [1, 1, 28, 28], "float32", "has one channel"),
    ],
)
def test_mistakes_are_explained(qc, settings, shape, dtype, cause):
    with pytest.raises(qc.Error, match=re.escape(cause)):
        qc.resolve(settings, shape, dtype)
