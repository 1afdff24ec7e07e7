#include "equalize/qc-channel-map.h"

#include "graph/qc-builder.h"
#include "qgraph/qc-chain-function.h"
#include "qgraph/qc-layer.h"
#include "qgraph/qc-norm.h"

guint
qc_forest_find(GArray *parents, guint element)
{
  guint *parent = (guint *)parents->data;

  while (parent[element] != element) {
    parent[element] = parent[parent[element]];
    element = parent[element];
  }
  return element;
}

void
qc_forest_join(GArray *parents, guint a, guint b)
{
  a = qc_forest_find(parents, a);
  b = qc_forest_find(parents, b);
  g_array_index(parents, guint, MAX(a, b)) = MIN(a, b);
}

guint
qc_channel_map_get_class(const QcChannelMap *self, const QcValue *value, gint64 channel)
{
  return qc_forest_find(self->parents, self->of_value[value->id].classes[channel]);
}

void
qc_channel_map_pin(QcChannelMap *self, const QcValue *value)
{
  const QcChannels *channels = &self->of_value[value->id];

  for (gint64 i = 0; i < channels->count; i++)
    qc_forest_join(self->parents, QC_PINNED_CLASS, channels->classes[i]);
}

/* Its channels start out pinned. NULL if their number is not known. */
static QcChannels *
track(QcChannelMap *self, const QcValue *value, int axis)
{
  QcChannels *channels = &self->of_value[value->id];

  if (axis < 0 || axis >= value->shape.rank || value->shape.dims[axis] <= 0)
    return NULL;
  channels->axis = axis;
  channels->count = value->shape.dims[axis];
  channels->classes = g_new0(guint, channels->count);
  return channels;
}

static void
add_source(QcChannelMap *self, const QcValue *value, int axis)
{
  QcChannels *channels = track(self, value, axis);

  for (gint64 i = 0; channels && i < channels->count; i++) {
    channels->is_source = TRUE;
    channels->classes[i] = self->parents->len;
    g_array_append_val(self->parents, channels->classes[i]);
  }
}

/* The channels of `to`, along `axis`, are those of `from` from `start` on, `step` apart. */
static gboolean
pass_on(QcChannelMap *self, const QcValue *from, const QcValue *to, int axis, gint64 start,
        gint64 step)
{
  const QcChannels *source = &self->of_value[from->id];
  QcChannels *target = to ? track(self, to, axis) : NULL;

  if (!target)
    return to == NULL;
  if (MAX(start, start + (target->count - 1) * step) >= source->count)
    return FALSE;
  for (gint64 i = 0; i < target->count; i++)
    target->classes[i] = source->classes[start + i * step];
  return TRUE;
}

static gboolean
pass_unchanged(QcChannelMap *self, const QcValue *from, const QcValue *to, int axis)
{
  return axis < to->shape.rank && to->shape.dims[axis] == self->of_value[from->id].count &&
         pass_on(self, from, to, axis, 0, 1);
}

gboolean
qc_node_takes_gains(const QcNode *node)
{
  QcLayer layer;

  return qc_layer_describe(node, &layer) && qc_value_floats(node->inputs[1]) &&
         (!qc_node_input(node, 2) || qc_value_floats(node->inputs[2]));
}

static int
output_axis(const QcNode *layer)
{
  return layer->op->kind == QC_OP_MATMUL ? layer->outputs[0]->shape.rank - 1 : 1;
}

static int
get_axis(const QcNode *node)
{
  gint64 axis = qc_node_get_int(node, "axis", 0);

  return (int)(axis < 0 ? axis + node->outputs[0]->shape.rank : axis);
}

static const QcChannels *
find_tracked_input(const QcChannelMap *self, const QcNode *node)
{
  for (guint i = 0; i < node->n_inputs; i++)
    if (node->inputs[i] && self->of_value[node->inputs[i]->id].count > 0)
      return &self->of_value[node->inputs[i]->id];
  return NULL;
}

/* For Add, and for a Concat. An input that carries no gains pins the channels that it meets. */
static gboolean
join_inputs(QcChannelMap *self, const QcNode *node, int axis, gboolean side_by_side)
{
  const QcValue *output = node->outputs[0];

  for (guint i = 0; i < node->n_inputs; i++) {
    const QcValue *input = node->inputs[i];
    const QcChannels *channels = &self->of_value[input->id];
    if (input->shape.rank != output->shape.rank || input->shape.dims[axis] < 0 ||
        (channels->count > 0 && channels->axis != axis) ||
        (!side_by_side && input->shape.dims[axis] != output->shape.dims[axis]))
      return FALSE;
  }

  QcChannels *result = track(self, output, axis);
  gint64 start = 0;
  for (guint i = 0; result && i < node->n_inputs; i++) {
    const QcChannels *channels = &self->of_value[node->inputs[i]->id];
    for (gint64 channel = 0; channel < node->inputs[i]->shape.dims[axis]; channel++) {
      guint class = channels->count > 0 ? channels->classes[channel] : QC_PINNED_CLASS;
      if (side_by_side || i == 0)
        result->classes[start + channel] = class;
      else
        qc_forest_join(self->parents, result->classes[channel], class);
    }
    start += side_by_side ? node->inputs[i]->shape.dims[axis] : 0;
  }
  return result != NULL;
}

void
qc_channel_map_join_skip(QcChannelMap *self, const QcSkip *skip)
{
  const QcChannels *own = &self->of_value[skip->add->inputs[skip->port]->id];
  const QcChannels *sum = &self->of_value[skip->add->outputs[0]->id];

  for (gint64 i = 0; i < own->count; i++)
    qc_forest_join(self->parents, own->classes[i], sum->classes[i]);
}

static gboolean
pass_add(QcChannelMap *self, const QcNode *add, int axis)
{
  const QcFusedNode *layer = self->fusion->of_node[add->id]->layer;

  if (layer && layer->residual && layer->residual->node == add) {
    gboolean first_is_branch = qc_fusion_find_next(self->fusion, add->inputs[0]) == add;
    QcSkip skip = {.add = add, .layer = layer->node, .port = first_is_branch ? 1 : 0};
    const QcValue *branch = add->inputs[1 - skip.port];
    const QcChannels *own = &self->of_value[add->inputs[skip.port]->id];
    if (own->count > 0 && own->axis == 1 && self->of_value[branch->id].count == own->count) {
      g_array_append_val(self->skips, skip);
      return pass_unchanged(self, branch, add->outputs[0], 1);
    }
  }
  return join_inputs(self, add, axis, FALSE);
}

static gboolean
is_squashed(const QcValue *value)
{
  return qc_node_is(value->producer, "Sigmoid") || qc_node_is(value->producer, "HardSigmoid");
}

const QcValue *
qc_mul_find_gate(const QcNode *mul)
{
  gboolean first_is_gate = is_squashed(mul->inputs[0]) ||
                           !qc_shape_equal(&mul->inputs[0]->shape, &mul->outputs[0]->shape);

  return mul->inputs[first_is_gate ? 0 : 1];
}

static gboolean
pass_mul(QcChannelMap *self, const QcNode *node)
{
  const QcValue *gate = qc_mul_find_gate(node);
  const QcValue *data = node->inputs[node->inputs[0] == gate ? 1 : 0];
  const QcChannels *channels = &self->of_value[data->id];

  qc_channel_map_pin(self, gate);
  return channels->count > 0 && data->shape.rank == node->outputs[0]->shape.rank &&
         pass_unchanged(self, data, node->outputs[0], channels->axis);
}

static gboolean
pass_split(QcChannelMap *self, const QcNode *node, int axis)
{
  gint64 start = 0;

  for (guint i = 0; i < node->n_outputs; i++) {
    if (!node->outputs[i] || !pass_on(self, node->inputs[0], node->outputs[i], axis, start, 1))
      return FALSE;
    start += get_axis(node) == axis ? node->outputs[i]->shape.dims[axis] : 0;
  }
  return TRUE;
}

/* Negative if a size is not known. */
static gint64
count_behind(const QcShape *shape, int axis)
{
  for (int i = axis + 1; i < shape->rank; i++)
    if (shape->dims[i] < 0)
      return -1;
  return qc_shape_product(shape, axis + 1, shape->rank);
}

/* A reshape keeps the channels where the axes behind them keep their number of elements. */
static gboolean
pass_reshape(QcChannelMap *self, const QcValue *input, const QcValue *output, int axis)
{
  gint64 inner = count_behind(&input->shape, axis);

  for (int to = output->shape.rank - 1; inner > 0 && to >= 0; to--)
    if (output->shape.dims[to] == input->shape.dims[axis] &&
        count_behind(&output->shape, to) == inner)
      return pass_unchanged(self, input, output, to);
  return FALSE;
}

static gboolean
pass_transpose(QcChannelMap *self, const QcNode *node, int axis)
{
  int permutation[QC_MAX_RANK], to = 0;

  qc_node_get_permutation(node, permutation);
  while (permutation[to] != axis)
    to++;
  return pass_unchanged(self, node->inputs[0], node->outputs[0], to);
}

/* For the nodes whose data is their first input. */
static gboolean
pass_first_input(QcChannelMap *self, const QcNode *node, int axis)
{
  const QcValue *input = node->inputs[0], *output = node->outputs[0];
  gint64 starts[QC_MAX_RANK], steps[QC_MAX_RANK];
  float min, max;

  switch (node->op->kind) {
  case QC_OP_CLAMP:
    return qc_node_get_clamp(node, &min, &max) && min <= 0 && max > 0 &&
           pass_unchanged(self, input, output, axis);
  case QC_OP_MAX_POOL:
  case QC_OP_AVERAGE_POOL:
    return axis == 1 && pass_unchanged(self, input, output, axis);
  case QC_OP_RESIZE:
    return qc_node_get_float(node, "extrapolation_value", 0) == 0 &&
           !g_str_equal(qc_node_get_string(node, "coordinate_transformation_mode", ""),
                        "tf_crop_and_resize") &&
           pass_unchanged(self, input, output, axis);
  case QC_OP_RESHAPE:
    return pass_reshape(self, input, output, axis);
  case QC_OP_TRANSPOSE:
    return pass_transpose(self, node, axis);
  case QC_OP_SLICE:
    return qc_node_get_slice(node, starts, steps) &&
           pass_on(self, input, output, axis, starts[axis], steps[axis]);
  case QC_OP_SPLIT:
    return pass_split(self, node, axis);
  default:
    /* These commute with a gain, as ReLU does. */
    return self->through_gates && (qc_node_is(node, "LeakyRelu") || qc_node_is(node, "PRelu")) &&
           pass_unchanged(self, input, output, axis);
  }
}

const QcChain *
qc_channel_map_find_gated(const QcChannelMap *self, const QcValue *value)
{
  const QcChannels *channels = &self->of_value[value->id];
  const QcNode *reader = value->consumers->len > 0 ? value->consumers->pdata[0] : NULL;
  const QcChain *chain = self->through_gates ? qc_fusion_get_chain(self->fusion, reader) : NULL;

  /* With the two Mul nodes around it, it must still be one chain. */
  if (!chain || chain->source != value || !qc_chain_owns_source(self->graph, chain) ||
      chain->n_nodes + 2 > QC_CHAIN_MAX_NODES || channels->count == 0 ||
      channels->count > QC_CHAIN_MAX_CHANNELS ||
      (channels->axis != 1 && channels->axis != value->shape.rank - 1))
    return NULL;

  QcFunction function = qc_chain_identify(chain);
  return function == QC_FUNCTION_SILU || function == QC_FUNCTION_HARD_SWISH ? chain : NULL;
}

/* FALSE unless the gains of the node's inputs pass through it, or end in it. */
static gboolean
follow_gains(QcChannelMap *self, const QcNode *node)
{
  const QcChannels *tracked = find_tracked_input(self, node);
  const QcChain *chain = qc_fusion_get_chain(self->fusion, node);

  if (chain && qc_channel_map_find_gated(self, chain->source))
    return node->outputs[0] != chain->result ||
           pass_unchanged(self, chain->source, chain->result,
                          self->of_value[chain->source->id].axis);
  if (!tracked || !node->outputs[0] || node->outputs[0]->shape.rank <= 0 ||
      (chain && chain->n_nodes > 1))
    return FALSE;
  if (qc_node_takes_gains(node))
    return tracked->axis == qc_layer_input_axis(node);
  if (node->op->kind == QC_OP_ADD)
    return tracked->axis < node->outputs[0]->shape.rank && pass_add(self, node, tracked->axis);
  if (node->op->kind == QC_OP_CONCAT)
    return tracked->axis < node->outputs[0]->shape.rank &&
           join_inputs(self, node, tracked->axis, get_axis(node) == tracked->axis);
  if (node->op->kind == QC_OP_MUL)
    return !chain && node->n_inputs == 2 && pass_mul(self, node);

  for (guint i = 1; i < node->n_inputs; i++)
    if (node->inputs[i])
      qc_channel_map_pin(self, node->inputs[i]);
  return tracked == &self->of_value[node->inputs[0]->id] &&
         pass_first_input(self, node, tracked->axis);
}

int
qc_channel_map_find_norm_axis(const QcChannelMap *self, const QcValue *value)
{
  const QcChain *affine = qc_fusion_get_chain(self->fusion, value->producer);
  const QcNode *last = affine ? affine->source->producer : value->producer;
  QcNorm norm;

  for (guint i = 0; affine && i < affine->n_nodes; i++)
    if (affine->nodes[i]->op->kind != QC_OP_MUL && affine->nodes[i]->op->kind != QC_OP_ADD)
      return -1;
  if (!last || (affine && affine->result != value) || !qc_norm_find(self->graph, last, &norm))
    return -1;
  return norm.n_axes == 1 && (affine || norm.gains) ? norm.first_axis : -1;
}

static void
visit(QcChannelMap *self, const QcNode *node)
{
  const QcFusedNode *fused = self->fusion->of_node[node->id];

  if (!qc_node_is(node, "Shape") && !follow_gains(self, node))
    for (guint i = 0; i < node->n_inputs; i++)
      if (node->inputs[i])
        qc_channel_map_pin(self, node->inputs[i]);

  if (qc_node_takes_gains(node))
    add_source(self, node->outputs[0], output_axis(node));
  else if (fused->chain && fused->layer && fused->output == node->outputs[0] &&
           self->of_value[fused->output->id].count == 0)
    add_source(self, fused->output, output_axis(fused->layer->node));
  else if (node->outputs[0] && self->of_value[node->outputs[0]->id].count == 0)
    add_source(self, node->outputs[0], qc_channel_map_find_norm_axis(self, node->outputs[0]));
}

QcChannelMap *
qc_channel_map_new(const QcGraph *graph, gboolean through_gates)
{
  QcChannelMap *self = g_new(QcChannelMap, 1);

  *self = (QcChannelMap){.graph = graph,
                         .fusion = qc_fusion_new(graph, NULL),
                         .of_value = g_new0(QcChannels, graph->values->len),
                         .skips = g_array_new(FALSE, FALSE, sizeof(QcSkip)),
                         .parents = g_array_new(FALSE, TRUE, sizeof(guint)),
                         .through_gates = through_gates};
  g_array_set_size(self->parents, QC_PINNED_CLASS + 1);
  for (guint i = 0; i < graph->nodes->len; i++)
    visit(self, graph->nodes->pdata[i]);
  for (guint i = 0; i < graph->outputs->len; i++)
    qc_channel_map_pin(self, graph->outputs->pdata[i]);
  return self;
}

void
qc_channel_map_free(QcChannelMap *self)
{
  for (guint i = 0; i < self->graph->values->len; i++)
    g_free(self->of_value[i].classes);
  g_free(self->of_value);
  g_array_unref(self->skips);
  g_array_unref(self->parents);
  qc_fusion_free(self->fusion);
  g_free(self);
}
