/* The inference.yml of a PaddleX model. */
#pragma once

#include "graph/qc-graph.h"

/* Stores its preprocessing and its labels in the graph's metadata. Errors name the file. */
gboolean pd_config_read(const char *path, QcGraph *graph, GError **error);
