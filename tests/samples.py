"""Small models and images, made on the spot, for the tests of the elements and the command."""

import numpy as np
from onnx.helper import make_node
from PIL import Image
from support import call, save_model

SIDE = 16
CLASSES = 10


def classifier(path, shape=("n", 3, SIDE, SIDE), seed=0, classes=CLASSES):
    """Nodes "first", "second" and "last" have weights."""
    random = np.random.default_rng(seed)

    def weights(*sizes):
        return random.normal(0, np.prod(sizes[1:]) ** -0.5, sizes).astype(np.float32)

    nodes = [
        make_node("Conv", ["x", "w1"], ["a"], "first", pads=[1] * 4),
        make_node("Relu", ["a"], ["b"]),
        make_node("Conv", ["b", "w2"], ["c"], "second", strides=[2, 2]),
        make_node("Relu", ["c"], ["d"]),
        make_node("GlobalAveragePool", ["d"], ["e"]),
        make_node("Flatten", ["e"], ["f"]),
        make_node("Gemm", ["f", "w3"], ["y"], "last", transB=1),
    ]
    constants = {
        "w1": weights(8, shape[1], 3, 3),
        "w2": weights(16, 8, 3, 3),
        "w3": weights(classes, 16),
    }
    return save_model(path, nodes, {"x": list(shape)}, ["y"], constants)


def echo(path, shape=("n", 3, SIDE, SIDE)):
    """Its output is its input, so it shows what a model is fed."""
    nodes = [make_node("Mul", ["x", "one"], ["y"])]
    return save_model(path, nodes, {"x": list(shape)}, ["y"], {"one": np.float32(1)})


def picture(seed, size=(37, 22)):
    """Smooth, and of a colour of its own."""
    random = np.random.default_rng(seed)
    corners = np.clip(random.integers(0, 256, 3) + random.normal(0, 40, (3, 3, 3)), 0, 255)
    return Image.fromarray(corners.astype(np.uint8)).resize(size, Image.BICUBIC)


def photos(folder, count=12):
    """PNG files 000.png and up, of several sizes."""
    folder.mkdir(parents=True)
    for index in range(count):
        picture(index, (37 + index % 5, 22 + index % 3)).save(folder / f"{index:03}.png")
    return folder


def default_tensors(images, side=SIDE):
    """What the default preset makes of Pillow's images, or of a folder's."""
    if hasattr(images, "iterdir"):
        images = [Image.open(path) for path in sorted(images.iterdir())]
    scaled = [image.convert("RGB").resize((side, side), Image.LANCZOS) for image in images]
    return (np.stack(scaled).astype(np.float32).transpose(0, 3, 1, 2) - 128) / 128


ENCODERS = {
    "h264": "x264enc speed-preset=ultrafast bframes=2 threads=1",
    "h265": "x265enc speed-preset=ultrafast ! h265parse",
    "mpeg4": "avenc_mpeg4",
    "mjpeg": "jpegenc",
}


def video(path, frames=20, codec=None, sound=False):
    """By default H.264 if the name ends in .mp4, and otherwise Motion JPEG in Matroska."""
    in_mp4 = path.suffix == ".mp4"
    encoder = ENCODERS[codec or ("h264" if in_mp4 else "mjpeg")]
    size = f"width=64,height={64 if codec == 'h265' else 48},framerate=30/1"
    pipeline = (
        f"videotestsrc num-buffers={frames} pattern=ball ! video/x-raw,format=I420,{size}"
        f" ! {encoder} ! {'mp4mux' if in_mp4 else 'matroskamux'} name=muxer ! filesink"
    )
    track = f"audiotestsrc num-buffers={frames} ! avenc_aac ! queue ! muxer." if sound else ""
    call("gst-launch-1.0", *track.split(), *pipeline.split(), f"location={path}")
    return path


def names_in(folder):
    """Hidden ones too, so that a temporary file left behind shows."""
    return sorted(path.name for path in folder.iterdir())
