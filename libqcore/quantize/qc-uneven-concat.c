#include "quantize/qc-uneven-concat.h"

#include "graph/ops/qc-array.h"
#include "qgraph/qc-layer.h"

#include <math.h>

/* The features would lose three of their eight bits. */
#define MOST_WIDENING 8

/* By value id: whether a layer lies between the model's inputs and the value. Sizes, which are
 * integers, carry nothing of a layer's results. */
static guint8 *
mark_features(const QcGraph *graph)
{
  guint8 *is_feature = g_new0(guint8, graph->values->len);

  for (guint i = 0; i < graph->nodes->len; i++) {
    const QcNode *node = graph->nodes->pdata[i];
    gboolean gives_features = qc_op_has_weights(node->op);

    for (guint port = 0; port < node->n_inputs; port++)
      gives_features |= node->inputs[port] && is_feature[node->inputs[port]->id];
    for (guint port = 0; port < node->n_outputs; port++)
      if (node->outputs[port] && qc_dtype_is_float(node->outputs[port]->dtype))
        is_feature[node->outputs[port]->id] = gives_features;
  }
  return is_feature;
}

/* The largest magnitude, or NaN if calibration did not see the value. Gains have changed only the
 * channels' extremes. */
static float
find_extent(const QcRecipe *recipe, const QcValue *value)
{
  const QcDistribution *seen = qc_statistics_get_distribution(recipe->statistics, value->name);
  float min, max;

  if (!seen)
    return NAN;
  qc_distribution_get_range(seen, &min, &max);

  float extent = fmaxf(-min, max);
  for (guint channel = 0; channel < qc_distribution_get_n_channels(seen); channel++) {
    qc_distribution_get_channel(seen, channel, &min, &max, NULL);
    extent = fmaxf(extent, fmaxf(-min, max));
  }
  return extent;
}

static gboolean
is_uneven(const QcRecipe *recipe, const QcNode *concat, const guint8 *is_feature)
{
  float features = 0;

  for (guint port = 0; port < concat->n_inputs; port++) {
    if (!is_feature[concat->inputs[port]->id])
      continue;

    float extent = find_extent(recipe, concat->inputs[port]);
    if (isnan(extent))
      return FALSE;
    features = fmaxf(features, extent);
  }
  return features > 0 && find_extent(recipe, concat->outputs[0]) > MOST_WIDENING * features;
}

void
qc_scheme_spare_uneven_concats(QcScheme *self, const QcRecipe *recipe)
{
  g_autofree guint8 *is_feature = mark_features(self->graph);

  for (guint i = 0; i < self->graph->nodes->len; i++) {
    const QcNode *layer = self->graph->nodes->pdata[i];
    if (!qc_op_has_weights(layer->op) || !layer->inputs[1]->constant ||
        self->nodes[i].override != QC_OVERRIDE_NONE)
      continue;

    const QcNode *source = layer->inputs[0]->producer;
    while (source && qc_node_is_passive(source))
      source = source->inputs[0]->producer;
    if (!source || source->op->kind != QC_OP_CONCAT || !is_uneven(recipe, source, is_feature))
      continue;
    self->nodes[i].override = QC_OVERRIDE_FLOAT;
    qc_scheme_warn(self,
                   "layer '%s' stays in float, since '%s' joins its features with far larger "
                   "numbers, such as coordinates in pixels; force-int8 overrides that",
                   layer->name, source->name);
  }
}
