/* Batch, instance, group, layer, RMS, local response and Lp normalisation. */
#include "graph/ops/qc-pointwise.h"

/* Float sums are trusted for this many terms. */
#define BLOCK 4096

typedef struct {
  float mean, factor; /* the factor is 1 / deviation */
} Moments;

static float
read_epsilon(const QcNode *node)
{
  return qc_node_get_float(node, "epsilon", 1e-5f);
}

static QC_MULTIVERSION(Moments, measure,
                       (const float *x, gint64 count, gboolean centre, float epsilon),
                       (x, count, centre, epsilon))
{
  double total = 0, squares = 0;
  float sum;

  for (gint64 done = 0; centre && done < count; done += BLOCK) {
    QC_SUM(sum, MIN(BLOCK, count - done), x[done + i]);
    total += sum;
  }
  float mean = total / count;
  for (gint64 done = 0; done < count; done += BLOCK) {
    QC_SUM(sum, MIN(BLOCK, count - done), (x[done + i] - mean) * (x[done + i] - mean));
    squares += sum;
  }
  return (Moments){mean, 1 / sqrt(squares / count + epsilon)};
}

static QC_MULTIVERSION(void, standardize,
                       (float *y, const float *x, gint64 count, Moments moments, float scale,
                        float bias),
                       (y, x, count, moments, scale, bias))
{
  for (gint64 i = 0; i < count; i++)
    y[i] = (x[i] - moments.mean) * (moments.factor * scale) + bias;
}

/* For an input with channels, followed by vectors with a number for each. */
static gboolean
infer_channelwise(QcNode *node, GError **error)
{
  QcShape shape = node->inputs[0]->shape;

  if (!qc_check_floats(node, error) || !qc_check_rank(node, 0, 2, QC_MAX_RANK, error))
    return FALSE;
  for (guint i = 1; i < node->n_inputs; i++) {
    if (!qc_check_vector(node, i, shape.dims[1], error))
      return FALSE;
    shape.dims[1] = MAX(shape.dims[1], node->inputs[i]->shape.dims[0]);
  }
  node->outputs[0]->shape = shape;
  return TRUE;
}

static gboolean
run_batch(const QcNode *node, const QcArray *inputs, const QcArray *outputs, GError **error)
{
  const float *scale = inputs[1].data, *bias = inputs[2].data;
  const float *mean = inputs[3].data, *variance = inputs[4].data;
  QcSpan span = qc_shape_span(&inputs->shape, 1, 2);
  float epsilon = read_epsilon(node);

  for (gint64 plane = 0; plane < span.outer * span.size; plane++) {
    gint64 c = plane % span.size;
    standardize(qc_array_at(outputs, plane * span.inner), qc_array_at(inputs, plane * span.inner),
                span.inner, (Moments){mean[c], 1 / sqrtf(variance[c] + epsilon)}, scale[c],
                bias[c]);
  }
  return TRUE;
}

static gboolean
upgrade_batch(QcGraph *graph, QcNode *node, int opset, GError **error)
{
  if (node->n_outputs > 1 || qc_node_get_int(node, "training_mode", 0))
    return qc_unsupported(error, "it is in training mode; export the model for inference");
  qc_node_remove_attribute(node, "spatial");
  return TRUE;
}

static gboolean
infer_group(QcNode *node, GError **error)
{
  gint64 groups = qc_node_get_int(node, "num_groups", 0);

  if (!infer_channelwise(node, error))
    return FALSE;
  if (groups <= 0 || MAX(node->outputs[0]->shape.dims[1], 0) % groups != 0)
    return qc_invalid(error, "its channels cannot form %" G_GINT64_FORMAT " groups", groups);
  return TRUE;
}

/* InstanceNormalization has a group for each channel. */
static gboolean
run_group(const QcNode *node, const QcArray *inputs, const QcArray *outputs, GError **error)
{
  const float *scale = inputs[1].data, *bias = inputs[2].data;
  QcSpan span = qc_shape_span(&inputs->shape, 1, 2);
  gint64 members = qc_node_is(node, "GroupNormalization")
                       ? span.size / qc_node_get_int(node, "num_groups", 1)
                       : 1;
  Moments moments = {0};

  for (gint64 plane = 0; plane < span.outer * span.size; plane++) {
    const float *x = qc_array_at(inputs, plane * span.inner);
    if (plane % members == 0)
      moments = measure(x, members * span.inner, TRUE, read_epsilon(node));
    standardize(qc_array_at(outputs, plane * span.inner), x, span.inner, moments,
                scale[plane % span.size], bias[plane % span.size]);
  }
  return TRUE;
}

/* Before opset 21, scale and bias had a number for each group, which thus acts as one channel. */
static gboolean
upgrade_group(QcGraph *graph, QcNode *node, int opset, GError **error)
{
  gint64 sizes[] = {0, qc_node_get_int(node, "num_groups", 0), -1};
  float epsilon = read_epsilon(node);

  if (node->opset >= 21)
    return TRUE;
  QcNode *shape = qc_graph_derive_node(graph, "Shape", node->name, "shape", node->inputs[0], NULL);
  qc_node_feed_ints(graph, qc_graph_prepend_node(graph, node, 0, "Reshape", "groups"), 1, "sizes",
                    sizes, G_N_ELEMENTS(sizes));
  qc_node_become(node, "InstanceNormalization");
  qc_node_set_float(node, "epsilon", epsilon);
  qc_node_set_input(qc_graph_append_node(graph, node, 0, "Reshape", "reshape"), 1,
                    shape->outputs[0]);
  return TRUE;
}

static QcAxisLink
link_channelwise(const QcNode *node, guint input, int axis)
{
  return qc_node_is(node, "BatchNormalization") ? qc_link_along(input, axis, 1)
                                                : qc_link_samples(node, input, axis);
}

static void
layout_channelwise(const QcNode *node)
{
  qc_layout_channels_first(node);
  for (guint i = 1; i < node->n_inputs; i++)
    qc_value_label(node->inputs[i], "O");
}

static gboolean
infer_layer(QcNode *node, GError **error)
{
  QcShape shape = node->inputs[0]->shape;
  int first;

  if (!qc_check_floats(node, error) || !qc_node_read_axis(node, -1, &first, error))
    return FALSE;
  for (guint i = 1; i < node->n_inputs; i++)
    if (node->inputs[i] && !qc_shape_broadcasts_to(&node->inputs[i]->shape, &shape))
      return qc_fail_shapes(node, 0, i, error);
  node->outputs[0]->shape = shape;
  for (int axis = first; axis < shape.rank; axis++)
    shape.dims[axis] = 1;
  for (guint i = 1; i < node->n_outputs; i++)
    if (node->outputs[i])
      node->outputs[i]->shape = shape;
  return TRUE;
}

QC_LOOP(scale_and_shift, float, 3, (a)*b + c)

/* RMSNormalization leaves the mean in. */
static gboolean
run_layer(const QcNode *node, const QcArray *inputs, const QcArray *outputs, GError **error)
{
  QcSpan span = qc_shape_span(&inputs->shape, qc_node_axis(node, -1), inputs->shape.rank);
  const QcArray *bias = qc_optional_input(node, inputs, 2);
  QcArray zero = {QC_DTYPE_FLOAT32, .data = &(float){0}};
  gboolean centre = qc_node_is(node, "LayerNormalization");
  float epsilon = read_epsilon(node);

  for (gint64 row = 0; row < span.outer; row++) {
    const float *x = qc_array_at(inputs, row * span.size);
    Moments moments = measure(x, span.size, centre, epsilon);

    standardize(qc_array_at(outputs, row * span.size), x, span.size, moments, 1, 0);
    if (qc_node_output(node, 1))
      ((float *)outputs[1].data)[row] = moments.mean;
    if (qc_node_output(node, 2))
      ((float *)outputs[2].data)[row] = moments.factor;
  }
  qc_pointwise_apply(&(QcLoops){.floats = scale_and_shift}, node,
                     (QcArray[]){*outputs, inputs[1], bias ? *bias : zero}, 3, outputs);
  return TRUE;
}

static QcAxisLink
link_layer(const QcNode *node, guint input, int axis)
{
  QcAxisLink link = qc_link_broadcast(node, input, axis);

  link.mixed = link.axis >= qc_node_axis(node, -1);
  return link;
}

static gboolean
infer_response(QcNode *node, GError **error)
{
  gint64 size = qc_node_get_int(node, "size", 0);

  if (size <= 0 || size > QC_MAX_SIZE)
    return qc_invalid(error, "size cannot be %" G_GINT64_FORMAT, size);
  return infer_channelwise(node, error);
}

static gboolean
run_response(const QcNode *node, const QcArray *inputs, const QcArray *outputs, GError **error)
{
  gint64 size = qc_node_get_int(node, "size", 1);
  float alpha = qc_node_get_float(node, "alpha", 1e-4f) / size;
  float beta = qc_node_get_float(node, "beta", 0.75f), bias = qc_node_get_float(node, "bias", 1);
  QcSpan span = qc_shape_span(&inputs->shape, 1, 2);

  for (gint64 plane = 0; plane < span.outer * span.size; plane++) {
    const float *x = qc_array_at(inputs, plane * span.inner);
    float *y = qc_array_at(outputs, plane * span.inner);
    gint64 channel = plane % span.size, last = MIN(size / 2, span.size - 1 - channel);

    qc_fill(y, &(float){0}, sizeof *y, span.inner);
    for (gint64 near = -MIN((size - 1) / 2, channel); near <= last; near++)
      for (gint64 i = 0; i < span.inner; i++)
        y[i] += x[near * span.inner + i] * x[near * span.inner + i];
    for (gint64 i = 0; i < span.inner; i++)
      y[i] = x[i] * powf(bias + alpha * y[i], -beta);
  }
  return TRUE;
}

static gboolean
infer_lp(QcNode *node, GError **error)
{
  gint64 p = qc_node_get_int(node, "p", 2);
  int axis;

  node->outputs[0]->shape = node->inputs[0]->shape;
  if (p != 1 && p != 2)
    return qc_invalid(error, "p must be 1 or 2");
  return qc_check_floats(node, error) && qc_node_read_axis(node, -1, &axis, error);
}

static gboolean
run_lp(const QcNode *node, const QcArray *inputs, const QcArray *outputs, GError **error)
{
  int axis = qc_node_axis(node, -1);
  QcSpan span = qc_shape_span(&inputs->shape, axis, axis + 1);
  gboolean squares = qc_node_get_int(node, "p", 2) == 2;
  gint64 end = span.size * span.inner;

  for (gint64 line = 0; line < span.outer * span.inner; line++) {
    gint64 first = line / span.inner * end + line % span.inner;
    const float *x = qc_array_at(inputs, first);
    float *y = qc_array_at(outputs, first);
    double norm = 0;

    for (gint64 i = 0; i < end; i += span.inner)
      norm += squares ? (double)x[i] * x[i] : fabsf(x[i]);
    norm = squares ? sqrt(norm) : norm;
    for (gint64 i = 0; i < end; i += span.inner)
      y[i] = norm == 0 ? 0 : x[i] / norm;
  }
  return TRUE;
}

static QcAxisLink
link_lp(const QcNode *node, guint input, int axis)
{
  return qc_link_along(input, axis, qc_node_axis(node, -1));
}

#define CHANNELWISE(name, infer, run, n_inputs)                                             \
  name, QC_OP_GENERIC, infer, run, QC_INPUTS(n_inputs, n_inputs), .link = link_channelwise, \
                                                                  .layout = layout_channelwise

const QcOp qc_normalization_ops[] = {
    {CHANNELWISE("BatchNormalization", infer_channelwise, run_batch, 5), .extra_outputs = 4,
     .upgrade = upgrade_batch},
    {CHANNELWISE("GroupNormalization", infer_group, run_group, 3), .upgrade = upgrade_group},
    {CHANNELWISE("InstanceNormalization", infer_channelwise, run_group, 3)},
    {CHANNELWISE("LRN", infer_response, run_response, 1)},
    {"LayerNormalization", QC_OP_GENERIC, infer_layer, run_layer, QC_INPUTS(2, 3),
     .extra_outputs = 2, .link = link_layer},
    {"LpNormalization", QC_OP_GENERIC, infer_lp, run_lp, QC_INPUTS(1, 1), .link = link_lp},
    {"RMSNormalization", QC_OP_GENERIC, infer_layer, run_layer, QC_INPUTS(2, 2),
     .link = link_layer},
    {0},
};
