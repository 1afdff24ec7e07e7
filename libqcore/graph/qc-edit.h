/* Small steps that passes and upgrades are written in. qc_graph_tidy() clears up after them. */
#pragma once

#include "base/qc-error.h"
#include "graph/qc-op.h"

void qc_value_free(QcValue *value);
void qc_node_free(QcNode *node);
void qc_attribute_unref(gpointer attribute);

void qc_value_set_constant(QcValue *value, QcTensor *tensor);
/* Drops what inference knew of the elements. */
void qc_value_forget(QcValue *value);
/* The elements, if constant or inferred. `value` may be NULL. */
QcTensor *qc_value_elements(const QcValue *value);
/* The elements of a float32 constant, or NULL. `value` may be NULL. */
const float *qc_value_floats(const QcValue *value);

/* Whether the value is a constant, or a dequantized one. */
gboolean qc_value_is_weights(const QcValue *value);

/* `node` may be NULL. */
gboolean qc_node_is(const QcNode *node, const char *op);
QcValue *qc_node_output(const QcNode *node, guint index);
/* FALSE once the node has handed over its outputs. */
gboolean qc_node_is_live(const QcNode *node);
void qc_node_prefix_error(const QcNode *node, GError **error);
void qc_node_trim_inputs(QcNode *node, guint count);
void qc_node_detach(QcNode *node);
/* Keeps the name and ports, and drops the attributes. */
void qc_node_become(QcNode *node, const char *op);

/* Whether one port reads the value, and the graph does not return it. */
gboolean qc_graph_has_one_use(const QcGraph *graph, const QcValue *value);
void qc_value_redirect_uses(QcValue *from, QcValue *to);
/* Removes a node whose output equals its first input. FALSE when both names must stay. */
gboolean qc_graph_bypass(QcGraph *graph, QcNode *node);

/* New values are named "<stem>_<role>". */
QcValue *qc_graph_derive_value(QcGraph *graph, const char *stem, const char *role);
QcValue *qc_graph_derive_constant(QcGraph *graph, const char *stem, const char *role,
                                  QcTensor *tensor);
QcValue *qc_graph_derive_scalar(QcGraph *graph, const char *stem, const char *role, float number);
/* A new node and its output, both named "<stem>_<role>". `second` may be NULL. */
QcNode *qc_graph_derive_node(QcGraph *graph, const char *op, const char *stem, const char *role,
                             QcValue *first, QcValue *second);

/* Puts a new node behind an output. It takes over the value, and reads a new one from `node`. */
QcNode *qc_graph_append_node(QcGraph *graph, QcNode *node, guint index, const char *op,
                             const char *role);
/* Puts a new node ahead of an input. */
QcNode *qc_graph_prepend_node(QcGraph *graph, QcNode *node, guint index, const char *op,
                              const char *role);
/* Leaves a node's output as a constant, without a producer. */
void qc_node_fix_output(QcNode *node, guint index, QcTensor *tensor);

/* A copy of a few elements. */
QcTensor *qc_tensor_from(QcDType dtype, const QcShape *shape, gconstpointer data);
/* The same elements in a shape of the same size. */
QcTensor *qc_tensor_reshaped(const QcTensor *tensor, const QcShape *shape);

/* These give a node a new constant input, and leave the old one to its other users. */
void qc_node_feed(QcGraph *graph, QcNode *node, guint index, const char *role, QcTensor *tensor);
void qc_node_feed_ints(QcGraph *graph, QcNode *node, guint index, const char *role,
                       const gint64 *values, gsize count);
void qc_node_feed_floats(QcGraph *graph, QcNode *node, guint index, const char *role,
                         const float *values, gsize count);
/* These turn an attribute, where present, into a constant input. */
void qc_node_move_ints_to_input(QcGraph *graph, QcNode *node, const char *name, guint index);
void qc_node_move_float_to_input(QcGraph *graph, QcNode *node, const char *name, guint index);

/* Gives every node a name of its own, and keeps those that are. */
void qc_graph_name_nodes(QcGraph *graph);
