#!/bin/bash
# Does the main job with an installed qcore in four ways, which must write the same file. It needs
# only this folder, gst-launch-1.0, PyGObject, a C compiler and pkg-config.
set -euo pipefail

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
cd "$work"
cp -r "$here"/stored/0.1.0/{net.onnx,photos} .

qcore quantize net.onnx photos -o command.onnx
qcore calibrate net.onnx photos -o net.qcal
qcore list | grep '^Importers.*paddle'
qcore list | grep '^Importers.*tflite'

gst-launch-1.0 -q qimagesrc location=photos ! qimagedec ! qpreprocess ! qobserve model=net.onnx \
  ! qquantize ! qexport location=pipeline.onnx

/usr/bin/python3 - <<'PYTHON'
import gi

gi.require_versions({"QCore": "1.0", "QCoreGst": "1.0"})
from gi.repository import QCore, QCoreGst

model = QCore.Model.load("net.onnx").with_statistics(QCore.Statistics.load(["net.qcal"]))
QCore.Exporter.find("onnx", None).write(QCore.Quantizer().run(model), "python.onnx", None)
PYTHON

read -ra flags < <(pkg-config --cflags --libs qcore-gst-1.0)
cc -Wall -Werror "$here/main-job.c" "${flags[@]}" -o main-job
./main-job net.onnx net.qcal c.onnx

for way in pipeline python c; do
  cmp command.onnx "$way.onnx"
done
echo "The command, the plugin, Python and C agree."
