"""Checks qcore against real Paddle-Lite. Needs ../shared/data, qcore on PATH, and a second Python
that has paddlelite 2.12, whose wheels end at Python 3.7.

    paddle_lite.py WORK_FOLDER LITE_PYTHON [x86] [arm] [operators]
"""

import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
DATA = ROOT.parent / "shared" / "data"
WORK, LITE = Path(sys.argv[1]), Path(sys.argv[2])
sys.path.insert(0, str(ROOT / "tests"))

import lite_file  # noqa: E402
from paddle_programs import every_operator  # noqa: E402

RUN = """
import sys, numpy as np
from paddlelite.lite import MobileConfig, create_paddle_predictor
config = MobileConfig()
config.set_model_from_file(sys.argv[1])
engine, results = create_paddle_predictor(config), []
for x in np.load(sys.argv[2]):
    engine.get_input(0).from_numpy(x[None])
    engine.run()
    results.append([engine.get_output(i).numpy().copy() for i in range(int(sys.argv[4]))])
np.savez(sys.argv[3], *map(np.concatenate, zip(*results)))
"""
MOBILENET, SHUFFLENET = DATA / "models/mobilenet_v2.onnx", DATA / "paddle/shufflenet_v2"
PHOTOS = [DATA / "images/calib", "--num-buffers", 20, "-q"]
verdicts = {}


def call(*words):
    result = subprocess.run(list(map(str, words)), capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def judge(name, passed, figures):
    verdicts[name] = passed
    print("ok  " if passed else "FAIL", f"{name}: {figures}", flush=True)


def optimize(model, *flags, real=False):
    name = WORK / ("theirs" if real else "ours")
    command = [LITE, LITE.parent / "paddle_lite_opt"] if real else ["qcore", "opt"]
    call(*command, f"--model_dir={model}", f"--optimize_out={name}", *flags)
    return name.with_suffix(".nb")


def run_lite(path, count=1):
    call(LITE, "-c", RUN, path, WORK / "x.npy", WORK / "y.npz", count)
    return list(np.load(WORK / "y.npz").values())


def run_qcore(model, count=1):
    call("qcore", "run", model, WORK / "x.npy", "-o", WORK / "out")
    return [np.load(WORK / f"out/output_{i}.npy") for i in range(count)]


def check_operators():
    program, x, expected = every_operator()
    np.save(WORK / "x.npy", x)
    model = program.save(WORK / "operators")
    actual = run_lite(optimize(model, "--valid_targets=x86"), len(expected))
    errors = [np.abs(a - b).max() / np.abs(b).max() for a, b in zip(actual, expected, strict=True)]
    wrong = [i for i, error in enumerate(errors) if not error < 1e-4]
    judge("every operator on x86", not wrong, f"{max(errors):.1e} {wrong or ''}")

    # opt wants attributes of the source that Paddle does not, so it starts from our export.
    call("qcore", "convert", model, "--format", "paddle", "-o", WORK / "again")
    for target in "arm", "x86":
        paths = [optimize(WORK / "again", f"--valid_targets={target}", real=r) for r in (0, 1)]
        ours, theirs = (set(count_kernels(lite_file.read(path)[0])) for path in paths)
        judge(f"every operator's {target} tag", ours <= theirs, ours - theirs or len(ours))


def check_x86():
    call("qcore", "preprocess", SHUFFLENET, *PHOTOS, "--preset", "imagenet", "-o", WORK / "x.npy")
    (expected,) = run_qcore(SHUFFLENET)
    for kind, limit in {"": 1e-4, "QUANT_INT16": 0.003, "QUANT_INT8": 1}.items():
        flags = ["--quant_model=true", f"--quant_type={kind}"] if kind else []
        for real in False, True:
            (actual,) = run_lite(optimize(SHUFFLENET, "--valid_targets=x86", *flags, real=real))
            same = np.sum(actual.argmax(1) == expected.argmax(1))
            error = np.abs(actual.max(1) - expected.max(1)).max()
            figures = f"{same} of {len(actual)} top classes, top probability within {error:.1e}"
            passed = real or (same == len(actual) and error <= limit)
            judge(
                f"shufflenet_v2 {kind or 'float'} by {'opt' if real else 'qcore'}", passed, figures
            )


def count_kernels(ops):
    return Counter(op.attrs[lite_file.KERNEL] for op in ops)


def read_layers(path):
    """Each int8 layer's kernel, activation and scales, by its integer weights."""
    ops, parameters = lite_file.read(path)
    layers = {}
    for op in filter(lambda op: op.attrs.get("enable_int8"), ops):
        slot = "W" if op.type == "fc" else "Filter"
        scales = op.attrs["Input0_scale"] + op.attrs[slot + "0_scale"]
        scales += op.attrs["Output0_scale"] if "int8_out" in op.attrs[lite_file.KERNEL] else []
        kind = op.attrs[lite_file.KERNEL], op.attrs.get("act_type")
        layers[parameters[op.inputs[slot][0]].tobytes()] = kind, np.array(scales)
    return count_kernels(ops), layers


def check_arm():
    for model, preset in (MOBILENET, "inception"), (SHUFFLENET, "imagenet"):
        for marking in "onnx-format=false", "onnx-format=true":
            folder = WORK / "quantized"
            options = ["--preset", preset, "--format", "paddle", "--options", marking]
            call("qcore", "quantize", model, *PHOTOS, *options, "-o", folder)
            (kernels, ours), (wanted, theirs) = (
                read_layers(optimize(folder, real=r)) for r in (0, 1)
            )
            name = f"{model.stem} for arm, {marking}"
            # Where two layers read one tensor, opt converts it twice.
            spared = wanted - kernels
            passed = kernels <= wanted and all(tag.startswith("calib/") for tag in spared)
            judge(f"{name}: kernels", passed, f"{kernels.total()}, and {spared.total()} fewer")
            alike = [key for key in theirs if key in ours and ours[key][0] == theirs[key][0]]
            error = max(np.abs(ours[key][1] / theirs[key][1] - 1).max() for key in alike)
            figures = f"{len(alike)} of {len(theirs)} alike, scales within {error:.1e}"
            judge(
                f"{name}: layers", len(alike) == len(ours) == len(theirs) and error < 1e-6, figures
            )


if __name__ == "__main__":
    WORK.mkdir(exist_ok=True)
    checks = {"x86": check_x86, "arm": check_arm, "operators": check_operators}
    for chosen in sys.argv[3:] or checks:
        checks[chosen]()
    sys.exit(0 if all(verdicts.values()) else 1)
