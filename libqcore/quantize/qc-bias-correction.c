#include "quantize/qc-bias-correction.h"

#include "graph/qc-builder.h"
#include "quantize/qc-rules.h"

/* How many of `start`, `start + stride` and so on lie below `limit`. */
static gint64
count_below(gint64 start, gint64 stride, gint64 limit)
{
  return limit > start ? (limit - start + stride - 1) / stride : 0;
}

/* The share of output positions, along one axis, at which a tap meets the image and not padding. */
static double
coverage(const QcNode *sized, const QcWindow *window, int axis, int tap)
{
  gboolean transposed = sized->op->kind == QC_OP_CONV_TRANSPOSE;
  gint64 inputs = qc_spatial_size(sized->inputs[0], axis),
         outputs = qc_spatial_size(sized->outputs[0], axis);
  gint64 place = (gint64)tap * window->dilation[axis] - window->pad_begin[axis];
  gint64 first = count_below(place, window->stride[axis], 0);
  gint64 end = MIN(count_below(place, window->stride[axis], transposed ? outputs : inputs),
                   transposed ? inputs : outputs);

  return (double)MAX(end - first, 0) / (double)MAX(outputs, 1);
}

static double *
tap_coverages(const QcNode *sized, gint64 n_taps)
{
  double *shares = g_new(double, n_taps);
  QcWindow window;
  gboolean windowed = sized && sized->op->kind != QC_OP_GEMM && sized->op->kind != QC_OP_MATMUL &&
                      qc_node_get_window(sized, &window);

  for (gint64 tap = 0; tap < n_taps; tap++)
    shares[tap] = windowed ? coverage(sized, &window, 0, tap / window.kernel[1]) *
                                 coverage(sized, &window, 1, tap % window.kernel[1])
                           : 1;
  return shares;
}

void
qc_correct_bias(const QcRecipe *recipe, const QcNode *node, const QcLayer *layer, const float *lost,
                double *bias)
{
  const QcDistribution *input =
      qc_statistics_get_distribution(recipe->statistics, node->inputs[0]->name);
  const QcShape *shape = &node->inputs[1]->shape;
  const QcNode *sized = qc_recipe_find_sized(recipe, node);

  if (sized && qc_rule_probability_map(sized))
    return;
  if (!input || qc_distribution_get_n_channels(input) != layer->n_inputs ||
      (layer->n_inputs > 1 && qc_value_channel_axis(node->inputs[0]) != qc_layer_input_axis(node)))
    return;

  g_autofree double *shares = tap_coverages(sized, layer->taps);
  g_autofree double *means = g_new0(double, layer->n_inputs);
  for (gint64 channel = 0; channel < layer->n_inputs; channel++)
    qc_distribution_get_channel(input, channel, NULL, NULL, &means[channel]);

  for (gint64 first = 0; first < shape->dims[0]; first++) {
    gint64 to, from;
    qc_layer_get_channels(layer, first, 0, &to, &from);
    for (gint64 second = 0; second < shape->dims[1]; second++) {
      double sum = 0;
      for (gint64 tap = 0; tap < layer->taps; tap++)
        sum += *lost++ * shares[tap];
      bias[to] += sum * means[from];
      to += layer->inputs_first;
      from += !layer->inputs_first;
    }
  }
}

static const QcNode *
find_sole_reader(const QcGraph *graph, const QcNode *node)
{
  return qc_graph_has_one_use(graph, node->outputs[0]) ? node->outputs[0]->consumers->pdata[0]
                                                       : NULL;
}

const QcNode *
qc_find_bias_add(const QcGraph *graph, const QcNode *product, guint *port)
{
  const QcNode *add = product->op->kind == QC_OP_MATMUL ? find_sole_reader(graph, product) : NULL;
  const QcNode *division = product->inputs[0]->producer;

  /* Each token's own scale, where it has one, is put back first. */
  if (add && division && qc_node_is(add, "Mul") && qc_node_is(division, "Div") &&
      add->inputs[1] == division->inputs[1] && !add->inputs[1]->constant)
    add = find_sole_reader(graph, add);
  if (!add || !qc_node_is(add, "Add"))
    return NULL;

  *port = qc_node_constant(add, 0) ? 0 : 1;
  const QcValue *bias = add->inputs[*port];
  gint64 n_outputs = product->inputs[1]->shape.dims[1];
  return qc_value_floats(bias) && qc_shape_count(&bias->shape) == n_outputs &&
                 bias->shape.rank > 0 && bias->shape.dims[bias->shape.rank - 1] == n_outputs
             ? add
             : NULL;
}
