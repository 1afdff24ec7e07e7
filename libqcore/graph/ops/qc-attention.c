/* Attention as vision transformers use it, written out as products and a Softmax. */
#include "graph/ops/qc-ops.h"

#include <math.h>

#define MAX_HEADS 4096

enum {
  QUERY,
  KEY,
  VALUE,
  MASK,
};

static QcNode *
add_part(QcGraph *graph, const QcNode *node, const char *op, const char *role, QcValue *first,
         QcValue *second)
{
  return qc_graph_derive_node(graph, op, node->name, role, first, second);
}

static QcValue *
transpose(QcGraph *graph, const QcNode *node, QcValue *value, const gint64 perm[4])
{
  QcNode *part = add_part(graph, node, "Transpose", "transposed", value, NULL);

  qc_node_set_ints(part, "perm", perm, 4);
  return part->outputs[0];
}

static const gint64 swap_heads[] = {0, 2, 1, 3};

/* As (batch, heads, tokens, features). With three axes, the heads are packed into the last. */
static QcValue *
read_operand(QcGraph *graph, const QcNode *node, guint index, gint64 heads)
{
  if (node->inputs[index]->shape.rank == 4)
    return node->inputs[index];

  QcNode *part = add_part(graph, node, "Reshape", "heads", node->inputs[index], NULL);
  qc_node_feed_ints(graph, part, 1, "sizes", (const gint64[]){0, 0, heads, -1}, 4);
  return transpose(graph, node, part->outputs[0], swap_heads);
}

/* In grouped attention, each head of the keys and values serves several heads of the queries. */
static QcValue *
repeat_heads(QcGraph *graph, const QcNode *node, QcValue *value, gint64 heads, gint64 query_heads)
{
  if (heads <= 1 || query_heads <= heads)
    return value;

  g_autofree gint64 *sources = g_new(gint64, query_heads);
  for (gint64 head = 0; head < query_heads; head++)
    sources[head] = head / (query_heads / heads);

  QcNode *gather = add_part(graph, node, "Gather", "repeated", value, NULL);
  qc_node_feed_ints(graph, gather, 1, "heads", sources, query_heads);
  qc_node_set_int(gather, "axis", 1);
  return gather->outputs[0];
}

static gint64
count_heads(const QcNode *node, guint index)
{
  const QcShape *shape = &node->inputs[index]->shape;

  if (shape->rank == 4)
    return shape->dims[1];
  return qc_node_get_int(node, index == QUERY ? "q_num_heads" : "kv_num_heads", 0);
}

static QcValue *
apply_mask(QcGraph *graph, const QcNode *node, QcValue *scores)
{
  QcValue *mask = qc_node_input(node, MASK);

  if (!mask)
    return scores;
  if (mask->dtype != QC_DTYPE_BOOL)
    return add_part(graph, node, "Add", "masked", scores, mask)->outputs[0];

  QcNode *part = add_part(graph, node, "Where", "masked", mask, scores);
  qc_node_set_input(part, 2, qc_graph_derive_scalar(graph, node->name, "hidden", -INFINITY));
  return part->outputs[0];
}

/* A query that the mask hides all keys from attends to nothing, where Softmax gives NaN. */
static QcValue *
zero_hidden_rows(QcGraph *graph, const QcNode *node, QcValue *shares)
{
  QcValue *hidden = add_part(graph, node, "IsNaN", "hidden_rows", shares, NULL)->outputs[0];
  QcValue *zero = qc_graph_derive_scalar(graph, node->name, "zero", 0);
  QcNode *where = add_part(graph, node, "Where", "visible_shares", hidden, zero);

  qc_node_set_input(where, 2, shares);
  return where->outputs[0];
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
  gint64 heads = count_heads(node, QUERY), key_heads = count_heads(node, KEY);
  gint64 features = shape->rank >= 3 ? shape->dims[shape->rank - 1] : 0;

  if (packed && heads > 0)
    features /= heads;
  float scale = qc_node_get_float(node, "scale", features > 0 ? 1 / sqrtf(features) : NAN);

  if (!is_plain(node))
    return qc_unsupported(error, "causal, windowed, capped and cached attention are not supported");
  if ((!packed && shape->rank != 4) || heads == 0 || key_heads == 0 || isnan(scale))
    return qc_unsupported(error, "the number and size of its heads must be known");
  if (heads > MAX_HEADS || (heads > 0 && key_heads > 0 && heads % key_heads != 0))
    return qc_invalid(error, "its queries' heads cannot form groups for those of its keys");

  QcValue *query =
      add_part(graph, node, "Mul", "query", read_operand(graph, node, QUERY, heads), NULL)
          ->outputs[0];
  qc_node_set_input(query->producer, 1, qc_graph_derive_scalar(graph, node->name, "scale", scale));

  QcValue *key = read_operand(graph, node, KEY, key_heads);
  key = transpose(graph, node, repeat_heads(graph, node, key, key_heads, heads),
                  (const gint64[]){0, 1, 3, 2});
  QcValue *scores =
      apply_mask(graph, node, add_part(graph, node, "MatMul", "scores", query, key)->outputs[0]);
  QcValue *shares = add_part(graph, node, "Softmax", "shares", scores, NULL)->outputs[0];
  if (qc_node_input(node, MASK))
    shares = zero_hidden_rows(graph, node, shares);

  QcValue *value =
      repeat_heads(graph, node, read_operand(graph, node, VALUE, key_heads), key_heads, heads);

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
