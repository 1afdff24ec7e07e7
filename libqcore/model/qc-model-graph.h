/* A model's graph, for importers and exporters that are written in C. */
#pragma once

#include "graph/qc-graph.h"
#include "model/qc-model.h"

G_BEGIN_DECLS

/* Keys of the graph's metadata. */
#define QC_KEY_PREPROCESS "qcore.preprocess"
#define QC_KEY_SAMPLES "qcore.samples"
#define QC_KEY_PLATFORM "qcore.platform"

/* Optimizes `graph`, which nobody may change afterwards. Errors start with `name`. */
QC_API QcModel *qc_model_new(const char *name, QcGraph *graph, GError **error);
/* For the importer that has just made the model: it applied a rule that is fitted to particular
 * models to `subject`, a node or tensor. `qcore inspect` lists these. */
QC_API void qc_model_note_rule(QcModel *self, const char *name, const char *summary,
                               const char *subject);

/* The graph that runs: in QDQ, if it is quantized. qc_graph_lift() makes a quantized graph of it.
 */
QC_API const QcGraph *qc_model_get_graph(QcModel *self);
/* The graph that the model's port configs speak of; the same as above if it has none. */
QC_API const QcGraph *qc_model_get_float_graph(QcModel *self);

G_END_DECLS
