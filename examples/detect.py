"""Prints what a detector finds in each frame of a video, as one line of JSON.

Usage: detect.py MODEL VIDEO [PROPERTY=VALUE...], with qinfer's properties
"""

import json
import sys

import gi

gi.require_versions({"Gst": "1.0", "QCoreGst": "1.0"})
from gi.repository import Gst, QCoreGst  # noqa: E402

FIELDS = ("label", "confidence", "x", "y", "w", "h")

model, video, *settings = sys.argv[1:]
Gst.init(None)
pipeline = Gst.parse_launch(
    "filesrc name=file ! decodebin ! videoconvert ! qinfer name=net ! fakesink"
)
pipeline.get_by_name("file").props.location = video
net = pipeline.get_by_name("net")
net.props.model = model
for setting in settings:
    name, value = setting.split("=", 1)
    if not net.find_property(name):
        sys.exit(f"qinfer has no property {name}")
    Gst.util_set_object_arg(net, name, value)

pipeline.set_state(Gst.State.PLAYING)
try:
    while (
        message := pipeline.get_bus().timed_pop(Gst.CLOCK_TIME_NONE)
    ).type != Gst.MessageType.EOS:
        if message.type == Gst.MessageType.ERROR:
            sys.exit(message.parse_error()[0].message)
        if message.has_name("qcore-results"):
            found = QCoreGst.message_get_results(message)
            objects = [{key: one.get_value(key) for key in FIELDS} for one in found]
            seconds = message.get_structure().get_value("stream-time") / Gst.SECOND
            print(json.dumps({"seconds": seconds, "objects": objects}))
finally:
    pipeline.set_state(Gst.State.NULL)
