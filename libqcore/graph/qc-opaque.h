/* Operators that qcore does not have. Their nodes are read and written as they are, so that a model
 * can be cut ahead of them, or have its weights quantized. Only running them is refused. */
#pragma once

#include "graph/qc-op.h"

typedef struct {
  const char *domain; /* empty for ONNX's own */
  const char *type;
  gint64 version; /* of the domain */
} QcOpName;

/* The entry lives as long as the process, as those of the table do. NULL when too many are known
 * already, or a name is too long. */
const QcOp *qc_op_intern_opaque(const QcOpName *name);
/* NULL for an operator of the table. */
const QcOpName *qc_op_get_opaque_name(const QcOp *op);

/* Fails with a list of all such operators in the graph, and of the tensors to cut it at. */
gboolean qc_graph_check_operators(const QcGraph *graph, GError **error);
/* After another failure, which may well follow from them, puts that list ahead of `error`. */
void qc_graph_blame_operators(const QcGraph *graph, GError **error);
