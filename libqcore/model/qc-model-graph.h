/* A model's graph, for importers and exporters that are written in C. */
#pragma once

#include "graph/qc-graph.h"
#include "model/qc-model.h"

G_BEGIN_DECLS

/* Optimizes `graph`, which nobody may change afterwards. Errors start with `name`. */
QC_API QcModel *qc_model_new(const char *name, QcGraph *graph, GError **error);

/* The graph that runs: with QuantizeLinear and DequantizeLinear nodes, if it is quantized. */
QC_API const QcGraph *qc_model_get_graph(QcModel *self);
/* The graph that the model's port configs speak of; the same as above if it has none. */
QC_API const QcGraph *qc_model_get_float_graph(QcModel *self);

G_END_DECLS
