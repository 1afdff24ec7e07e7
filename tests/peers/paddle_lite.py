"""Checks qcore against real Paddle-Lite. Needs ../shared/data, qcore on PATH, and a second Python
that has paddlelite 2.12, whose wheels end at Python 3.7.

    paddle_lite.py WORK_FOLDER LITE_PYTHON [x86] [arm] [int8] [operators] [zoo]

`zoo` takes each model in WORK_FOLDER/zoo, such as those of paddle_zoo.py.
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
    program, x, expected = every_operator(target="x86")
    np.save(WORK / "x.npy", x)
    model = program.save(WORK / "operators")
    actual = run_lite(optimize(model, "--valid_targets=x86"), len(expected))
    errors = [np.abs(a - b).max() / np.abs(b).max() for a, b in zip(actual, expected, strict=True)]
    wrong = [i for i, error in enumerate(errors) if not error < 1e-4]
    judge("every operator on x86", not wrong, f"{max(errors):.1e} {wrong or ''}")

    # opt wants attributes of the source that Paddle does not, so it starts from our export.
    for target in "arm", "x86":
        model = every_operator(target=target)[0].save(WORK / "operators")
        call("qcore", "convert", model, "--format", "paddle", "-o", WORK / "again")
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
    return layers


def compare_kernels(name, paths):
    kernels, wanted = (count_kernels(lite_file.read(path)[0]) for path in paths)
    # Where two layers read one tensor, opt converts it twice.
    spared, added = wanted - kernels, kernels - wanted
    passed = not added and all(tag.startswith("calib/") for tag in spared)
    figures = f"{kernels.total()}; only opt has {dict(spared)}, only qcore {dict(added)}"
    judge(f"{name}: kernels", passed, figures)


def compare_with_opt(name, folder):
    paths = [optimize(folder, real=real) for real in (False, True)]
    compare_kernels(name, paths)
    ours, theirs = map(read_layers, paths)
    alike = [key for key in theirs if key in ours and ours[key][0] == theirs[key][0]]
    error = max(np.abs(ours[key][1] / theirs[key][1] - 1).max() for key in alike)
    figures = f"{len(alike)} of {len(theirs)} alike, scales within {error:.1e}"
    judge(f"{name}: layers", len(alike) == len(ours) == len(theirs) and error < 1e-6, figures)


def check_arm():
    for model, preset in (MOBILENET, "inception"), (SHUFFLENET, "imagenet"):
        for marking in "onnx-format=false", "onnx-format=true":
            folder = WORK / "quantized"
            options = ["--preset", preset, "--format", "paddle", "--options", marking]
            call("qcore", "quantize", model, *PHOTOS, *options, "-o", folder)
            compare_with_opt(f"{model.stem} for arm, {marking}", folder)


def check_int8():
    """The wheel has no Arm kernels, but its x86 ones read the same attributes. They are wrong on
    this model whoever wrote it, so only the two writers are compared."""
    photos, outputs = [*PHOTOS, "--preset", "inception"], []
    call("qcore", "preprocess", MOBILENET, *photos, "-o", WORK / "x.npy")
    call("qcore", "quantize", MOBILENET, *photos, "--format", "paddle", "-o", WORK / "q")
    for real in False, True:
        path = optimize(WORK / "q", real=real)
        content = path.read_bytes()
        path.write_bytes(content.replace(b"/4/2/1", b"/2/2/1").replace(b"/4/1/1", b"/2/1/1"))
        outputs += run_lite(path)
    error = distance(*outputs)
    judge("mobilenet_v2 for arm, on x86's int8 kernels", error < 1e-6, f"{error:.1e} from opt's")


def distance(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def check_zoo():
    photos = [DATA / "images/objects", "--num-buffers", 2, "--preset", "inception"]
    call("qcore", "preprocess", MOBILENET, *photos, "-o", WORK / "x.npy")
    for model in sorted(WORK.glob("zoo/*")):
        (actual,) = run_lite(optimize(model, "--valid_targets=x86"))
        error = distance(actual, *run_qcore(model))
        judge(f"{model.name} on x86", error < 1e-3, f"{error:.1e}")
        call("qcore", "convert", model, "--format", "paddle", "-o", WORK / "q")
        compare_kernels(f"{model.name} for arm", [optimize(WORK / "q", real=r) for r in (0, 1)])
        call("qcore", "quantize", model, WORK / "x.npy", "--format", "paddle", "-o", WORK / "q")
        compare_with_opt(f"{model.name} in int8", WORK / "q")


if __name__ == "__main__":
    WORK.mkdir(exist_ok=True)
    everything = check_x86, check_arm, check_int8, check_operators, check_zoo
    checks = {check.__name__.removeprefix("check_"): check for check in everything}
    for chosen in sys.argv[3:] or checks:
        checks[chosen]()
    sys.exit(0 if all(verdicts.values()) else 1)
