<?xml version="1.0" encoding="UTF-8"?>
<gresources>
  <gresource prefix="/qcore/report">
    <file>qc-report.css</file>
  </gresource>
</gresources>
