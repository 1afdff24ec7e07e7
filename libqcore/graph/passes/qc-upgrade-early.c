/* What opsets below 7 did differently, for all operators alike. */
#include "graph/passes/qc-rules.h"

/* Gives the second input trailing axes of size 1, so that its first lines up with `axis`. */
static gboolean
align_second_input(QcGraph *graph, QcNode *node, gint64 axis, GError **error)
{
  int rank = node->inputs[0]->shape.rank, own_rank = node->inputs[1]->shape.rank, first;
  gint64 added[QC_MAX_RANK];
  int count = 0;

  if (rank < 0 || own_rank < 0)
    return qc_unsupported(error, "broadcasting along an axis needs inputs of known rank");
  if (!qc_resolve_axis(axis, rank, &first, error))
    return FALSE;
  for (; first + own_rank + count < rank; count++)
    added[count] = own_rank + count;
  if (count > 0)
    qc_node_feed_ints(graph, qc_graph_prepend_node(graph, node, 1, "Unsqueeze", "aligned"), 1,
                      "axes", added, count);
  return TRUE;
}

static gboolean
upgrade_broadcast(QcGraph *graph, QcNode *node, GError **error)
{
  if (!qc_op_is_pointwise(node->op) || !qc_node_input(node, 1))
    return TRUE;

  gboolean has_axis = qc_node_get_attribute(node, "axis", QC_ATTRIBUTE_INT) != NULL;
  gint64 axis = qc_node_get_int(node, "axis", 1);
  /* A list of slopes had one for each channel. */
  gboolean has_slopes = qc_node_is(node, "PRelu") && node->inputs[1]->shape.rank == 1 &&
                        node->inputs[0]->shape.rank > 1;

  qc_node_remove_attribute(node, "axis");
  return has_axis || has_slopes ? align_second_input(graph, node, axis, error) : TRUE;
}

static void
upgrade_cast(QcNode *node)
{
  const char *name = qc_node_get_string(node, "to", NULL);

  if (!name)
    return;

  g_autofree char *lower = g_ascii_strdown(name, -1);
  if (g_str_equal(lower, "float") || g_str_equal(lower, "float16"))
    qc_node_set_int(node, "to", QC_DTYPE_FLOAT32);
  else if (g_str_equal(lower, "double"))
    qc_node_set_int(node, "to", QC_DTYPE_FLOAT64);
  else
    qc_node_set_int(node, "to", qc_dtype_from_name(lower));
}

gboolean
qc_node_upgrade_to_opset_7(QcGraph *graph, QcNode *node, GError **error)
{
  static const char *const dropped[] = {"broadcast", "consumed_inputs", "is_test",
                                        "output_sequence"};

  if (qc_node_is(node, "Tile") && node->opset < 6)
    return qc_unsupported(error, "the Tile of opsets below 6 is not supported");
  if (qc_node_is(node, "Cast"))
    upgrade_cast(node);
  if (qc_node_is(node, "Concat"))
    qc_node_set_int(node, "axis", qc_node_get_int(node, "axis", 1));
  if (qc_node_is(node, "Pad"))
    qc_node_move_ints_to_input(graph, node, "paddings", 1);
  if (qc_node_is(node, "Reshape"))
    qc_node_move_ints_to_input(graph, node, "shape", 1);
  if (qc_node_is(node, "Upsample") && qc_node_get_float(node, "width_scale", 0) > 0) {
    float scales[] = {1, 1, qc_node_get_float(node, "height_scale", 1),
                      qc_node_get_float(node, "width_scale", 1)};
    qc_node_set_floats(node, "scales", scales, G_N_ELEMENTS(scales));
    qc_node_remove_attribute(node, "height_scale");
    qc_node_remove_attribute(node, "width_scale");
  }
  for (gsize i = 0; i < G_N_ELEMENTS(dropped); i++)
    qc_node_remove_attribute(node, dropped[i]);
  return qc_node_input(node, 0) ? upgrade_broadcast(graph, node, error) : TRUE;
}
