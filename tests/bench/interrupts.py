"""Interrupts quantize, analyze and eval at random moments. Each must end within two seconds, and
leave either its whole output or nothing.

./run python tests/bench/interrupts.py MODEL PHOTOS [--moments 50] [--preset imagenet]

The moments are spread over the time that an undisturbed run takes.
"""

import argparse
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

LIMIT_SECONDS = 2


def start(words, folder):
    return subprocess.Popen(
        ["qcore", *map(str, words), "--quiet"],
        cwd=folder,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )


def run_once(words, moment=None, number=None):
    """The exit status, the seconds after the signal (or the start), and the files that are left."""
    with tempfile.TemporaryDirectory() as folder:
        process = start(words, folder)
        if moment is not None:
            time.sleep(moment)
            process.send_signal(number)
        since = time.monotonic()
        try:
            process.wait(None if moment is None else 10 * LIMIT_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
        status = process.wait()
        seconds = time.monotonic() - since
        return status, seconds, sorted(path.name for path in Path(folder).rglob("*"))


def check(title, words, moments, chance):
    status, length, outputs = run_once(words)
    assert status == 0, f"{title} fails by itself"
    slowest, stopped, faults = 0, 0, 0
    for _ in range(moments):
        number = chance.choice([signal.SIGINT, signal.SIGTERM])
        moment = chance.uniform(0, length)
        status, seconds, files = run_once(words, moment, number)
        # Before main() runs, the signal kills the process, which a shell reports in the same way.
        interrupted = status in (128 + number, -number) and files == []
        finished = status == 0 and files == outputs
        slowest = max(slowest, seconds)
        stopped += interrupted
        if seconds > LIMIT_SECONDS or not (interrupted or finished):
            faults += 1
            print(f"  {number.name} at {moment:.2f} s: status {status} in {seconds:.2f} s, {files}")
    print(
        f"{title}: takes {length:.1f} s; {stopped} of {moments} runs were stopped, the slowest in "
        f"{slowest:.2f} s; {faults} faults",
        flush=True,
    )
    return faults


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=lambda text: Path(text).resolve())
    parser.add_argument("photos", type=lambda text: Path(text).resolve())
    parser.add_argument("--moments", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    arguments, options = parser.parse_known_args()
    model, photos = arguments.model, arguments.photos
    chance = random.Random(arguments.seed)
    # A background job inherits an ignored SIGINT, and would lose one that comes before its main().
    signal.signal(signal.SIGINT, signal.default_int_handler)

    with tempfile.TemporaryDirectory() as folder:
        int8 = Path(folder) / "int8.onnx"
        quantize = ["quantize", model, photos, *options, "-o", int8.name]
        assert start(quantize, folder).wait() == 0
        jobs = {
            "quantize": quantize,
            "quantize --effort high": [*quantize, "--effort", "high"],
            "analyze": ["analyze", model, int8, photos, *options, "-o", "report.html"],
            "eval": ["eval", int8, photos, *options, "--reference", model],
        }
        faults = [check(title, words, arguments.moments, chance) for title, words in jobs.items()]
    sys.exit(any(faults))


if __name__ == "__main__":
    main()
