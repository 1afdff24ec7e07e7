/* A module that adds a platform and a format. examples/extension.py does the same in Python. */
#pragma once

#include <qcore.h>

G_DECLARE_FINAL_TYPE(ExamplePlatform, example_platform, EXAMPLE, PLATFORM, QcPlatform)
G_DECLARE_FINAL_TYPE(ExampleExporter, example_exporter, EXAMPLE, EXPORTER, QcExporter)
