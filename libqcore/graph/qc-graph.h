/* The network: nodes in running order, joined by values, with ONNX's operators and meaning.
 * A graph is edited by one owner, and never changes once a model holds it. */
#pragma once

#include "base/qc-quant-params.h"

G_BEGIN_DECLS

typedef struct _QcNode QcNode;
typedef struct _QcOp QcOp;

typedef struct {
  char *name; /* unique in its graph */
  guint id;   /* its place in QcGraph.values */
  QcDType dtype;
  QcShape shape;
  char *dim_names[QC_MAX_RANK]; /* of an input's or output's dynamic axes; may be NULL */
  char layout[QC_MAX_RANK + 1]; /* a letter per axis; empty when unknown */
  QcTensor *constant;           /* NULL for an activation */
  QcNode *producer;             /* NULL for inputs and constants */
  GPtrArray *consumers;         /* QcNode, once for each use */
  /* What shape inference found out about a small activation's elements: all of them, or some. */
  QcTensor *known, *partial;
  gint64 symbols[QC_MAX_RANK]; /* dynamic sizes that are shown to be equal share one */
  QcQuantParams *quantization; /* only in a quantized graph: see qgraph/qc-quantized-graph.h */
} QcValue;

/* Numbered as in ONNX. */
typedef enum {
  QC_ATTRIBUTE_FLOAT = 1,
  QC_ATTRIBUTE_INT = 2,
  QC_ATTRIBUTE_STRING = 3,
  QC_ATTRIBUTE_TENSOR = 4,
  QC_ATTRIBUTE_GRAPH = 5,
  QC_ATTRIBUTE_FLOATS = 6,
  QC_ATTRIBUTE_INTS = 7,
  QC_ATTRIBUTE_STRINGS = 8,
} QcAttributeType;

/* Immutable, and shared between copies of a node. */
typedef struct {
  char *name;
  QcAttributeType type;
  gsize count;   /* of numbers */
  gpointer data; /* float, gint64, a string, a GStrv, a QcTensor or a QcGraph */
} QcAttribute;

struct _QcNode {
  char *name;
  guint id; /* its place in QcGraph.nodes */
  const QcOp *op;
  int opset; /* the version whose meaning the node has */
  guint n_inputs, n_outputs;
  QcValue **inputs, **outputs; /* NULL where an optional one is left out */
  GPtrArray *attributes;       /* QcAttribute */
};

typedef struct {
  char *name;
  int opset;
  GPtrArray *nodes;            /* QcNode, producers first */
  GPtrArray *values;           /* QcValue */
  GPtrArray *inputs, *outputs; /* QcValue, borrowed; a constant can be an output, never an input */
  GHashTable *values_by_name;
  GHashTable *metadata; /* string to string */
  GPtrArray *files;     /* paths that the importer read, besides the one that it was given */
  gint64 fold_budget;   /* how many more elements constant folding may compute */
  /* In a subgraph, how many of the last inputs are values of the enclosing graph. Those are also
   * the last inputs of the node that holds it. */
  guint n_captured;
} QcGraph;

QC_API QcGraph *qc_graph_new(const char *name, int opset);
/* The copy has the same ids, and shares the constants' tensors. */
QC_API QcGraph *qc_graph_copy(const QcGraph *graph);
QC_API QcGraph *qc_graph_ref(QcGraph *graph);
QC_API void qc_graph_unref(QcGraph *graph);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QcGraph, qc_graph_unref)

QC_API QcValue *qc_graph_find_value(const QcGraph *graph, const char *name);
QC_API gboolean qc_graph_is_output(const QcGraph *graph, const QcValue *value);

/* A name that is taken gets a numbered suffix. */
QC_API QcValue *qc_graph_add_value(QcGraph *graph, const char *name);
QC_API QcValue *qc_graph_add_constant(QcGraph *graph, const char *name, QcTensor *tensor);
QC_API void qc_graph_rename_value(QcGraph *graph, QcValue *value, const char *name);

/* Appends a node without ports. `op` must be in the operator table. */
QC_API QcNode *qc_graph_add_node(QcGraph *graph, const char *op, const char *name);

/* These grow the port list as needed, and keep `producer` and `consumers` right. */
QC_API void qc_node_set_input(QcNode *node, guint index, QcValue *value);
QC_API void qc_node_set_output(QcNode *node, guint index, QcValue *value);

/* NULL when the input is left out, or is not a constant. */
QC_API QcValue *qc_node_input(const QcNode *node, guint index);
QC_API QcTensor *qc_node_constant(const QcNode *node, guint index);

/* Call after editing: drops what no output needs, restores running order (keeping the present one
 * where it can) and renumbers. Ids of everything else hold until then. Fails on a cycle.
 * A node without a name, or with an earlier node's, gets one of its own. */
QC_API gboolean qc_graph_tidy(QcGraph *graph, GError **error);

QC_API gint64 qc_node_get_int(const QcNode *node, const char *name, gint64 fallback);
QC_API float qc_node_get_float(const QcNode *node, const char *name, float fallback);
QC_API const char *qc_node_get_string(const QcNode *node, const char *name, const char *fallback);
/* NULL when absent. */
QC_API const gint64 *qc_node_get_ints(const QcNode *node, const char *name, gsize *count);
QC_API void qc_node_set_int(QcNode *node, const char *name, gint64 value);
QC_API void qc_node_set_float(QcNode *node, const char *name, float value);
QC_API void qc_node_set_ints(QcNode *node, const char *name, const gint64 *values, gsize count);
QC_API void qc_node_set_string(QcNode *node, const char *name, const char *value);
QC_API void qc_node_set_floats(QcNode *node, const char *name, const float *values, gsize count);
QC_API void qc_node_set_tensor(QcNode *node, const char *name, QcTensor *tensor);
/* NULL when absent, or of another type. */
QC_API const QcAttribute *qc_node_get_attribute(const QcNode *node, const char *name,
                                                QcAttributeType type);
QC_API void qc_node_remove_attribute(QcNode *node, const char *name);
QC_API void qc_node_copy_attributes(QcNode *node, const QcNode *source);

G_END_DECLS
