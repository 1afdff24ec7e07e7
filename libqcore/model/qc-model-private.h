#pragma once

#include "model/qc-model-graph.h"
#include "quantize/qc-scheme.h"

struct _QcModel {
  GObject parent;
  char *name;
  char **files;                /* the name, and the files that came with it */
  QcGraph *graph;              /* what runs, and what is exported as ONNX */
  guint64 hash;                /* of the network as it was imported */
  GPtrArray *inputs, *outputs; /* QcTensorInfo */
  QcInputHint input_hint;
  QcPreprocess *preprocess;
  QcStatistics *statistics;
  guint64 n_samples;
  QcScheme *scheme;        /* only where this process quantized the model */
  QcModel *source;         /* with `scheme`: the float model that was quantized */
  GObject *options;        /* with `scheme`: a copy of the QcQuantizer that did it */
  QcScheme *loaded_scheme; /* read from a quantized file, when it is first asked for */
  GPtrArray *import_rules; /* GStrv: the name, summary and subject of a rule; may be NULL */
};

/* A model that shares everything with `self`, for its maker to change before anyone sees it. */
QcModel *qc_model_derive(QcModel *self);
/* The ports of a quantized model, whether this process made it or loaded it; NULL for a float one.
 */
const QcScheme *qc_model_get_scheme(QcModel *self);
/* A QcTensorInfo for each QcValue. */
GPtrArray *qc_describe_ports(const GPtrArray *values);
/* Notes in freshly made `inputs` which of them have no batch axis. */
void qc_model_mark_batch_axes(QcModel *self);
/* Fails, naming the model, unless it is float or another tool has left it partly quantized. */
gboolean qc_model_check_quantizable(QcModel *self, GError **error);
/* Fails, naming the model, if it is quantized already. */
gboolean qc_model_check_float(QcModel *self, GError **error);
/* `graph`, which belongs to the model, as ONNX with the model's preprocessing and sample count. */
gboolean qc_model_write_onnx(QcModel *self, const QcGraph *graph, const char *path, GError **error);

/* qc-input-shapes.c: for each input of `graph`, the static shape of one run, from all that the
 * model knows. Sizes that are still free become `fallback`; with 0 they are an error. */
QcShape *qc_model_choose_shapes(QcModel *self, const QcGraph *graph, gint64 fallback,
                                GError **error);

/* qc-fingerprint.c */
guint64 qc_graph_fingerprint(const QcGraph *graph);
