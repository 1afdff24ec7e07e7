/* Attention as vision transformers use it, written out as products and a Softmax. */
#include "graph/ops/qc-ops.h"

#include <math.h>

enum {
  QUERY,
  KEY,
  VALUE,
  MASK,
};

static QcNode *
add_step(QcGraph *graph, const QcNode *node, const char *op, const char *role, QcValue *first,
         QcValue *second)
{
  return qc_graph_derive_node(graph, op, node->name, role, first, second);
}

static QcValue *
transpose(QcGraph *graph, const QcNode *node, QcValue *value, const gint64 perm[4])
{
  QcNode *step = add_step(graph, node, "Transpose", "transposed", value, NULL);

  qc_node_set_ints(step, "perm", perm, 4);
  return step->outputs[0];
}

static const gint64 swap_heads[] = {0, 2, 1, 3};

/* As (batch, heads, tokens, features). With three axes, the heads are packed into the last. */
static QcValue *
read_operand(QcGraph *graph, const QcNode *node, guint index, gint64 heads)
{
  if (node->inputs[index]->shape.rank == 4)
    return node->inputs[index];

  QcNode *step = add_step(graph, node, "Reshape", "heads", node->inputs[index], NULL);
  qc_node_feed_ints(graph, step, 1, "sizes", (const gint64[]){0, 0, heads, -1}, 4);
  return transpose(graph, node, step->outputs[0], swap_heads);
}

static QcValue *
apply_mask(QcGraph *graph, const QcNode *node, QcValue *scores)
{
  QcValue *mask = qc_node_input(node, MASK);

  if (!mask)
    return scores;
  if (mask->dtype != QC_DTYPE_BOOL)
    return add_step(graph, node, "Add", "masked", scores, mask)->outputs[0];

  QcNode *step = add_step(graph, node, "Where", "masked", mask, scores);
  qc_node_set_input(step, 2, qc_graph_derive_scalar(graph, node->name, "hidden", -INFINITY));
  return step->outputs[0];
}

static gboolean
is_plain(const QcNode *node)
{
  for (guint i = 0; i < node->attributes->len; i++) {
    const char *name = ((const QcAttribute *)node->attributes->pdata[i])->name;
    if (g_str_has_suffix(name, "window_size") && qc_node_get_int(node, name, -1) >= 0)
      return FALSE;
  }
  return node->n_inputs <= MASK + 1 && !qc_node_get_int(node, "is_causal", 0) &&
         qc_node_get_float(node, "softcap", 0) == 0;
}

static gboolean
expand_attention(QcGraph *graph, QcNode *node, int opset, GError **error)
{
  const QcShape *shape = &node->inputs[QUERY]->shape;
  gboolean packed = shape->rank == 3;
  gint64 heads = packed ? qc_node_get_int(node, "q_num_heads", 0) : 1;
  gint64 features = shape->rank >= 3 && heads > 0 ? shape->dims[shape->rank - 1] / heads : 0;
  float scale = qc_node_get_float(node, "scale", features > 0 ? 1 / sqrtf(features) : NAN);

  if (!is_plain(node))
    return qc_unsupported(error, "causal, windowed, capped and cached attention are not supported");
  if ((!packed && shape->rank != 4) || heads < 1 || isnan(scale))
    return qc_unsupported(error, "the number and size of its heads must be known");

  gint64 key_heads = qc_node_get_int(node, "kv_num_heads", heads);
  QcValue *query =
      add_step(graph, node, "Mul", "query", read_operand(graph, node, QUERY, heads), NULL)
          ->outputs[0];
  qc_node_set_input(query->producer, 1, qc_graph_derive_scalar(graph, node->name, "scale", scale));

  QcValue *key = transpose(graph, node, read_operand(graph, node, KEY, key_heads),
                           (const gint64[]){0, 1, 3, 2});
  QcValue *scores =
      apply_mask(graph, node, add_step(graph, node, "MatMul", "scores", query, key)->outputs[0]);
  QcValue *shares = add_step(graph, node, "Softmax", "shares", scores, NULL)->outputs[0];
  QcValue *value = read_operand(graph, node, VALUE, key_heads);

  qc_node_become(node, "MatMul");
  qc_node_trim_inputs(node, 0);
  qc_node_set_input(node, 0, shares);
  qc_node_set_input(node, 1, value);
  if (packed) {
    qc_node_feed_ints(graph, qc_graph_append_node(graph, node, 0, "Reshape", "joined"), 1, "sizes",
                      (const gint64[]){0, 0, -1}, 3);
    qc_node_set_ints(qc_graph_append_node(graph, node, 0, "Transpose", "tokens"), "perm",
                     swap_heads, 4);
  }
  return TRUE;
}

const QcOp qc_attention_ops[] = {
    {"Attention", QC_INPUTS(3, 7), .upgrade = expand_attention},
    {0},
};
