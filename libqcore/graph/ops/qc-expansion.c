#include "graph/ops/qc-expansion.h"

#include <math.h>

QcValue *
qc_expand(QcExpansion in, const char *op, QcValue *first, QcValue *second)
{
  g_autofree char *role = g_ascii_strdown(op, -1);

  return qc_graph_derive_node(in.graph, op, in.node->name, role, first, second)->outputs[0];
}

QcValue *
qc_expand_ints(QcExpansion in, const char *op, QcValue *first, const gint64 *items, gsize count)
{
  QcValue *result = qc_expand(in, op, first, NULL);

  qc_node_feed_ints(in.graph, result->producer, 1, "list", items, count);
  return result;
}

QcValue *
qc_expand_float(QcExpansion in, const char *op, QcValue *first, float number)
{
  return qc_expand(in, op, first,
                   qc_graph_derive_scalar(in.graph, in.node->name, "number", number));
}

QcValue *
qc_expand_scalar(QcExpansion in, gint64 number)
{
  g_autoptr(QcTensor) tensor = qc_tensor_from(QC_DTYPE_INT64, &(QcShape){0}, &number);

  return qc_graph_derive_constant(in.graph, in.node->name, "number", tensor);
}

QcValue *
qc_expand_cast(QcExpansion in, QcValue *value, QcDType dtype)
{
  QcValue *result = qc_expand(in, "Cast", value, NULL);

  qc_node_set_int(result->producer, "to", dtype);
  return result;
}

QcValue *
qc_expand_transpose(QcExpansion in, QcValue *value, const gint64 *perm, int rank)
{
  QcValue *result = qc_expand(in, "Transpose", value, NULL);

  qc_node_set_ints(result->producer, "perm", perm, rank);
  return result;
}

QcValue *
qc_expand_size(QcExpansion in, QcValue *value, int axis)
{
  QcValue *shape = qc_expand(in, "Shape", value, NULL);

  return qc_expand(in, "Gather", shape, qc_expand_scalar(in, axis));
}

QcValue *
qc_expand_mean(QcExpansion in, QcValue *value, const gint64 *axes, gsize count)
{
  QcValue *result = qc_expand(in, "ReduceMean", value, NULL);

  qc_node_set_ints(result->producer, "axes", axes, count);
  return result;
}

QcValue *
qc_expand_gelu(QcExpansion in, QcValue *value, gboolean with_tanh)
{
  QcValue *gate;

  if (with_tanh) {
    QcValue *cube = qc_expand_float(in, "Mul", qc_expand_float(in, "Pow", value, 3), 0.044715f);
    QcValue *sum = qc_expand(in, "Add", value, cube);
    gate = qc_expand(in, "Tanh", qc_expand_float(in, "Mul", sum, sqrtf(2 / G_PI)), NULL);
  } else {
    gate = qc_expand(in, "Erf", qc_expand_float(in, "Div", value, G_SQRT2), NULL);
  }
  gate = qc_expand_float(in, "Add", gate, 1);
  return qc_expand_float(in, "Mul", qc_expand(in, "Mul", value, gate), 0.5f);
}

gboolean
qc_expansion_finish(QcExpansion in, QcValue *result)
{
  QcNode *last = result->producer;

  g_free(last->name);
  last->name = g_strdup(in.node->name);
  qc_node_set_output(last, 0, in.node->outputs[0]);
  qc_node_detach(in.node);
  return TRUE;
}
