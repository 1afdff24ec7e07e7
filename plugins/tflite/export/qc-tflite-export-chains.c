/* Activations. A chain is cut into the longest pieces that LiteRT has operators for; any other node
 * of it runs in float. The tensors inside an int8 activation get their scales here. */
#include "qc-tflite-export.h"

#include "graph/qc-builder.h"
#include "qgraph/qc-chain-function.h"

#include <math.h>

/* Beyond this, LOGISTIC gives its lowest or highest level. */
#define LOGISTIC_REACH 6.25F

/* A chain that is clamp(x * factors[c] + offsets[c]). */
typedef struct {
  gint64 count;
  float *factors, *offsets;
  float min, max;
} Line;

static void
line_clear(Line *line)
{
  g_free(line->factors);
  g_free(line->offsets);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Line, line_clear)

/* Behind a clamp, only what also moves its bounds alike for all channels can follow. */
static gboolean
line_apply(Line *line, gint64 channel, gboolean uniform, float factor, float offset)
{
  gboolean clamped = isfinite(line->min) || isfinite(line->max);

  line->factors[channel] *= factor;
  line->offsets[channel] = line->offsets[channel] * factor + offset;
  if (clamped && channel == 0) {
    line->min = line->min * factor + offset;
    line->max = line->max * factor + offset;
  }
  return isfinite(factor) && isfinite(offset) && (!clamped || (uniform && factor > 0));
}

static gboolean
line_apply_arithmetic(Line *line, const QcNode *node)
{
  guint port = node->n_inputs == 2 && node->inputs[0]->constant;
  const QcValue *constant = qc_node_input(node, 1 - port);
  const float *numbers = qc_value_floats(constant);
  gboolean subtracts = qc_node_is(node, "Sub"), divides = qc_node_is(node, "Div") && port == 0;
  gboolean fits = numbers && (subtracts || divides || node->op->kind == QC_OP_ADD ||
                              node->op->kind == QC_OP_MUL);

  for (gint64 channel = 0; fits && channel < line->count; channel++) {
    gboolean uniform = qc_shape_count(&constant->shape) == 1;
    float number = numbers[uniform ? 0 : channel];
    if (subtracts)
      fits = line_apply(line, channel, uniform, port ? -1 : 1, port ? number : -number);
    else if (node->op->kind == QC_OP_ADD)
      fits = line_apply(line, channel, uniform, 1, number);
    else
      fits = line_apply(line, channel, uniform, divides ? 1 / number : number, 0);
  }
  return fits;
}

static gboolean
line_apply_node(Line *line, const QcNode *node)
{
  float min = 0, max = 1;

  if (qc_node_is(node, "HardSigmoid")) {
    for (gint64 channel = 0; channel < line->count; channel++)
      if (!line_apply(line, channel, TRUE, qc_node_get_float(node, "alpha", 0.2F),
                      qc_node_get_float(node, "beta", 0.5F)))
        return FALSE;
  } else if (node->op->kind != QC_OP_CLAMP) {
    return line_apply_arithmetic(line, node);
  } else if (!qc_node_get_clamp(node, &min, &max)) {
    return FALSE;
  }
  line->min = fmaxf(line->min, min);
  line->max = fminf(line->max, max);
  return line->min <= line->max;
}

static gboolean
line_read(Line *line, const QcChain *chain)
{
  *line = (Line){.count = chain->n_channels,
                 .factors = g_new(float, chain->n_channels),
                 .offsets = g_new0(float, chain->n_channels),
                 .min = -INFINITY,
                 .max = INFINITY};
  for (gint64 channel = 0; channel < line->count; channel++)
    line->factors[channel] = 1;
  for (guint i = 0; i < chain->n_nodes; i++)
    if (!line_apply_node(line, chain->nodes[i]))
      return FALSE;
  return TRUE;
}

static void
put_channels_last(TflExport *self, const QcChain *chain, TflView *view)
{
  int order[QC_MAX_RANK];

  if (chain->n_channels == 1)
    return;
  tfl_view_order_ending_in(view, chain->channel_axis, order);
  *view = tfl_view_new(tfl_export_arrange(self, view, order), &view->shape, order);
}

static gboolean
export_line(TflExport *self, const QcChain *chain, TflView *view, QcQuantParams *target)
{
  g_auto(Line) line = {0};

  if (!line_read(&line, chain))
    return FALSE;
  put_channels_last(self, chain, view);
  if (line.count == 1 && line.factors[0] == 1 && line.offsets[0] == 0)
    view->tensor = tfl_export_convert(self, view->tensor, target);
  else
    view->tensor =
        tfl_export_affine(self, view->tensor, line.factors, line.offsets, line.count, target);
  view->tensor = tfl_export_clamp(self, view->tensor, line.min, line.max);
  return TRUE;
}

static TflTensor *
squash(TflExport *self, TflCode code, TflTensor *x, gboolean integer)
{
  g_autoptr(QcQuantParams) params = integer ? tfl_params_fixed(code) : NULL;

  return tfl_export_map(self, code, params, x, NULL);
}

/* With gains g, the input is u = g x and the result is u gate(u / g). Only the gate sees x itself,
 * on a scale that need not reach beyond where the gate is flat. */
static gboolean
export_gated_with_gains(TflExport *self, const QcChain *chain, TflView *view, QcQuantParams *target)
{
  const float *inverses;
  QcFunction function = qc_chain_identify_with_gains(chain, &inverses);
  g_autofree float *factors = g_new(float, chain->n_channels);
  g_autofree float *offsets = g_new(float, chain->n_channels);
  gboolean is_hard = function == QC_FUNCTION_HARD_SWISH;
  float min, max, largest = 0;

  if (!is_hard && function != QC_FUNCTION_SILU)
    return FALSE;
  for (gint64 channel = 0; channel < chain->n_channels; channel++) {
    factors[channel] = is_hard ? inverses[channel] / 6 : inverses[channel];
    offsets[channel] = is_hard ? 0.5F : 0;
    largest = fmaxf(largest, inverses[channel]);
  }
  put_channels_last(self, chain, view);
  qc_quant_params_get_range(view->tensor->quantization, 0, &min, &max);

  g_autoptr(QcQuantParams) params = is_hard
                                        ? tfl_params_covering(0, 1)
                                        : tfl_params_covering(fmaxf(min * largest, -LOGISTIC_REACH),
                                                              fminf(max * largest, LOGISTIC_REACH));
  TflTensor *gate =
      tfl_export_affine(self, view->tensor, factors, offsets, chain->n_channels, params);
  if (!is_hard)
    gate = squash(self, TFL_LOGISTIC, gate, TRUE);
  view->tensor = tfl_export_map(self, TFL_MUL, target, view->tensor, gate);
  return TRUE;
}

static gboolean
export_named_function(TflExport *self, const QcChain *chain, TflView *view, QcQuantParams *target)
{
  QcFunction function = qc_chain_identify(chain);
  gboolean leaks = chain->n_nodes == 1 && qc_node_is(chain->nodes[0], "LeakyRelu");

  if (function == QC_FUNCTION_OTHER && !leaks)
    return FALSE;

  TflTensor *x = target ? view->tensor : tfl_export_convert(self, view->tensor, NULL);
  if (function == QC_FUNCTION_SIGMOID || function == QC_FUNCTION_TANH) {
    view->tensor =
        squash(self, function == QC_FUNCTION_TANH ? TFL_TANH : TFL_LOGISTIC, x, !!target);
  } else if (function == QC_FUNCTION_SILU) {
    view->tensor =
        tfl_export_map(self, TFL_MUL, target, x, squash(self, TFL_LOGISTIC, x, !!target));
  } else if (function == QC_FUNCTION_HARD_SWISH) {
    view->tensor = tfl_export_map(self, TFL_HARD_SWISH, target, x, NULL);
  } else {
    TflOperator *op =
        tfl_export_emit(self, leaks ? TFL_LEAKY_RELU : TFL_GELU, &x->shape, target, x, NULL);
    op->options[0] = leaks ? tfl_word_from_float(qc_node_get_float(chain->nodes[0], "alpha", 0.01F))
                           : function == QC_FUNCTION_GELU_TANH;
    view->tensor = tfl_operator_result(op);
  }
  return TRUE;
}

/* The slopes are written as a vector, which is what XNNPACK and the NPUs take. */
static gboolean
export_prelu(TflExport *self, const QcChain *chain, TflView *view, QcQuantParams *target)
{
  const QcNode *node = chain->nodes[0];

  if (chain->n_nodes > 1 || !qc_node_is(node, "PRelu") || !node->inputs[1]->constant)
    return FALSE;
  put_channels_last(self, chain, view);

  const float *given = qc_value_floats(node->inputs[1]);
  const QcShape *shape = &view->tensor->shape;
  gint64 channels = shape->rank > 0 ? shape->dims[shape->rank - 1] : 1;
  g_autofree float *numbers = g_new(float, channels);
  float min = 0, max = 0;
  for (gint64 channel = 0; channel < channels; channel++) {
    numbers[channel] = given[channel % chain->n_channels];
    min = fminf(min, numbers[channel]);
    max = fmaxf(max, numbers[channel]);
  }

  g_autoptr(QcTensor) data = qc_tensor_from(QC_DTYPE_FLOAT32, &(QcShape){1, {channels}}, numbers);
  g_autoptr(QcQuantParams) params = target ? tfl_params_covering(min, max) : NULL;
  TflTensor *slopes = tfl_export_convert(self, tfl_export_constant(self, "slopes", data), params);
  TflTensor *x = target ? view->tensor : tfl_export_convert(self, view->tensor, NULL);
  view->tensor = tfl_export_map(self, TFL_PRELU, target, x, slopes);
  return TRUE;
}

static gboolean
export_piece(TflExport *self, const QcChain *piece)
{
  TflView view = tfl_export_get(self, piece->source);
  QcQuantParams *target = tfl_export_target(self, &view, piece->result);

  if (!export_named_function(self, piece, &view, target) &&
      !export_prelu(self, piece, &view, target) &&
      !(target && (export_gated_with_gains(self, piece, &view, target) ||
                   export_line(self, piece, &view, target))))
    return FALSE;
  tfl_export_bind(self, piece->result, view);
  return TRUE;
}

/* How many nodes from `first` on were written as one piece. */
static guint
export_longest_piece(TflExport *self, const QcChain *chain, guint first)
{
  QcChain piece;

  for (guint count = chain->n_nodes - first; count > 0; count--)
    if (qc_chain_cut(chain, first, count, &piece) && export_piece(self, &piece))
      return count;
  return tfl_export_pointwise(self, chain->nodes[first], NULL) ? 1 : 0;
}

gboolean
tfl_export_chain(TflExport *self, const QcChain *chain, const QcNode **refused)
{
  for (guint first = 0, count; first < chain->n_nodes; first += count) {
    *refused = chain->nodes[first];
    count = export_longest_piece(self, chain, first);
    if (count == 0 || self->error)
      return count > 0;
  }
  return TRUE;
}
