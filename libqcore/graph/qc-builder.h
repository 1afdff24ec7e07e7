/* Building and rewriting graphs, for importers, exporters and passes. Call qc_graph_tidy() when
 * done: it drops what was left unused and restores the running order. */
#pragma once

#include "graph/qc-op.h"

G_BEGIN_DECLS

/* A tensor with a copy of `data`, for small constants. */
QC_API QcTensor *qc_tensor_from(QcDType dtype, const QcShape *shape, gconstpointer data);
/* The same elements in a shape of the same size. */
QC_API QcTensor *qc_tensor_reshaped(const QcTensor *tensor, const QcShape *shape);

QC_API void qc_value_set_constant(QcValue *value, QcTensor *tensor);
/* The elements of a float32 constant, or NULL. `value` may be NULL. */
QC_API const float *qc_value_floats(const QcValue *value);
/* Whether one port reads the value, and the graph does not return it. */
QC_API gboolean qc_graph_has_one_use(const QcGraph *graph, const QcValue *value);
/* Makes every node that reads `from` read `to`. The graph's outputs stay as they are. */
QC_API void qc_value_redirect_uses(QcValue *from, QcValue *to);

/* `node` may be NULL. */
QC_API gboolean qc_node_is(const QcNode *node, const char *op);
/* NULL when the output is left out. */
QC_API QcValue *qc_node_output(const QcNode *node, guint index);
/* Keeps the first `count` inputs. */
QC_API void qc_node_trim_inputs(QcNode *node, guint count);
/* Disconnects all ports. */
QC_API void qc_node_detach(QcNode *node);
/* Changes the operator. Keeps the name and ports, and drops the attributes. */
QC_API void qc_node_become(QcNode *node, const char *op);
/* Removes a node whose output equals its first input. FALSE when both names must stay. */
QC_API gboolean qc_graph_bypass(QcGraph *graph, QcNode *node);
/* Computes the first output of an inferred node whose inputs are all constants. */
QC_API QcTensor *qc_node_compute_constant(const QcNode *node, GError **error);

/* New values are named "<stem>_<role>". */
QC_API QcValue *qc_graph_derive_value(QcGraph *graph, const char *stem, const char *role);
QC_API QcValue *qc_graph_derive_constant(QcGraph *graph, const char *stem, const char *role,
                                         QcTensor *tensor);
QC_API QcValue *qc_graph_derive_scalar(QcGraph *graph, const char *stem, const char *role,
                                       float number);
/* A new node and its output, both named "<stem>_<role>". `second` may be NULL. */
QC_API QcNode *qc_graph_derive_node(QcGraph *graph, const char *op, const char *stem,
                                    const char *role, QcValue *first, QcValue *second);
/* Puts a new node behind an output. It takes over the value, and reads a new one from `node`. */
QC_API QcNode *qc_graph_append_node(QcGraph *graph, QcNode *node, guint index, const char *op,
                                    const char *role);
/* Puts a new node ahead of an input. */
QC_API QcNode *qc_graph_prepend_node(QcGraph *graph, QcNode *node, guint index, const char *op,
                                     const char *role);

/* These give a node a new constant input, and leave the old one to its other users. */
QC_API void qc_node_feed(QcGraph *graph, QcNode *node, guint index, const char *role,
                         QcTensor *tensor);
QC_API void qc_node_feed_ints(QcGraph *graph, QcNode *node, guint index, const char *role,
                              const gint64 *values, gsize count);
QC_API void qc_node_feed_floats(QcGraph *graph, QcNode *node, guint index, const char *role,
                                const float *values, gsize count);

G_END_DECLS
