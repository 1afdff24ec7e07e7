"""From a video frame to a model's input: formats, scaling, colour and orientation."""

import json
from pathlib import Path

import numpy as np
import pytest
import streams
from networks import Net
from PIL import Image
from support import launch

LEVELS = "mean=0 std=1 layout=nhwc"
STORED = "filesrc location=scene.png ! pngdec"
FILTERS = {"bilinear": Image.BILINEAR, "bicubic": Image.BICUBIC, "lanczos": Image.LANCZOS}
TURNS = {
    "rotate-90": Image.ROTATE_270,  # Pillow counts anticlockwise
    "rotate-180": Image.ROTATE_180,
    "rotate-270": Image.ROTATE_90,
    "flip-rotate-0": Image.FLIP_LEFT_RIGHT,
    "flip-rotate-90": Image.TRANSVERSE,
    "flip-rotate-180": Image.FLIP_TOP_BOTTOM,
    "flip-rotate-270": Image.TRANSPOSE,
}


def preprocess(source, settings, **options):
    launch(f"{source} ! qpreprocess {LEVELS} {settings} ! qtensorsink location=x.npy", **options)
    return np.load("x.npy")[0]


def noise(width, height, across=2, down=2, bits=8):
    """Y, U and V. Noise shows a filter that is misplaced by a fraction of a pixel."""
    random, chroma = np.random.default_rng(0), (-(-height // down), -(-width // across))
    return [random.integers(0, 2**bits, size) for size in [(height, width), chroma, chroma]]


def write_frame(format, y, u, v, coding="colorimetry=bt709 chroma-site=jpeg"):
    """A source of that one frame. Its rows are padded, and its planes lie apart."""
    if format in ("YUY2", "UYVY"):
        pairs = [y[:, 0::2], u, y[:, 1::2], v]
        planes = [np.dstack(pairs if format == "YUY2" else [u, y[:, 0::2], v, y[:, 1::2]])]
    elif format.startswith(("NV", "P0")):
        planes = [y, np.dstack([v, u] if format == "NV21" else [u, v])]
    else:
        planes = [y, v, u] if format == "YV12" else [y, u, v]
    kind, gain = "<u2" if "LE" in format else "u1", 64 if format.startswith("P010") else 1
    rows = [(plane * gain).astype(kind).reshape(len(plane), -1).view("u1") for plane in planes]
    padded = [np.pad(plane, [(0, 1), (0, 6)], constant_values=77) for plane in rows]
    Path("a.yuv").write_bytes(b"".join(plane.tobytes() for plane in padded))
    strides = ",".join(str(plane.shape[1]) for plane in padded)
    offsets = ",".join(map(str, np.cumsum([0] + [plane.size for plane in padded[:-1]])))
    return (
        f"filesrc location=a.yuv ! rawvideoparse format={format.lower().replace('_', '-')}"
        f" width={y.shape[1]} height={len(y)} plane-strides=<{strides}> plane-offsets=<{offsets}>"
        f" frame-size={Path('a.yuv').stat().st_size}"
        f" ! capssetter caps=video/x-raw,{coding.replace(' ', ',')}"
    )


def to_rgb(y, u, v, red=0.2126, blue=0.0722, bits=8, full=False):
    unit = 2 ** (bits - 8)
    y = y / (2**bits - 1) if full else (y / unit - 16) / 219
    u, v = ((c - 128 * unit) / (2**bits - 1 if full else 224 * unit) for c in (u, v))
    r, b = y + (2 - 2 * red) * v, y + (2 - 2 * blue) * u
    return np.clip(255 * np.dstack([r, (y - red * r - blue * b) / (1 - red - blue), b]), 0, 255)


def scale(planes, size, filter="lanczos"):
    return [np.array(Image.fromarray(np.float32(p)).resize(size, FILTERS[filter])) for p in planes]


def assert_rounded(got, exact):
    assert np.abs(got - exact).max() < 0.6


@pytest.mark.parametrize(
    ("format", "across", "down"),
    [
        *((format, 2, 2) for format in ["NV12", "NV21", "I420", "YV12", "P010_10LE", "I420_10LE"]),
        *((format, 2, 1) for format in ["YUY2", "UYVY", "NV16", "Y42B", "I422_10LE"]),
        *((format, 1, 1) for format in ["NV24", "Y444"]),
    ],
)
def test_a_format_as_pillow_scales_its_planes(format, across, down):
    bits = 10 if "LE" in format else 8
    planes = noise(202, 150, across, down, bits)
    got = preprocess(write_frame(format, *planes), "width=45 height=37")
    assert_rounded(got, to_rgb(*scale(planes, (45, 37)), bits=bits))


@pytest.mark.parametrize("filter", FILTERS)
@pytest.mark.parametrize("size", [(7, 3), (90, 70)])
def test_filters(filter, size):
    planes = noise(160, 90)
    settings = f"width={size[0]} height={size[1]} filter={filter}"
    got = preprocess(write_frame("NV12", *planes), settings)
    # Where chroma is enlarged, the outermost pixels take the colour of the outermost samples.
    assert_rounded(got[1:-1, 1:-1], to_rgb(*scale(planes, size, filter))[1:-1, 1:-1])


@pytest.mark.parametrize(
    ("format", "colorimetry", "matrix"),
    [
        ("NV12", "bt601", {"red": 0.299, "blue": 0.114}),
        ("NV12", "1:3:0:0", {"full": True}),
        ("P010_10LE", "bt2020", {"red": 0.2627, "blue": 0.0593, "bits": 10}),
        ("P010_10LE", "1:3:0:0", {"full": True, "bits": 10}),
    ],
)
def test_colorimetry(format, colorimetry, matrix):
    planes = noise(64, 48, bits=matrix.get("bits", 8))
    source = write_frame(format, *planes, f"colorimetry=(string){colorimetry} chroma-site=jpeg")
    assert_rounded(
        preprocess(source, "width=32 height=24"), to_rgb(*scale(planes, (32, 24)), **matrix)
    )


@pytest.mark.parametrize(("site", "position"), [("jpeg", 0.5), ("mpeg2", 0)])
def test_chroma_siting_at_an_odd_size(site, position):
    y, *chroma = noise(33, 1)
    columns = 2 * np.arange(17) + position
    spread = [np.interp(np.arange(33), columns, plane[0])[None] for plane in chroma]
    source = write_frame("I420", y, *chroma, f"colorimetry=bt709 chroma-site={site}")
    assert_rounded(preprocess(source, "resize=none"), to_rgb(y, *spread))


def test_crop_meta_gives_the_pixels_of_a_cropped_frame():
    y, u, v = noise(64, 48)
    expected = preprocess(write_frame("I420", y[4:, 10:], u[2:, 5:], v[2:, 5:]), "resize=none")
    source = f"{write_frame('I420', y, u, v)} ! videocrop left=10 top=4"
    printed = launch(
        f"-v {source} ! identity silent=false ! qpreprocess {LEVELS} resize=none"
        " ! qtensorsink location=x.npy"
    ).stdout
    assert "GstVideoCropMeta" in printed
    assert np.array_equal(np.load("x.npy")[0], expected)


def test_every_instruction_set_gives_the_same_bytes():
    source = write_frame("NV12", *noise(322, 242))
    settings = "preset=yolo width=96 height=96 bgr=true"
    portable = preprocess(source, settings, env={"QCORE_CPU": "reference"})
    assert np.array_equal(preprocess(source, settings), portable)


def test_calibration_and_inference_see_the_same_pixels():
    """The model's outputs are its quantized input, so that qinfer shows every value of that."""
    net = Net(1, 3, 24, 24)
    affine = net.constant(1 / 128), net.constant(np.uint8(128))
    net.op("Flatten", net.op("DequantizeLinear", net.op("QuantizeLinear", "x", *affine), *affine))
    net.save_as("echo.onnx")
    source = write_frame("P010_10LE", *noise(202, 150, bits=10))
    launch(
        f"{source} ! taginject tags=image-orientation=rotate-90 ! tee name=t"
        " t. ! qpreprocess model=echo.onnx resize=letterbox ! qtensorsink location=x.npy"
        " t. ! qinfer model=echo.onnx resize=letterbox decoder=embedding"
        " ! qresultsink location=r.jsonl"
    )
    [result] = json.loads(Path("r.jsonl").read_text())["results"]
    seen, calibrated = np.array(result["embedding"]), np.load("x.npy").ravel()
    assert np.allclose(seen / np.linalg.norm(seen), calibrated / np.linalg.norm(calibrated))


@pytest.fixture
def scene():
    picture = Image.fromarray(np.uint8(np.dstack(noise(61, 40, 1, 1))))
    picture.save("scene.png")
    return picture


@pytest.mark.parametrize("orientation", TURNS)
def test_samples_are_upright(scene, orientation):
    source = f"{STORED} ! taginject tags=image-orientation={orientation}"
    upright = scene.transpose(TURNS[orientation])
    assert np.array_equal(preprocess(source, "resize=none"), upright)

    upright.save("upright.png")
    for fit in ("resize=letterbox-top-left", "resize=crop crop-from=27"):
        settings = f"{fit} width=24 height=20 filter=bilinear"
        expected = preprocess("filesrc location=upright.png ! pngdec", settings)
        assert np.abs(preprocess(source, settings) - expected).max() <= 1


def test_frames_are_turned_only_once(scene):
    source = f"{STORED} ! taginject tags=image-orientation=rotate-90"
    flipped = f"{source} ! videoflip video-direction=auto ! queue"
    assert np.array_equal(preprocess(flipped, "resize=none"), scene.transpose(Image.ROTATE_270))
    assert np.array_equal(preprocess(source, "resize=none video-direction=identity"), scene)
    assert np.array_equal(
        preprocess(source, "resize=none video-direction=90l"), scene.transpose(Image.ROTATE_90)
    )


def results_of(source, properties):
    launch(f"{source} ! qinfer {properties} ! qresultsink location=r.jsonl")
    return json.loads(Path("r.jsonl").read_text())["results"]


@pytest.mark.parametrize("direction", ["90r", "180", "horiz", "ur-ll"])
def test_results_are_in_the_stored_frame(direction):
    pixels = np.zeros((48, 128, 3), np.uint8)
    pixels[8:20, 30:100] = 255
    Image.fromarray(pixels).save("scene.png")
    streams.rectangle_finder("finder.onnx")
    net = Net(1, 3, 80, 64)
    net.op("Sigmoid", net.op("Mul", net.op("ReduceMax", "x", axes=[1]), 9.0))
    net.save_as("matte.onnx")
    settings = f"video-direction={direction} resize=letterbox-top-left pad=0 filter=bilinear"

    [found] = results_of(STORED, f"model=finder.onnx {settings}")
    assert np.abs(np.subtract(found["box"], [30, 8, 70, 12])).max() <= 1

    [matte] = results_of(STORED, f"model=matte.onnx decoder=mask {settings}")
    runs = matte["segments"][1]["mask"]["counts"]
    inside = np.repeat(np.arange(len(runs)) % 2, runs).reshape(128, 48).T
    assert (inside != (pixels[..., 0] > 0)).sum() <= 4  # the corners


@pytest.mark.parametrize(
    ("direction", "point", "angle"), [("90r", [20, 64 - 10], 0.3), ("horiz", [64 - 10, 20], -0.3)]
)
def test_keypoints_and_angles_are_turned_back(direction, point, angle):
    Image.new("RGB", (64, 64)).save("scene.png")

    def constant(decoder, extra):
        output = np.zeros((1, 5 + len(extra), 84), np.float32)
        output[0, :, 7] = 24, 32, 20, 10, 0.9, *extra
        net = Net(1, 3, 64, 64)
        net.op("Add", net.op("Mul", net.op("ReduceMax", "x", keepdims=0), 0.0), output)
        net.save_as("yolo.onnx")
        [found] = results_of(
            STORED, f"model=yolo.onnx decoder={decoder} video-direction={direction}"
        )
        return found

    assert constant("yolov8-pose", 17 * [10, 20, 1])["keypoints"][0][:2] == point
    turned = constant("yolov8-obb", [0.3])
    assert turned["angle"] == pytest.approx(angle)
    assert turned["box"] == ([27, 30, 10, 20] if direction == "90r" else [30, 27, 20, 10])
