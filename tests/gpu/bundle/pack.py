"""Packs an archive that tests and times the GPU backends on a machine with no packages.

    ./run python tests/gpu/bundle/pack.py bundle.tar.gz MODEL.onnx...

Float models are quantized on noise, which changes neither their speed nor what conformance checks.
A model whose file has the name of one of torchvision's is timed in PyTorch too.
"""

import argparse
import json
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
from support import BUILD

HERE = Path(__file__).resolve().parent
QCORE = BUILD / "pipelines" / "qcore"
FREE_SIZE = 96
LIMIT = 45_000_000
# The GPU's driver needs the machine's own.
SYSTEM_LIBRARIES = re.compile(r"(ld-linux|lib(c|m|dl|rt|pthread|resolv|gcc_s|stdc\+\+)\.so)")


def output_of(*words):
    result = subprocess.run(words, stdout=subprocess.PIPE, text=True)
    if result.returncode != 0:
        sys.exit(result.returncode)
    return result.stdout


def copy_with_libraries(binary, folder, libraries):
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(binary, folder)
    for name, path in re.findall(r"(\S+) => (/.*) \(0x", output_of("ldd", binary)):
        if not SYSTEM_LIBRARIES.match(name):
            shutil.copy(path, libraries / name)


def add_model(source, destination):
    description = json.loads(output_of(QCORE, "inspect", source, "--json"))
    if description["quantized"]:
        shutil.copyfile(source, destination)
        return
    with tempfile.TemporaryDirectory() as scratch:
        files = [Path(scratch, f"{i}.npy") for i in range(len(description["inputs"]))]
        for file, port in zip(files, description["inputs"], strict=True):
            shape = [n if n > 0 else FREE_SIZE if i else 1 for i, n in enumerate(port["shape"])]
            np.save(file, np.random.default_rng(0).uniform(-1, 1, shape).astype(port["dtype"]))
        output_of(QCORE, "quantize", source, *files, "--quiet", "-o", destination)


def pack(folder, models):
    libraries = folder / "lib"
    libraries.mkdir(parents=True)
    for program in QCORE, BUILD / "tests" / "gpu" / "conformance":
        copy_with_libraries(program, folder / "bin", libraries)
    for backend in "cuda", "vulkan":
        module = BUILD / "plugins" / backend / f"libqcore-{backend}.so"
        if module.exists():
            copy_with_libraries(module, libraries / "qcore-1.0", libraries)
    shutil.copy(HERE / "run.sh", folder / "run")
    shutil.copy(HERE / "torch_latency.py", folder)
    (folder / "models").mkdir()
    for model in models:
        add_model(model, folder / "models" / f"{model.stem}.onnx")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("archive", type=Path)
    parser.add_argument("models", type=Path, nargs="+")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "qcore-gpu")
        pack(folder, arguments.models)
        with tarfile.open(arguments.archive, "w:gz", compresslevel=4) as archive:
            archive.add(folder, folder.name)
    size = arguments.archive.stat().st_size
    print(f"{arguments.archive} has {size / 1e6:.1f} MB. Unpack it, and start qcore-gpu/run")
    if size > LIMIT:
        sys.exit(f"That is over {LIMIT / 1e6:.0f} MB; give fewer or smaller models")


if __name__ == "__main__":
    main()
