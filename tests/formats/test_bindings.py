"""Every virtual method, overridden from Python."""

import gc
from pathlib import Path

import library
import numpy as np
import pytest
from exports import SAMPLES, branching_net, one_conv, port, row
from library import GLib, QCore

from gi.repository import GObject  # isort: skip


def fail(message):
    raise GLib.Error.new_literal(QCore.error_quark(), message, QCore.Error.INVALID_OPTION)


class Shrinking(QCore.Observer):
    share = 0.5

    def do_set_argument(self, argument):
        if not argument.isdigit():
            fail("it takes a percentage")
        self.share = int(argument) / 100
        return True

    def do_choose_range(self, distribution, steps, symmetric):
        assert (steps, symmetric) == (255, False)
        low, high = distribution.get_range()
        return self.share * low, self.share * high


class DepthwiseInputs(QCore.Platform):
    def __init__(self):
        super().__init__()
        self.props.operators = "Conv"

    def do_configure(self, port):
        if port.get_form() == "depthwise" and port.get_role() == QCore.PortRole.INPUT:
            port.set_properties(state=QCore.PortState.ACTIVE, bits=4)


class Contradictory(DepthwiseInputs):
    def do_configure(self, port):
        port.set_properties(state=QCore.PortState.ACTIVE, bits=4, min=-100, max=100)


class Idle(QCore.Platform):
    pass


class Notes(QCore.Exporter):
    title = GObject.Property(type=str)
    gain = GObject.Property(type=float, minimum=0, maximum=10)
    copies = GObject.Property(type=GObject.TYPE_UINT, maximum=9)

    def do_get_extension(self):
        return ".notes"

    def do_get_platform(self):
        return "ncnn"

    def do_get_needs(self):
        return QCore.Needs.EVERY_TENSOR

    def do_check(self, model, location, config_location):
        return self.title != "wrong" or fail("the title is wrong")

    def do_write(self, model, location, config_location):
        Path(location).write_text(f"{self.title} {self.gain} {self.copies} {config_location}")
        self.warn("these are only notes")
        return self.title != "silent"


class Links(QCore.Importer):
    def do_accepts(self, path):
        return path.endswith(".link")

    def do_read(self, path):
        return QCore.Model.load(Path(path).read_text() or fail(f"{path}: is empty"))


for kind in (Shrinking, DepthwiseInputs, Contradictory, Idle, Notes, Links):
    QCore.registry_add(kind.__name__.lower(), kind)


@pytest.mark.parametrize(("method", "share"), [("shrinking", 0.5), ("shrinking:25", 0.25)])
def test_an_observer(method, share):
    model = library.quantize(one_conv([[1]]), row(-1, 2), method=method)

    assert port(model, "conv", "input").get_scales() == pytest.approx([share * 3 / 255])
    with pytest.raises(library.Error, match="'shrinking:x': it takes a percentage"):
        QCore.Observer.find("shrinking:x")


def test_a_platform():
    model = library.quantize(branching_net(), SAMPLES, platform="depthwiseinputs")
    scaled = [p for p in model.list_ports() if p.get_scales()]

    assert [(p.get_node(), p.props.max) for p in scaled] == [("depthwise", 15)]
    with pytest.raises(library.Error, match="platform contradictory, at node 'stem'.*4 bits"):
        library.quantize(branching_net(), SAMPLES, platform="contradictory")
    with pytest.raises(library.Error, match="platform idle has not set.*operators"):
        QCore.Platform.find("idle")


def test_an_exporter():
    exporter, warnings = QCore.Exporter.find(None, "out.NOTES"), []
    exporter.connect("warning", lambda _, text: warnings.append(text))
    for key, text in {"title": "7", "gain": "2.5", "copies": "3"}.items():
        exporter.set_option(key, text)
    exporter.write(library.load(branching_net()), "out.notes", None)

    assert Path("out.notes").read_text() == "7 2.5 3 None"
    assert warnings == ["these are only notes"]
    assert (exporter.get_platform(), exporter.get_needs()) == ("ncnn", QCore.Needs.EVERY_TENSOR)


@pytest.mark.parametrize(
    ("key", "text", "message"),
    [
        ("title", "wrong", "the title is wrong"),
        ("title", "silent", "out: exporter .*Notes failed"),
        ("gain", "11", "'gain' is '11'"),
        ("gain", "2,5", "'gain' is '2,5'"),
        ("copies", "-1", "'copies' is '-1'"),
        ("copies", "1.5", "'copies' is '1.5'"),
    ],
)
def test_an_exporters_failures(key, text, message):
    exporter = QCore.Exporter.find("notes", None)
    with pytest.raises(library.Error, match=message):
        exporter.set_option(key, text)
        exporter.write(library.load(branching_net()), "out", None)


def test_an_importer():
    Path("net.link").write_text(str(branching_net()))
    model = QCore.Model.load("net.link")
    gc.collect()

    np.testing.assert_array_equal(library.run(model, SAMPLES), library.run("net.onnx", SAMPLES))
    Path("net.link").write_text("")
    with pytest.raises(library.Error, match="net.link: is empty"):
        QCore.Model.load("net.link")


def test_the_registry_refuses_a_taken_name_and_a_stranger():
    assert "notes" in QCore.registry_list(QCore.Exporter)
    with pytest.raises(library.Error, match="format named 'onnx' already"):
        QCore.registry_add("onnx", Notes)
    with pytest.raises(library.Error, match="'thing' is not a platform"):
        QCore.registry_add("thing", GObject.Object)


class Forgetful(DepthwiseInputs):
    def do_configure(self, port):
        port.set_properties(state=QCore.PortState.ACTIVE, bits={None: 8, "3x3": 6}[port.get_form()])


class Refusing(DepthwiseInputs):
    def do_configure(self, port):
        fail("no such chip")


class Mistaken(QCore.Observer):
    def do_choose_range(self, distribution, steps, symmetric):
        raise ValueError("no range")


@pytest.mark.parametrize(
    ("option", "extension", "message"),
    [
        ("platform", Forgetful, "platform forgetful, at node 'depthwise': it raised KeyError"),
        ("platform", Refusing, "platform refusing, at node 'stem': .*no such chip"),
        ("method", Mistaken, "method mistaken, at tensor 'x': it raised ValueError.*no range"),
    ],
)
def test_an_exception_fails_the_run(option, extension, message):
    name = extension.__name__.lower()
    QCore.registry_add(name, extension)

    with pytest.raises(GLib.Error, match=message):
        library.quantize(branching_net(), SAMPLES, **{option: name})
