<?xml version="1.0" encoding="UTF-8"?>
<gresources>
  <gresource prefix="/qcore/platforms">
    <file>avx2.ini</file>
    <file>litert.ini</file>
    <file>mnn-asymmetric.ini</file>
    <file>mnn.ini</file>
    <file>ncnn.ini</file>
    <file>onnxruntime-avx2.ini</file>
    <file>onnxruntime.ini</file>
    <file>openvino.ini</file>
    <file>tensorrt.ini</file>
  </gresource>
</gresources>
