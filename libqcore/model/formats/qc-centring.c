#include "model/formats/qc-centring.h"

#include "equalize/qc-channel-map.h"
#include "graph/qc-builder.h"
#include "graph/qc-passes.h"

#include <float.h>

/* The level that 0 moves to. */
#define OFFSET 127

static gboolean
is_plain_conv(const QcNode *node)
{
  return node && node->op->kind == QC_OP_CONV && qc_node_takes_gains(node);
}

/* 0 unless the reader is a convolution that quantizes its input to ±OFFSET. */
static float
get_input_scale(const QcScheme *scheme, const QcNode *reader)
{
  if (!is_plain_conv(reader) ||
      !g_str_equal(qc_node_get_string(reader, "auto_pad", "NOTSET"), "NOTSET"))
    return 0;

  QcPortConfig *port = scheme->nodes[reader->id].inputs[0];
  if (port->state == QC_PORT_STATE_FLOAT || port->grid.min > -OFFSET || port->grid.max != OFFSET)
    return 0;
  return qc_port_config_root(port)->scales[0];
}

float
qc_scheme_get_centring_gain(const QcScheme *scheme, const QcValue *value)
{
  const QcNode *clamp = value->producer;
  float min, max, scale = 0;

  if (!clamp || clamp->op->kind != QC_OP_CLAMP || !qc_node_get_clamp(clamp, &min, &max) ||
      min != 0 || !is_plain_conv(clamp->inputs[0]->producer) ||
      !qc_graph_has_one_use(scheme->graph, clamp->inputs[0]) ||
      qc_graph_is_output(scheme->graph, value))
    return 0;
  for (guint i = 0; i < value->consumers->len; i++) {
    float own = get_input_scale(scheme, value->consumers->pdata[i]);
    if (own == 0 || (i > 0 && own != scale))
      return 0;
    scale = own;
  }
  return scale > 0 ? 2 / scale : 0;
}

static float
get_output_gain(const QcScheme *scheme, const QcNode *layer)
{
  const GPtrArray *readers = layer->outputs[0]->consumers;
  const QcNode *clamp = readers->len == 1 ? readers->pdata[0] : NULL;

  return clamp && clamp->outputs[0] ? qc_scheme_get_centring_gain(scheme, clamp->outputs[0]) : 0;
}

float
qc_scheme_get_centring_factor(const QcScheme *scheme, const QcNode *layer)
{
  float input_gain = qc_scheme_get_centring_gain(scheme, layer->inputs[0]);
  float output_gain = get_output_gain(scheme, layer);

  return (output_gain > 0 ? output_gain : 1) / (input_gain > 0 ? input_gain : 1);
}

static void
rewrite_layer(QcGraph *graph, QcNode *conv, float factor, gboolean centred_input, float output_gain)
{
  const QcShape shape = conv->inputs[1]->shape;
  gint64 n_outputs = shape.dims[0], filter_size = qc_shape_product(&shape, 1, shape.rank);
  g_autoptr(QcTensor) weights =
      qc_tensor_from(QC_DTYPE_FLOAT32, &shape, qc_value_floats(conv->inputs[1]));
  const float *old_bias = qc_value_floats(qc_node_input(conv, 2));
  g_autofree float *bias = g_new(float, n_outputs);
  float *weight = qc_tensor_array(weights).data;

  /* Both gains change the sign. */
  if (centred_input != (output_gain > 0))
    factor = -factor;
  for (gint64 channel = 0; channel < n_outputs; channel++) {
    double sum = old_bias ? old_bias[channel] : 0;
    if (output_gain > 0)
      sum = OFFSET - sum * output_gain;
    for (gint64 i = 0; i < filter_size; i++, weight++) {
      *weight *= factor;
      sum -= centred_input ? (double)*weight * OFFSET : 0;
    }
    bias[channel] = (float)sum;
  }
  qc_node_feed(graph, conv, 1, "centred", weights);
  qc_node_feed_floats(graph, conv, 2, "centred_bias", bias, n_outputs);
}

static void
move_clamp(QcGraph *graph, QcNode *clamp, float gain)
{
  const char *name = clamp->outputs[0]->name;
  float min, max;

  qc_node_get_clamp(clamp, &min, &max);
  qc_node_become(clamp, "Clip");
  qc_node_trim_inputs(clamp, 1);
  min = MAX(OFFSET - max * gain, -FLT_MAX);
  qc_node_set_input(clamp, 1, qc_graph_derive_scalar(graph, name, "min", min));
  qc_node_set_input(clamp, 2, qc_graph_derive_scalar(graph, name, "max", OFFSET));
}

static void
pad_with_offset(QcGraph *graph, QcNode *conv)
{
  int rank = conv->inputs[1]->shape.rank, n_spatial = rank - 2;
  gint64 all_axes[2 * QC_MAX_RANK] = {0};
  gsize count = 0;
  const gint64 *pads = qc_node_get_ints(conv, "pads", &count);
  gboolean any = FALSE;

  for (int i = 0; count == 2 * (gsize)n_spatial && i < n_spatial; i++) {
    all_axes[2 + i] = pads[i];
    all_axes[rank + 2 + i] = pads[n_spatial + i];
    any |= pads[i] != 0 || pads[n_spatial + i] != 0;
  }
  if (!any)
    return;

  QcNode *pad = qc_graph_prepend_node(graph, conv, 0, "Pad", "pad");
  /* pnnx converts no Pad that leaves its mode out. */
  qc_node_set_string(pad, "mode", "constant");
  qc_node_feed_ints(graph, pad, 1, "pads", all_axes, 2 * (gsize)rank);
  qc_node_set_input(pad, 2, qc_graph_derive_scalar(graph, pad->name, "value", OFFSET));
  qc_node_set_ints(conv, "pads", (gint64[2 * QC_MAX_RANK]){0}, count);
}

gboolean
qc_graph_centre_activations(QcGraph *graph, const QcScheme *scheme, GError **error)
{
  for (guint i = 0; i < scheme->graph->nodes->len; i++) {
    const QcNode *layer = scheme->graph->nodes->pdata[i];
    if (!is_plain_conv(layer))
      continue;
    gboolean centred_input = qc_scheme_get_centring_gain(scheme, layer->inputs[0]) > 0;
    float output_gain = get_output_gain(scheme, layer);
    if (!centred_input && output_gain == 0)
      continue;

    const QcValue *output = qc_graph_find_value(graph, layer->outputs[0]->name);
    rewrite_layer(graph, output->producer, qc_scheme_get_centring_factor(scheme, layer),
                  centred_input, output_gain);
    if (centred_input)
      pad_with_offset(graph, output->producer);
    if (output_gain > 0)
      move_clamp(graph, output->consumers->pdata[0], output_gain);
  }
  return qc_graph_tidy(graph, error) && qc_graph_infer_shapes(graph, error);
}
