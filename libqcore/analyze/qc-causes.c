/* The likely cause of a layer's error, read from its ranges, and the options that address it. */
#include "analyze/qc-findings.h"
#include "calibrate/qc-tail.h"
#include "graph/qc-edit.h"
#include "qgraph/qc-chain.h"
#include "qgraph/qc-layer.h"
#include "qgraph/qc-quantized-graph.h"

#include <math.h>

/* A channel is starved when it spans less than this share of the range that it is quantized in. */
#define STARVED (1.0 / 16)
#define MANY_STARVED 0.25
#define MOSTLY_UNUSED 0.25
#define BULK 0.999
/* Weights that were quantized properly, even to 4 bits, match better than this. */
#define WRONG_WEIGHTS_DB 6
#define FEW_BITS_DB 28
#define MAX_FLOAT_NODES 12

static void blame(QcLayerError *layer, const char *kind, const char *title, const char *format, ...)
    G_GNUC_PRINTF(4, 5);

static void
blame(QcLayerError *layer, const char *kind, const char *title, const char *format, ...)
{
  va_list arguments;

  va_start(arguments, format);
  layer->cause.kind = kind;
  layer->cause.title = title;
  layer->cause.explanation = g_strdup_vprintf(format, arguments);
  va_end(arguments);
}

/* A tensor stays quantized as long as a quantized node reads it, or reads a copy of it. */
static void
add_readers(GPtrArray *nodes, const QcValue *tensor)
{
  for (guint i = 0; i < tensor->consumers->len && nodes->len < MAX_FLOAT_NODES; i++) {
    QcNode *reader = tensor->consumers->pdata[i];
    if (g_ptr_array_find(nodes, reader, NULL))
      continue;
    g_ptr_array_add(nodes, reader);
    for (guint port = 0; qc_node_only_moves(reader) && port < reader->n_outputs; port++)
      if (reader->outputs[port])
        add_readers(nodes, reader->outputs[port]);
  }
}

static void
suggest_float(QcLayerError *layer, gboolean with_readers)
{
  g_autoptr(GPtrArray) nodes = g_ptr_array_new();
  g_autoptr(GString) list = g_string_new(NULL);

  if (layer->pair->node)
    g_ptr_array_add(nodes, (gpointer)layer->pair->node);
  if (with_readers)
    add_readers(nodes, layer->pair->tensor);
  for (guint i = 0; i < nodes->len; i++) {
    /* Commas separate the names, and "?" matches one. */
    g_autofree char *pattern = g_strdelimit(g_strdup(((QcNode *)nodes->pdata[i])->name), ",", '?');
    g_string_append_printf(list, "%s%s", i ? "," : "", pattern);
  }
  if (list->len > 0)
    qc_cause_suggest(&layer->cause, "keep-float", list->str);
}

static double
span_of(const QcExtent *extent)
{
  return (double)fmaxf(extent->max, 0) - fminf(extent->min, 0);
}

/* How many extents are not all zeros, and how many of those are narrower than `limit`. */
static guint
count_narrow(const GArray *extents, double limit, guint *alive)
{
  guint narrow = 0;

  *alive = 0;
  for (guint i = 0; i < extents->len; i++) {
    double span = span_of(&g_array_index(extents, QcExtent, i));
    *alive += span > 0;
    narrow += span > 0 && span < limit;
  }
  return narrow;
}

static gboolean
inspect_weights(QcLayerError *layer, GError **error)
{
  const QcNode *node = layer->pair->node, *quantized = layer->pair->quantized_node;
  QcLayer form;

  if (!quantized || !qc_node_constant(node, 1) || !qc_layer_describe(node, &form))
    return TRUE;
  QcArray exact = qc_tensor_array(qc_node_constant(node, 1));
  if (exact.dtype != QC_DTYPE_FLOAT32 || qc_shape_count(&exact.shape) == 0)
    return TRUE;
  layer->filters = g_array_new(FALSE, FALSE, sizeof(QcExtent));
  qc_extents_add(layer->filters, &exact, form.scale_axis);
  if (!qc_shape_equal(&exact.shape, &quantized->inputs[1]->shape) ||
      qc_node_get_int(node, "transB", 0) != qc_node_get_int(quantized, "transB", 0))
    return TRUE;

  g_autoptr(QcTensor) stored = qc_value_dequantize_constant(quantized->inputs[1], error);
  QcSums sums = {0};
  if (!stored)
    return FALSE;
  qc_sums_add(&sums, exact.data, qc_tensor_array(stored).data, qc_shape_count(&exact.shape));
  layer->weights_sqnr = qc_sqnr_of(qc_sums_noise(&sums));
  return TRUE;
}

static gboolean
blame_uneven_filters(QcLayerError *layer)
{
  const QcQuantParams *params =
      layer->filters ? layer->pair->quantized_node->inputs[1]->quantization : NULL;
  double widest = 0;
  guint alive;

  if (!params || params->n_scales != 1)
    return FALSE;
  /* With fmax(), GCC 12 for AArch64 crashes as it vectorizes this loop. */
  for (guint i = 0; i < layer->filters->len; i++)
    widest = MAX(span_of(&g_array_index(layer->filters, QcExtent, i)), widest);
  guint narrow = count_narrow(layer->filters, MOSTLY_UNUSED * widest, &alive);
  if (narrow <= MANY_STARVED * alive)
    return FALSE;
  blame(
      layer, "uneven-weights", "Uneven filters share one scale",
      "%u of its %u filters span less than a quarter of the widest, which sets the scale for all. "
      "They need a scale for each channel.",
      narrow, layer->filters->len);
  qc_cause_suggest(&layer->cause, "platform", "onnxruntime");
  return TRUE;
}

static void
explain_weights(QcLayerError *layer)
{
  if (layer->weights_sqnr < WRONG_WEIGHTS_DB) {
    blame(layer, "wrong-weights", "The weights are not the float model's",
          "They match at only %.1f dB, which rounding cannot explain. Their scale is wrong, or the "
          "model was made from other weights: quantize it again.",
          layer->weights_sqnr);
    return;
  }
  if (!blame_uneven_filters(layer)) {
    gboolean coarse = layer->weights_sqnr < FEW_BITS_DB;
    blame(layer, "weight-rounding", coarse ? "Coarse weights" : "Sensitive weights",
          "Most of its effect comes from the rounding of its weights and bias. That can be made up "
          "for with real samples.");
    qc_cause_suggest(&layer->cause, "effort", "high");
    if (coarse)
      qc_cause_suggest(&layer->cause, "weight-bits", "8");
  }
  suggest_float(layer, FALSE);
}

/* Moves an end of the range out to infinity if the activation that follows is flat beyond it. */
static void
widen_where_flat(const QcGraph *graph, const QcValue *tensor, float *low, float *high)
{
  enum {
    BELOW,
    LOW,
    ZERO,
    HIGH,
    ABOVE,
    N_POINTS
  };
  float span = *high - *low, points[] = {*low - span, *low, 0, *high, *high + span};
  QcChain chain;

  if (tensor->consumers->len == 0 || !qc_chain_find(graph, tensor->consumers->pdata[0], &chain) ||
      chain.source != tensor || chain.n_channels > 1 || !qc_chain_owns_source(graph, &chain))
    return;
  g_autofree float *y = qc_chain_evaluate(&chain, points, N_POINTS);
  if (!y)
    return;
  float tolerance = (fabsf(y[HIGH] - y[ZERO]) + fabsf(y[ZERO] - y[LOW])) / 100;
  if (fabsf(y[BELOW] - y[LOW]) <= tolerance)
    *low = -INFINITY;
  if (fabsf(y[ABOVE] - y[HIGH]) <= tolerance)
    *high = INFINITY;
}

/* The squared error from cutting the values off at both ends. */
static double
measure_clipping(const QcDistribution *values, float low, float high)
{
  double start, width, error = 0;
  gsize n_bins;
  const guint64 *bins = qc_distribution_get_histogram(values, &start, &width, &n_bins);

  for (gsize i = 0; i < n_bins; i++) {
    double left = start + (double)i * width;
    double excess = fmax(fmax(left - high, low - (left + width)), 0);
    error += (double)bins[i] * excess * excess;
  }
  return error;
}

/* Tensors that are joined, or pooled, can be tied to one scale. */
static gboolean
blame_shared_range(const QcFindings *self, QcLayerError *layer, double range, double own)
{
  for (guint i = 0; i < self->layers->len; i++) {
    const QcLayerError *other = self->layers->pdata[i];
    QcExtent theirs;
    qc_distribution_get_range(other->values, &theirs.min, &theirs.max);
    if (!other->pair->params || !qc_quant_params_equal(other->pair->params, layer->pair->params))
      continue;
    gboolean is_copy = other->pair->inherited || qc_node_is(other->pair->node, "Concat");
    if (is_copy || span_of(&theirs) < MAX(MOSTLY_UNUSED * range, 2 * own))
      continue;
    blame(layer, "shared-range", "It shares a larger tensor's range",
          "It has the same scale as '%s', whose values span %.3g. Its own span only %.3g, so they "
          "get few of the levels.",
          other->pair->name, span_of(&theirs), own);
    return TRUE;
  }
  return FALSE;
}

static void
explain_wide_range(const QcFindings *self, QcLayerError *layer, QcExtent seen, QcExtent range)
{
  int levels = layer->pair->params->max - layer->pair->params->min;

  if (blame_shared_range(self, layer, span_of(&range), span_of(&seen)))
    return;
  blame(layer, "wide-range", "The range is too wide",
        "It covers %.3g to %.3g, but the values stay between %.3g and %.3g, and use %.0f of its "
        "%d levels. The scale is wrong, or calibration saw values unlike these.",
        range.min, range.max, seen.min, seen.max, ceil(levels * span_of(&seen) / span_of(&range)),
        levels);
  qc_cause_suggest(&layer->cause, "method", "percentile");
}

static void
explain_activation(const QcFindings *self, QcLayerError *layer, float low, float high)
{
  const QcQuantParams *params = layer->pair->params;
  const QcDistribution *values = layer->values;
  int levels = params->max - params->min;
  float first, last;
  QcExtent seen;
  guint alive;

  qc_pair_get_range(layer->pair, &first, &last);
  qc_distribution_get_range(values, &seen.min, &seen.max);
  double range = last - first, scale = range / levels, quarter = MOSTLY_UNUSED * range;
  double nonzero = qc_distribution_get_count(values) - qc_distribution_get_zeros(values);
  guint starved = count_narrow(layer->channels, STARVED * range, &alive);

  /* A platform may forbid this, and one that is not at hand cannot be tried. */
  if (!layer->feeds_layer && !self->lacks_platform)
    qc_cause_suggest(&layer->cause, "float-outputs", "true");
  if (measure_clipping(values, low, high) > nonzero * scale * scale / 12) {
    blame(layer, "clipping", "The range is too narrow",
          "It covers %.3g to %.3g, but the values run from %.3g to %.3g, so %.2g%% of the non-zero "
          "ones are cut off. Calibrate on data like this.",
          first, last, seen.min, seen.max, 100 * layer->clipped_share);
    qc_cause_suggest(&layer->cause, "method", "minmax");
  } else if (span_of(&seen) < quarter) {
    explain_wide_range(self, layer, seen, (QcExtent){first, last});
  } else if (!layer->feeds_layer) {
    blame(layer, "rounded-output", "A quantized output",
          "Tensor '%s' has a scale of %.3g, so smaller differences never reach the outputs. No "
          "layer after it needs integers.",
          layer->pair->tensor->name, scale);
  } else if (params->n_scales == 1 && starved > 0 && starved >= MANY_STARVED * alive) {
    blame(layer, "uneven-channels", "Uneven channels share one scale",
          "%u of the %u channels of tensor '%s' get fewer than %.0f of its %d levels, because the "
          "widest set the range for all.",
          starved, layer->channels->len, layer->pair->tensor->name, STARVED * levels, levels);
    qc_cause_suggest(&layer->cause, "equalize", "true");
    qc_cause_suggest(&layer->cause, "effort", "high");
  } else if (qc_distribution_share_outside(values, MOSTLY_UNUSED * first, MOSTLY_UNUSED * last) <
             1 - BULK) {
    blame(
        layer, "outliers", "A few large values set the range",
        "%.1f%% of the values lie in a quarter of it. A tighter range quantizes them more finely, "
        "unless the large ones are what matters.",
        100 * BULK);
    qc_cause_suggest(&layer->cause, "method", "mse");
  } else {
    blame(layer, "sensitive", "A sensitive tensor",
          "Its range fits its values, but the layers after it magnify an error of half its scale, "
          "%.2g. They can be refitted to bear it, or it can have more than %u bits.",
          scale / 2, g_bit_storage(levels));
    qc_cause_suggest(&layer->cause, "effort", "high");
  }
  suggest_float(layer, TRUE);
}

static gboolean
explain(const QcFindings *self, QcLayerError *layer, GError **error)
{
  const QcPair *pair = layer->pair;
  gboolean has_range = pair->params && qc_distribution_get_count(layer->values) > 0;
  float low = 0, high = 0;

  g_clear_pointer(&layer->filters, g_array_unref);
  g_clear_pointer(&layer->cause.explanation, g_free);
  g_array_set_size(layer->cause.remedies, 0);
  if (!inspect_weights(layer, error))
    return FALSE;
  if (has_range) {
    qc_pair_get_range(pair, &low, &high);
    float scale = (high - low) / (float)MAX(pair->params->max - pair->params->min, 1);
    widen_where_flat(self->reference, pair->tensor, &low, &high);
    layer->clipped_share = qc_distribution_share_outside(layer->values, low - scale, high + scale);
  }
  if (layer->rank > self->n_worst)
    return TRUE;
  if (has_range && layer->activation.noise >= layer->weights.noise)
    explain_activation(self, layer, low, high);
  else
    explain_weights(layer);
  return TRUE;
}

gboolean
qc_findings_find_causes(QcFindings *self, GError **error)
{
  g_auto(QcPlainNumbers) plain = qc_plain_numbers();

  for (guint i = 0; i < self->layers->len; i++)
    if (!explain(self, self->layers->pdata[i], error))
      return FALSE;
  return TRUE;
}
