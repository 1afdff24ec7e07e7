/* Attention and rotary embeddings, as vision transformers use them, written out as plain
 * operators. */
#include "graph/ops/qc-expansion.h"

#include <math.h>

#define MAX_HEADS 4096

enum {
  QUERY,
  KEY,
  VALUE,
  MASK,
};

static const gint64 swap_heads[] = {0, 2, 1, 3};

/* From (batch, tokens, all heads' features) to (batch, heads, tokens, features). */
static QcValue *
split_heads(QcExpansion in, QcValue *value, gint64 heads)
{
  QcValue *split = qc_expand_ints(in, "Reshape", value, (const gint64[]){0, 0, heads, -1}, 4);

  return qc_expand_transpose(in, split, swap_heads, 4);
}

static QcValue *
join_heads(QcExpansion in, QcValue *value)
{
  QcValue *by_token = qc_expand_transpose(in, value, swap_heads, 4);

  return qc_expand_ints(in, "Reshape", by_token, (const gint64[]){0, 0, -1}, 3);
}

static gint64
count_heads(const QcNode *node, guint index)
{
  const QcShape *shape = &node->inputs[index]->shape;

  if (shape->rank == 4)
    return shape->dims[1];
  return MAX(qc_node_get_int(node, index == QUERY ? "q_num_heads" : "kv_num_heads", 0), 0);
}

/* In grouped attention, each head of the keys and values serves several heads of the queries. */
static QcValue *
read_operand(QcExpansion in, guint index)
{
  gint64 heads = count_heads(in.node, index), query_heads = count_heads(in.node, QUERY);
  QcValue *value = in.node->inputs[index];

  if (value->shape.rank != 4)
    value = split_heads(in, value, heads);
  if (heads <= 1 || query_heads <= heads)
    return value;

  g_autofree gint64 *sources = g_new(gint64, query_heads);
  for (gint64 head = 0; head < query_heads; head++)
    sources[head] = head * heads / query_heads;
  value = qc_expand_ints(in, "Gather", value, sources, query_heads);
  qc_node_set_int(value->producer, "axis", 1);
  return value;
}

static QcValue *
scale_query(QcExpansion in, QcValue *query)
{
  if (qc_node_get_attribute(in.node, "scale", QC_ATTRIBUTE_FLOAT))
    return qc_expand_float(in, "Mul", query, qc_node_get_float(in.node, "scale", 1));

  QcValue *features = qc_expand_cast(in, qc_expand_size(in, query, 3), QC_DTYPE_FLOAT32);
  QcValue *root = qc_expand(in, "Sqrt", features, NULL);
  return qc_expand(in, "Mul", query, qc_expand(in, "Reciprocal", root, NULL));
}

static QcValue *
choose(QcExpansion in, QcValue *condition, QcValue *yes, QcValue *no)
{
  QcValue *result = qc_expand(in, "Where", condition, yes);

  qc_node_set_input(result->producer, 2, no);
  return result;
}

static QcValue *
hide_unless(QcExpansion in, QcValue *visible, QcValue *scores)
{
  return choose(in, visible, scores,
                qc_graph_derive_scalar(in.graph, in.node->name, "hidden", -INFINITY));
}

static QcValue *
list_positions(QcExpansion in, QcValue *scores, int axis)
{
  QcValue *count = qc_expand_size(in, scores, axis);
  QcValue *positions = qc_expand(in, "Range", qc_expand_scalar(in, 0), count);

  qc_node_set_input(positions->producer, 2, qc_expand_scalar(in, 1));
  return positions;
}

static QcValue *
apply_masks(QcExpansion in, QcValue *scores)
{
  QcValue *mask = qc_node_input(in.node, MASK);
  float cap = qc_node_get_float(in.node, "softcap", 0);

  if (cap > 0) {
    scores = qc_expand(in, "Tanh", qc_expand_float(in, "Div", scores, cap), NULL);
    scores = qc_expand_float(in, "Mul", scores, cap);
  }
  if (qc_node_get_int(in.node, "is_causal", 0)) {
    QcValue *queries =
        qc_expand_ints(in, "Unsqueeze", list_positions(in, scores, 2), &(gint64){1}, 1);
    QcValue *keys = list_positions(in, scores, 3);
    scores = hide_unless(in, qc_expand(in, "LessOrEqual", keys, queries), scores);
  }
  if (!mask)
    return scores;
  return mask->dtype == QC_DTYPE_BOOL ? hide_unless(in, mask, scores)
                                      : qc_expand(in, "Add", scores, mask);
}

static gboolean
expand_attention(QcGraph *graph, QcNode *node, int opset, GError **error)
{
  QcExpansion in = {graph, node};
  gint64 heads = count_heads(node, QUERY), key_heads = count_heads(node, KEY);

  if (node->n_inputs > MASK + 1 || node->n_outputs > 1 ||
      qc_node_get_int(node, "left_window_size", -1) >= 0 ||
      qc_node_get_int(node, "right_window_size", -1) >= 0)
    return qc_unsupported(error, "caches, windows and outputs of the scores are not supported");
  if (heads == 0 || key_heads == 0)
    return qc_unsupported(error, "the number of its heads must be known");
  if (heads > MAX_HEADS || (heads > 0 && key_heads > 0 && heads % key_heads != 0))
    return qc_invalid(error, "its queries' heads cannot form groups for those of its keys");

  QcValue *query = scale_query(in, read_operand(in, QUERY));
  QcValue *key = qc_expand_transpose(in, read_operand(in, KEY), (const gint64[]){0, 1, 3, 2}, 4);
  QcValue *scores = apply_masks(in, qc_expand(in, "MatMul", query, key));
  QcValue *shares = qc_expand(in, "Softmax", scores, NULL);

  /* A query that the mask hides all keys from attends to nothing, where Softmax gives NaN. */
  if (qc_node_input(node, MASK)) {
    QcValue *zero = qc_graph_derive_scalar(graph, node->name, "zero", 0);
    shares = choose(in, qc_expand(in, "IsNaN", shares, NULL), zero, shares);
  }
  QcValue *result = qc_expand(in, "MatMul", shares, read_operand(in, VALUE));
  return qc_expansion_finish(in, node->inputs[QUERY]->shape.rank == 4 ? result
                                                                      : join_heads(in, result));
}

static QcValue *
slice_features(QcExpansion in, QcValue *value, gint64 start, gint64 end, gint64 step)
{
  QcValue *result = qc_expand_ints(in, "Slice", value, &start, 1);

  qc_node_feed_ints(in.graph, result->producer, 2, "ends", &end, 1);
  qc_node_feed_ints(in.graph, result->producer, 3, "axes", &(gint64){3}, 1);
  qc_node_feed_ints(in.graph, result->producer, 4, "steps", &step, 1);
  return result;
}

static QcValue *
concat_last(QcExpansion in, QcValue *first, QcValue *second)
{
  QcValue *result = qc_expand(in, "Concat", first, second);

  qc_node_set_int(result->producer, "axis", -1);
  return result;
}

/* The cosines or sines, as (batch, 1, tokens, pairs). */
static QcValue *
read_angles(QcExpansion in, guint index)
{
  QcValue *angles = in.node->inputs[index], *positions = qc_node_input(in.node, 3);

  if (positions)
    angles = qc_expand(in, "Gather", angles, positions);
  return qc_expand_ints(in, "Unsqueeze", angles, &(gint64){1}, 1);
}

static QcValue *
interleave(QcExpansion in, QcValue *even, QcValue *odd)
{
  even = qc_expand_ints(in, "Unsqueeze", even, &(gint64){4}, 1);
  odd = qc_expand_ints(in, "Unsqueeze", odd, &(gint64){4}, 1);
  return qc_expand_ints(in, "Reshape", concat_last(in, even, odd), (const gint64[]){0, 0, 0, -1},
                        4);
}

/* Pairs of each head's first features are turned, each as a complex number. */
static gboolean
expand_rotary(QcGraph *graph, QcNode *node, int opset, GError **error)
{
  QcExpansion in = {graph, node};
  const QcShape *angles = &node->inputs[1]->shape;
  gint64 pairs = angles->rank > 0 ? angles->dims[angles->rank - 1] : QC_DYNAMIC;
  gboolean interleaved = qc_node_get_int(node, "interleaved", 0) != 0;
  gboolean packed = node->inputs[0]->shape.rank != 4;

  if (pairs < 0)
    return qc_unsupported(error, "the number of its angles must be known");

  QcValue *x = node->inputs[0];
  if (packed)
    x = split_heads(in, x, qc_node_get_int(node, "num_heads", 1));
  QcValue *real = slice_features(in, x, 0, interleaved ? 2 * pairs : pairs, interleaved ? 2 : 1);
  QcValue *imaginary =
      slice_features(in, x, interleaved ? 1 : pairs, 2 * pairs, interleaved ? 2 : 1);
  QcValue *cosines = read_angles(in, 1), *sines = read_angles(in, 2);

  QcValue *first = qc_expand(in, "Mul", real, cosines), *second = qc_expand(in, "Mul", real, sines);
  first = qc_expand(in, "Sub", first, qc_expand(in, "Mul", imaginary, sines));
  second = qc_expand(in, "Add", second, qc_expand(in, "Mul", imaginary, cosines));

  QcValue *result = interleaved ? interleave(in, first, second) : concat_last(in, first, second);
  if (qc_node_get_int(node, "rotary_embedding_dim", 0) > 0)
    result = concat_last(in, result, slice_features(in, x, 2 * pairs, G_MAXINT64, 1));
  return qc_expansion_finish(in, packed ? join_heads(in, result) : result);
}

const QcOp qc_attention_ops[] = {
    {"Attention", QC_INPUTS(3, 7), .extra_outputs = 3, .upgrade = expand_attention},
    {"RotaryEmbedding", QC_INPUTS(3, 4), .upgrade = expand_rotary},
    {0},
};
