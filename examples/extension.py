"""Adds a platform and a format at run time, and uses both by name in a pipeline.

Usage: extension.py MODEL IMAGES OUT.onnx OUT.txt
"""

import sys
from pathlib import Path

import gi

gi.require_version("Gst", "1.0")
gi.require_version("QCore", "1.0")
from gi.repository import GLib, Gst, QCore  # noqa: E402


class ConvOutputs(QCore.Platform):  # type: ignore[misc]
    """A target that rounds the output of each Conv, and nothing else."""

    def __init__(self) -> None:
        super().__init__()
        self.set_properties(operators="Conv", fusable="Relu,Clip", float_outputs=False)

    def do_configure(self, port: QCore.PortConfig) -> None:
        if port.get_role() == QCore.PortRole.OUTPUT:
            port.set_properties(state=QCore.PortState.ACTIVE, bits=8, min=-128, max=127)
            port.set_properties(per_channel=False, symmetric=True)
            port.set_properties(method="percentile", rounding=QCore.Rounding.HALF_EVEN)


def describe(port: QCore.PortConfig) -> str:
    scales = " ".join(f"{scale:.9g}" for scale in port.get_scales())
    offsets = " ".join(map(str, port.get_zero_points()))
    return (
        f"{port.get_node()}: {port.get_tensor()}\n"
        f"Quant State: {'ACTIVATED' if scales else 'FP32'}\n"
        f"Scale: {scales or None}\n"
        f"Offset: {offsets or None}\n"
    )


class PortList(QCore.Exporter):  # type: ignore[misc]
    """A format of two files: four lines for each port, and the float graph."""

    def do_check(self, model: QCore.Model, location: str, config_location: str | None) -> bool:
        if not config_location:
            message = f"{location}: this format needs a config-location too"
            raise GLib.Error.new_literal(QCore.error_quark(), message, QCore.Error.INVALID_OPTION)
        return True

    def do_write(self, model: QCore.Model, location: str, config_location: str) -> bool:
        Path(config_location).write_text("".join(map(describe, model.list_ports())), "utf-8")
        QCore.Exporter.find("onnx-float", None).write(model, location, None)
        return True


def main(model: str, images: str, location: str, config_location: str) -> None:
    Gst.init(None)
    QCore.registry_add("conv-outputs", ConvOutputs)
    QCore.registry_add("port-list", PortList)

    pipeline = Gst.parse_launch(
        "qimagesrc name=source ! qimagedec ! qpreprocess ! qobserve name=observer"
        " ! qquantize platform=conv-outputs ! qexport name=exporter format=port-list"
    )
    pipeline.get_by_name("source").set_properties(location=images)
    pipeline.get_by_name("observer").set_properties(model=model)
    exporter = pipeline.get_by_name("exporter")
    exporter.set_properties(location=location, config_location=config_location)

    pipeline.set_state(Gst.State.PLAYING)
    endings = Gst.MessageType.EOS | Gst.MessageType.ERROR
    message = pipeline.get_bus().timed_pop_filtered(Gst.CLOCK_TIME_NONE, endings)
    pipeline.set_state(Gst.State.NULL)
    if message.type == Gst.MessageType.ERROR:
        sys.exit(message.parse_error()[0].message)


if __name__ == "__main__":
    main(*sys.argv[1:])
