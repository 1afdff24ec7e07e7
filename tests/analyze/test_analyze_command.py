"""qcore analyze, qanalyze, and the page."""

import json
import os
import shlex
import signal
import subprocess
import sys
import time
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
import samples
from analyze.analysis import quantized, report, small_net, spoil
from support import call, qcore, qcore_json


@pytest.fixture
def classifier():
    samples.classifier("net.onnx")
    samples.photos(Path("photos"))
    qcore("quantize", "net.onnx", "photos", "--preset=imagenet", "-o", "int8.onnx")


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.texts = [], [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, text):
        self.texts.append(text)


def test_table_json_and_page_agree(classifier):
    words = ("analyze", "net.onnx", "int8.onnx", "photos", "--effect-samples=5")
    result = qcore_json(*words, "-o", "report.json")
    assert "mean=123.675" in result["preprocess"]
    assert (result["samples"], result["effects"]["samples"]) == (12, 5)
    assert json.loads(Path("report.json").read_text()).items() <= result.items()
    assert (
        result["flips"]
        == qcore_json("eval", "int8.onnx", "photos", "--reference=net.onnx")["flips"]
    )

    assert all("photos" in sample["name"] for sample in result["worst_samples"])
    assert len(result["worst_samples"]) == 4

    table = qcore(*words, "-o", "report.html").stdout
    page = Page(Path("report.html").read_text())
    assert result["summary"] in table and result["summary"] in page.texts
    assert page.tags.count("details") == len(result["layers"])
    rows = {line.split()[0]: line.split() for line in table.splitlines() if line}
    for layer in result["layers"]:
        assert rows[layer["name"]][8] == f"{layer['sqnr_db']:.1f}"
        assert f"{layer['sqnr_db']:.1f}\xa0dB" in page.texts


def test_the_printed_pipeline_gives_the_same_report(classifier):
    words = ("analyze", "net.onnx", "int8.onnx", "photos", "--dump-dir=dumps", "-o", "r.json")
    call(*shlex.split(qcore(*words, "--print-pipeline").stdout))
    launched = Path("r.json").read_text()
    assert Path("dumps/scales.json").exists()
    qcore(*words)
    assert Path("r.json").read_text() == launched


def test_names_stay_text_and_the_page_needs_nothing_else():
    names = ["<script>alert(1)</script>", '"><img src=x>', "a, 'b' &amp; %s%n", "\x1b[2J\x1f"]
    path, x = small_net(names)
    model = Path(spoil(quantized(path, x), "r1_scale", 16)).rename("<iframe>.onnx")
    np.save("x.npy", x)
    table = qcore("analyze", path, model, "x.npy", "-o", "r.html").stdout
    assert "\x1b" not in table
    assert """--keep-float='"><img src=x>,a? '\\''b'\\'' &amp; %s%n'""" in table

    page = Page(Path("r.html").read_text())
    assert {*names[:3], "<iframe>.onnx"} <= set(page.texts)
    assert not {"script", "img", "iframe", "link"} & set(page.tags)
    assert all(v.startswith("#") for key, v in page.attributes if key in ("href", "src"))
    layers = json.loads(report(path, model, x).to_json())["layers"]
    assert set(names) <= {layer["name"] for layer in layers}


def test_a_decimal_comma_changes_nothing(classifier):
    Path("locales").mkdir()
    if call(
        "localedef", "-i", "de_DE", "-f", "UTF-8", "locales/de_DE.UTF-8", status=None
    ).returncode:
        pytest.skip("the German locale cannot be built")
    line = qcore(
        "analyze",
        "net.onnx",
        "int8.onnx",
        "photos",
        "--dump-dir=d",
        "-o",
        "r.html",
        "--print-pipeline",
    )
    results = []
    for locale in ("C", "de_DE.UTF-8"):
        call(
            *shlex.split(line.stdout), env={"LOCPATH": os.path.abspath("locales"), "LC_ALL": locale}
        )
        results.append(
            [Path(f).read_text() for f in ("r.html", "d/scales.json", "d/float/first_0")]
        )
    assert results[0] == results[1]


@pytest.mark.parametrize(
    "words, message, status",
    [
        ("int8.onnx net.onnx photos", "must be the float model", 1),
        ("net.onnx net.onnx photos", "net.onnx: is not quantized", 1),
        ("echo.onnx int8.onnx photos", "does not seem to be made from echo.onnx", 1),
        ("net.onnx int8.onnx", "FLOAT QUANTIZED DATA", 2),
        ("net.onnx int8.onnx photos -o r.txt", "ends in .html or .json", 2),
        ("net.onnx int8.onnx photos -o absent/r.html", "cannot be written", 1),
        ("net.onnx int8.onnx photos --dump-dir net.onnx/d", "not a folder that can be written", 1),
        ("net.onnx int8.onnx photos --effect-samples 0", "from 1 to", 2),
        ("net.onnx int8.onnx nan.npy -o r.html --dump-dir d", "NaN or infinity", 1),
    ],
)
def test_mistakes_get_one_line_and_leave_nothing(classifier, words, message, status):
    samples.save_model("echo.onnx", [samples.make_node("Relu", ["i"], ["o"])], {"i": [1, 3]}, ["o"])
    np.save("nan.npy", np.full((2, 3, 16, 16), np.nan, np.float32))
    before = samples.names_in(Path())
    result = qcore("analyze", *words.split(), status=status)
    assert message in result.stderr and len(result.stderr.splitlines()) == 1
    assert samples.names_in(Path()) == before


def large_job(count):
    samples.classifier("net.onnx", ("n", 3, 96, 96))
    x = np.random.default_rng(0).random((count, 3, 96, 96), np.float32)
    quantized("net.onnx", x[:8])
    np.save("x.npy", x)
    return ["qcore", "analyze", "net.onnx", "int8.onnx", "x.npy", "-q", "-o", "r.html"]


def test_memory_does_not_grow_with_the_samples():
    # A child's peak starts at its parent's size, so the parent must be small.
    script = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    few, many = (
        int(call(sys.executable, "-c", script, *large_job(count)).stdout.split()[-1])
        for count in (40, 600)
    )
    assert many < few + 10_000


def test_an_interrupt_writes_nothing():
    job = subprocess.Popen([*large_job(600), "--effect-samples=600"], stderr=subprocess.PIPE)
    threads = Path(f"/proc/{job.pid}/task")
    while job.poll() is None and len(list(threads.iterdir())) < 3:
        time.sleep(0.005)
    job.send_signal(signal.SIGINT)
    job.communicate(timeout=60)
    assert job.returncode == 130
    assert not Path("r.html").exists()
