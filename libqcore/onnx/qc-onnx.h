/* ONNX files to graphs and back. */
#pragma once

#include "graph/qc-graph.h"

/* The graph as the file has it, before qc_graph_optimize(). Errors name the file. */
QcGraph *qc_onnx_read(const char *path, GError **error);

/* Equal graphs give equal bytes. */
GBytes *qc_onnx_serialize(const QcGraph *graph, GError **error);
