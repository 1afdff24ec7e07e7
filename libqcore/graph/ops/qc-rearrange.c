/* Operators that reorder, join or repeat elements of any type. */
#include "graph/ops/qc-ops.h"

void
qc_node_get_permutation(const QcNode *node, int perm[QC_MAX_RANK])
{
  int rank = node->inputs[0]->shape.rank;
  gsize count;
  const gint64 *listed = qc_node_get_ints(node, "perm", &count);

  for (int axis = 0; axis < rank; axis++)
    perm[axis] = count > 0 ? listed[axis] : rank - 1 - axis;
}

static gboolean
infer_transpose(QcNode *node, GError **error)
{
  const QcShape *input = &node->inputs[0]->shape;
  int perm[QC_MAX_RANK];
  guint seen = 0;
  gsize count;
  const gint64 *listed = qc_node_get_ints(node, "perm", &count);

  for (gsize i = 0; i < count; i++)
    seen |= listed[i] >= 0 && listed[i] < input->rank ? 1u << listed[i] : 0;
  if (count > 0 && (count != (gsize)input->rank || seen != (1u << count) - 1))
    return qc_invalid(error, "perm must list each of the %d axes once", input->rank);
  qc_node_get_permutation(node, perm);
  node->outputs[0]->shape.rank = input->rank;
  for (int axis = 0; axis < input->rank; axis++)
    node->outputs[0]->shape.dims[axis] = input->dims[perm[axis]];
  return TRUE;
}

static gboolean
run_transpose(const QcNode *node, const QcArray *inputs, const QcArray *outputs, GError **error)
{
  int perm[QC_MAX_RANK];

  qc_node_get_permutation(node, perm);
  qc_array_transpose(outputs, inputs, perm);
  return TRUE;
}

static QcAxisLink
link_transpose(const QcNode *node, guint input, int axis)
{
  int perm[QC_MAX_RANK] = {0}, place = 0;

  qc_node_get_permutation(node, perm);
  while (perm[place] != axis)
    place++;
  return (QcAxisLink){place, FALSE};
}

static gboolean
infer_concat(QcNode *node, GError **error)
{
  QcShape shape = node->inputs[0]->shape;
  int along;

  if (!qc_node_get_attribute(node, "axis", QC_ATTRIBUTE_INT))
    return qc_invalid(error, "its axis is missing");
  if (!qc_node_read_axis(node, 0, &along, error))
    return FALSE;
  for (guint i = 1; i < node->n_inputs; i++) {
    const QcShape *next = &node->inputs[i]->shape;
    if (!qc_check_dtype(node, i, node->inputs[0]->dtype, error))
      return FALSE;
    for (int axis = 0; axis < shape.rank; axis++) {
      gint64 a = shape.dims[axis], b = next->dims[axis];
      if (next->rank != shape.rank || (axis != along && !qc_sizes_agree(a, b)))
        return qc_fail_shapes(node, 0, i, error);
      shape.dims[axis] = axis != along ? MAX(a, b) : a < 0 || b < 0 ? QC_DYNAMIC : a + b;
    }
  }
  node->outputs[0]->shape = shape;
  return TRUE;
}

static gboolean
run_concat(const QcNode *node, const QcArray *inputs, const QcArray *outputs, GError **error)
{
  int axis = qc_node_axis(node, 0);
  QcSpan span = qc_shape_span(&outputs->shape, axis, axis + 1);
  gint64 done = 0;

  for (gint64 outer = 0; outer < span.outer; outer++) {
    for (guint i = 0; i < node->n_inputs; i++) {
      gint64 count = inputs[i].shape.dims[axis] * span.inner;
      qc_convert(qc_array_at(outputs, done), outputs->dtype, qc_array_at(&inputs[i], outer * count),
                 outputs->dtype, count);
      done += count;
    }
  }
  return TRUE;
}

static QcAxisLink
link_concat(const QcNode *node, guint input, int axis)
{
  return qc_link_along(0, axis, qc_node_axis(node, 0));
}

static void
permute_concat(QcGraph *graph, QcNode *node, const int *place)
{
  qc_permute_axis(node, 0, place);
}

static gboolean
infer_expand(QcNode *node, GError **error)
{
  QcValue *output = node->outputs[0];
  QcInts sizes;

  if (!qc_node_read_ints(node, 1, &sizes, error) || !qc_value_set_sizes(output, &sizes, error))
    return FALSE;
  /* A listed size is the output's only where the input's is 1. */
  for (int axis = 0; axis < node->inputs[0]->shape.rank; axis++)
    if (node->inputs[0]->shape.rank > sizes.count || node->inputs[0]->shape.dims[axis] != 1)
      output->symbols[axis + MAX(sizes.count - node->inputs[0]->shape.rank, 0)] = 0;
  if (qc_shape_broadcast(&output->shape, &node->inputs[0]->shape))
    return TRUE;
  return qc_invalid(error, "'%s' cannot be broadcast to the listed sizes", node->inputs[0]->name);
}

static gboolean
run_expand(const QcNode *node, const QcArray *inputs, const QcArray *outputs, GError **error)
{
  gint64 strides[QC_MAX_RANK] = {0};
  QcWalk walk = {0};

  qc_shape_strides(&inputs->shape, outputs->shape.rank, strides);
  for (int axis = 0; axis < outputs->shape.rank; axis++)
    qc_walk_add(&walk, (QcWalkAxis){outputs->shape.dims[axis], {strides[axis]}});
  qc_walk_gather(&walk, outputs, inputs->data);
  return TRUE;
}

static QcAxisLink
link_expand(const QcNode *node, guint input, int axis)
{
  QcAxisLink link = input == 0 ? qc_link_broadcast(node, input, axis) : QC_NO_LINK;
  int from_end = node->inputs[0]->shape.rank - axis;
  QcInts sizes;

  /* A dynamic size may turn out to be 1, and then grow. */
  if (input == 0 && node->inputs[0]->shape.dims[axis] < 0 &&
      qc_node_read_ints(node, 1, &sizes, NULL) && from_end <= sizes.count) {
    gint64 size = sizes.items[sizes.count - from_end];
    link.mixed = size != 1 && size != qc_value_size(node->inputs[0], axis);
  }
  return link;
}

static gboolean
infer_tile(QcNode *node, GError **error)
{
  const QcShape *input = &node->inputs[0]->shape;
  QcInts sizes;

  if (!qc_check_vector(node, 1, input->rank, error) || !qc_node_read_ints(node, 1, &sizes, error))
    return FALSE;
  sizes.count = input->rank;
  for (int axis = 0; axis < input->rank; axis++) {
    gint64 *size = &sizes.items[axis];
    if (input->dims[axis] == 1 || (*size < 0 && !qc_is_unknown(*size)))
      continue;
    *size = *size < 0 || input->dims[axis] < 0 ? QC_UNKNOWN
                                               : MIN(*size, QC_MAX_SIZE) * input->dims[axis];
  }
  return qc_value_set_sizes(node->outputs[0], &sizes, error);
}

static gboolean
run_tile(const QcNode *node, const QcArray *inputs, const QcArray *outputs, GError **error)
{
  gint64 strides[QC_MAX_RANK] = {0};
  QcWalk walk = {0};

  qc_shape_strides(&inputs->shape, inputs->shape.rank, strides);
  for (int axis = 0; axis < inputs->shape.rank; axis++) {
    gint64 size = inputs->shape.dims[axis];
    qc_walk_add(&walk, (QcWalkAxis){.size = outputs->shape.dims[axis] / MAX(size, 1)});
    qc_walk_add(&walk, (QcWalkAxis){size, {strides[axis]}});
  }
  qc_walk_gather(&walk, outputs, inputs->data);
  return TRUE;
}

static QcAxisLink
link_tile(const QcNode *node, guint input, int axis)
{
  QcInts repeats;

  qc_node_read_ints(node, 1, &repeats, NULL);
  return input == 0 ? (QcAxisLink){axis, repeats.items[axis] != 1} : QC_NO_LINK;
}

static const char *const block_orders[] = {"DCR", "CRD", NULL};

static gboolean
infer_blocks(QcNode *node, GError **error)
{
  gint64 block = qc_node_get_int(node, "blocksize", 0);
  QcShape shape = node->inputs[0]->shape;
  int order;

  if (!qc_check_rank(node, 0, 4, 4, error) ||
      !qc_node_read_choice(node, "mode", block_orders, &order, error))
    return FALSE;
  if (block < 1 || block > G_MAXINT16)
    return qc_invalid(error, "blocksize cannot be %" G_GINT64_FORMAT, block);
  for (int axis = 1; axis < 4; axis++) {
    gint64 factor = axis == 1 ? block * block : block, *size = &shape.dims[axis];
    gboolean shrinks = (axis == 1) == qc_node_is(node, "DepthToSpace");
    if (*size >= 0 && shrinks && *size % factor != 0)
      return qc_invalid(error, "size %" G_GINT64_FORMAT " does not divide into blocks", *size);
    if (*size >= 0)
      *size = shrinks ? *size / factor : *size * factor;
  }
  node->outputs[0]->shape = shape;
  return TRUE;
}

/* Both directions are one transposition, of six axes. */
static gboolean
run_blocks(const QcNode *node, const QcArray *inputs, const QcArray *outputs, GError **error)
{
  static const int perms[2][2][6] = {{{0, 3, 5, 1, 2, 4}, {0, 1, 3, 5, 2, 4}},
                                     {{0, 3, 4, 1, 5, 2}, {0, 1, 4, 2, 5, 3}}};
  gboolean to_space = qc_node_is(node, "DepthToSpace");
  gint64 block = qc_node_get_int(node, "blocksize", 0);
  const gint64 *deep = (to_space ? inputs : outputs)->shape.dims;
  gint64 channels = deep[1] / (block * block);
  QcArray from = *inputs;
  int channels_first;

  qc_node_read_choice(node, "mode", block_orders, &channels_first, NULL);
  if (!to_space)
    from.shape = (QcShape){6, {deep[0], channels, deep[2], block, deep[3], block}};
  else if (channels_first)
    from.shape = (QcShape){6, {deep[0], channels, block, block, deep[2], deep[3]}};
  else
    from.shape = (QcShape){6, {deep[0], block, block, channels, deep[2], deep[3]}};
  qc_array_transpose(outputs, &from, perms[to_space][channels_first != 0]);
  return TRUE;
}

#define BLOCKS(name)                                                                    \
  name, QC_OP_MOVE, infer_blocks, run_blocks, QC_INPUTS(1, 1), .link = qc_link_samples, \
                                                               .layout = qc_layout_channels_first

const QcOp qc_rearrange_ops[] = {
    {"Concat", QC_OP_CONCAT, infer_concat, run_concat, QC_INPUTS(1, QC_VARIADIC),
     .link = link_concat, .permute = permute_concat},
    {BLOCKS("DepthToSpace")},
    {"Expand", QC_OP_MOVE, infer_expand, run_expand, QC_INPUTS(2, 2), .size_input = 1,
     .link = link_expand},
    {BLOCKS("SpaceToDepth")},
    {"Tile", QC_OP_MOVE, infer_tile, run_tile, QC_INPUTS(2, 2), .link = link_tile},
    {"Transpose", QC_OP_TRANSPOSE, infer_transpose, run_transpose, QC_INPUTS(1, 1),
     .link = link_transpose},
    {0},
};
