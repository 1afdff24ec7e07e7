<?xml version="1.0" encoding="UTF-8"?>
<gresources>
  <gresource prefix="/qcore/platforms">
    <file>onnxruntime.ini</file>
  </gresource>
</gresources>
