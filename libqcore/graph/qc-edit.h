/* The part of the graph builder that only the library uses. */
#pragma once

#include "base/qc-error.h"
#include "graph/qc-builder.h"

void qc_value_free(QcValue *value);
void qc_node_free(QcNode *node);
void qc_attribute_unref(gpointer attribute);

/* As qc_graph_add_node(), for an operator that need not be in the table. */
QcNode *qc_graph_add_op_node(QcGraph *graph, const QcOp *op, const char *name);
void qc_node_set_strings(QcNode *node, const char *name, const char *const *texts, gsize count);

/* Drops what inference knew of the elements. */
void qc_value_forget(QcValue *value);
/* The elements, if constant or inferred. `value` may be NULL. */
QcTensor *qc_value_elements(const QcValue *value);
/* Whether the value is a constant, or a dequantized one. */
gboolean qc_value_is_weights(const QcValue *value);

/* FALSE once the node has handed over its outputs. */
gboolean qc_node_is_live(const QcNode *node);
void qc_node_prefix_error(const QcNode *node, GError **error);
/* Leaves a node's output as a constant, without a producer. */
void qc_node_fix_output(QcNode *node, guint index, QcTensor *tensor);
/* These turn an attribute, where present, into a constant input. */
void qc_node_move_ints_to_input(QcGraph *graph, QcNode *node, const char *name, guint index);
void qc_node_move_float_to_input(QcGraph *graph, QcNode *node, const char *name, guint index);

/* Gives a unique name to each node that lacks one. */
void qc_graph_name_nodes(QcGraph *graph);
