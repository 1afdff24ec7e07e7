/* Activations, and other functions of one number. */
#include "graph/ops/qc-pointwise.h"

#define ALPHA(fallback) const float alpha = qc_node_get_float(node, "alpha", fallback)
#define ALPHA_AND(alpha_fallback, name, fallback) \
  ALPHA(alpha_fallback);                          \
  const float second = qc_node_get_float(node, name, fallback)

#define FUNCTION_WITH(name, setup, expression)                                                  \
  static QC_MULTIVERSION_512(                                                                   \
      name##_floats, (const QcNode *node, gconstpointer const *in, gpointer out, gint64 count), \
      (node, in, out, count))                                                                   \
  {                                                                                             \
    const float *as = in[0];                                                                    \
    setup;                                                                                      \
    for (gint64 i = 0; i < count; i++) {                                                        \
      float a = as[i];                                                                          \
      ((float *)out)[i] = (expression);                                                         \
    }                                                                                           \
  }                                                                                             \
  static const QcLoops name##_loops = {.floats = name##_floats}
#define FUNCTION(name, expression) FUNCTION_WITH(name, , expression)

static inline float
softplus(float x)
{
  return fmaxf(x, 0) + log1pf(expf(-fabsf(x)));
}

/* x tanh(softplus(x)), with the logarithm and tanh's exponentials cancelled. */
static inline float
mish(float x)
{
  float e = qc_exp(qc_select(x > 20, 20, x));
  float n = e * (e + 2);

  return x * n / (n + 2);
}

FUNCTION(sigmoid, qc_sigmoid(a));
FUNCTION(tanh, qc_tanh(a));
FUNCTION(erf, qc_erf(a));
FUNCTION(exp, qc_exp(a));
FUNCTION(log, qc_log(a));
FUNCTION(sin, qc_sine(a, 0));
FUNCTION(cos, qc_sine(a, 1));
FUNCTION(tan, tanf(a));
FUNCTION(atan, qc_atan(a));
FUNCTION(acos, 2 * qc_atan(sqrtf((1 - a) / (1 + a))));
FUNCTION(acosh, acoshf(a));
FUNCTION(asin, qc_atan(a / sqrtf((1 - a) * (1 + a))));
FUNCTION(asinh, asinhf(a));
FUNCTION(atanh, atanhf(a));
FUNCTION(cosh, coshf(a));
FUNCTION(sinh, sinhf(a));
FUNCTION(softplus, softplus(a));
FUNCTION(softsign, a / (1 + fabsf(a)));
FUNCTION(mish, mish(a));
FUNCTION(hard_swish, qc_clamp(a / 6 + 0.5f, 0, 1) * a);
FUNCTION(gelu, 0.5f * a * (1 + qc_erf(a * 0.70710678f)));
FUNCTION(gelu_tanh, qc_sigmoid(1.59576912f * (a + 0.044715f * a * a * a)) * a);
FUNCTION_WITH(swish, ALPHA(1), qc_sigmoid(a *alpha) * a);
FUNCTION_WITH(leaky_relu, ALPHA(0.01f), qc_select(a < 0, a *alpha, a));
FUNCTION_WITH(thresholded_relu, ALPHA(1), qc_select(a > alpha, a, 0));
FUNCTION_WITH(elu, ALPHA(1), qc_select(a < 0, (qc_exp(a) - 1) * alpha, a));
FUNCTION_WITH(celu, ALPHA(1), qc_select(a < 0, (qc_exp(a / alpha) - 1) * alpha, a));
FUNCTION_WITH(selu, ALPHA_AND(1.67326319f, "gamma", 1.05070102f),
              qc_select(a > 0, a, (qc_exp(a) - 1) * alpha) * second);
FUNCTION_WITH(shrink, const float bias = qc_node_get_float(node, "bias", 0);
              const float edge = qc_node_get_float(node, "lambd", 0.5f),
              qc_select(fabsf(a) > edge, a - copysignf(1, a) * bias, 0));
FUNCTION_WITH(hard_sigmoid, ALPHA_AND(0.2f, "beta", 0.5f), qc_clamp(a *alpha + second, 0, 1));

/* These exist for their precision, so float64 keeps it. */
#define PRECISE_FUNCTION(name)                 \
  QC_LOOP(name##_floats, float, 1, name##f(a)) \
  QC_LOOP(name##_doubles, double, 1, name(a))  \
  static const QcLoops name##_loops = {.floats = name##_floats, .doubles = name##_doubles}
PRECISE_FUNCTION(expm1);
PRECISE_FUNCTION(log1p);

QC_LOOPS(relu_loops, 1, a < 0 ? 0 : a, MAX(a, 0));
QC_LOOPS(clip_loops, 3, (a < b ? b : a) > c ? c : (a < b ? b : a), MIN(MAX(a, b), c));

QC_LOOP(prelu_floats, float, 2, qc_select(a < 0, a *b, a))
static const QcLoops prelu_loops = {.floats = prelu_floats};

static gboolean
run_gelu(const QcNode *node, const QcArray *inputs, const QcArray *outputs, GError **error)
{
  gboolean approximate = strcmp(qc_node_get_string(node, "approximate", "none"), "tanh") == 0;

  qc_pointwise_apply(approximate ? &gelu_tanh_loops : &gelu_loops, node, inputs, 1, outputs);
  return TRUE;
}

static gboolean
infer_clip(QcNode *node, GError **error)
{
  for (guint i = 1; i <= 2; i++)
    if (!qc_check_dtype(node, i, node->inputs[0]->dtype, error) || !qc_check_scalar(node, i, error))
      return FALSE;
  node->outputs[0]->shape = node->inputs[0]->shape;
  return TRUE;
}

static gboolean
run_clip(const QcNode *node, const QcArray *inputs, const QcArray *outputs, GError **error)
{
  float open_reals[] = {-INFINITY, INFINITY};
  gint64 open_integers[] = {G_MININT64, G_MAXINT64};
  QcArray operands[3] = {inputs[0]};

  for (guint i = 1; i <= 2; i++) {
    if (qc_node_input(node, i))
      operands[i] = (QcArray){inputs[i].dtype, .data = inputs[i].data};
    else if (qc_dtype_is_float(inputs[0].dtype))
      operands[i] = (QcArray){QC_DTYPE_FLOAT32, .data = &open_reals[i - 1]};
    else
      operands[i] = (QcArray){QC_DTYPE_INT64, .data = &open_integers[i - 1]};
  }
  qc_pointwise_apply(&clip_loops, node, operands, 3, outputs);
  return TRUE;
}

static gboolean
upgrade_clip(QcGraph *graph, QcNode *node, int opset, GError **error)
{
  qc_node_move_float_to_input(graph, node, "min", 1);
  qc_node_move_float_to_input(graph, node, "max", 2);
  return TRUE;
}

static gboolean
read_bound(const QcNode *node, guint index, float *bound)
{
  const QcTensor *tensor = qc_node_constant(node, index);

  if (!tensor || qc_shape_count(qc_tensor_shape(tensor)) != 1)
    return !qc_node_input(node, index);
  qc_convert(bound, QC_DTYPE_FLOAT32, qc_tensor_array(tensor).data, qc_tensor_get_dtype(tensor), 1);
  return TRUE;
}

gboolean
qc_node_get_clamp(const QcNode *node, float *min, float *max)
{
  *min = qc_node_is(node, "Relu") ? 0 : -INFINITY;
  *max = INFINITY;
  return read_bound(node, 1, min) && read_bound(node, 2, max);
}

const QcOp qc_activation_ops[] = {
    {QC_POINTWISE("Acos", 1, &acos_loops)},
    {QC_POINTWISE("Acosh", 1, &acosh_loops)},
    {QC_POINTWISE("Asin", 1, &asin_loops)},
    {QC_POINTWISE("Asinh", 1, &asinh_loops)},
    {QC_POINTWISE("Atan", 1, &atan_loops)},
    {QC_POINTWISE("Atanh", 1, &atanh_loops)},
    {QC_POINTWISE("Celu", 1, &celu_loops)},
    {QC_POINTWISE_AS("Clip", QC_OP_CLAMP, infer_clip, run_clip), QC_INPUTS(1, 3),
     .upgrade = upgrade_clip},
    {QC_POINTWISE("Cos", 1, &cos_loops)},
    {QC_POINTWISE("Cosh", 1, &cosh_loops)},
    {QC_POINTWISE("Elu", 1, &elu_loops)},
    {QC_POINTWISE("Erf", 1, &erf_loops)},
    {QC_POINTWISE("Exp", 1, &exp_loops)},
    {QC_POINTWISE("Expm1", 1, &expm1_loops)},
    {QC_POINTWISE_AS("Gelu", QC_OP_POINTWISE, qc_pointwise_infer, run_gelu), QC_INPUTS(1, 1),
     .details = &gelu_loops},
    {QC_POINTWISE("HardSigmoid", 1, &hard_sigmoid_loops)},
    {QC_POINTWISE("HardSwish", 1, &hard_swish_loops)},
    {QC_POINTWISE("LeakyRelu", 1, &leaky_relu_loops)},
    {QC_POINTWISE("Log", 1, &log_loops)},
    {QC_POINTWISE("Log1p", 1, &log1p_loops)},
    {QC_POINTWISE("Mish", 1, &mish_loops)},
    {QC_POINTWISE("PRelu", 2, &prelu_loops)},
    {QC_POINTWISE_AS("Relu", QC_OP_CLAMP, qc_pointwise_infer, qc_pointwise_run), QC_INPUTS(1, 1),
     .details = &relu_loops},
    {QC_POINTWISE("Selu", 1, &selu_loops)},
    {QC_POINTWISE("Shrink", 1, &shrink_loops)},
    {QC_POINTWISE("Sigmoid", 1, &sigmoid_loops)},
    {QC_POINTWISE("Sin", 1, &sin_loops)},
    {QC_POINTWISE("Sinh", 1, &sinh_loops)},
    {QC_POINTWISE("Softplus", 1, &softplus_loops)},
    {QC_POINTWISE("Softsign", 1, &softsign_loops)},
    {QC_POINTWISE("Swish", 1, &swish_loops)},
    {QC_POINTWISE("Tan", 1, &tan_loops)},
    {QC_POINTWISE("Tanh", 1, &tanh_loops)},
    {QC_POINTWISE("ThresholdedRelu", 1, &thresholded_relu_loops)},
    {0},
};
