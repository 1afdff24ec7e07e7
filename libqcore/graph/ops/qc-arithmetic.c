/* Arithmetic on every element type, and casts. Integers wrap, and dividing one by zero gives 0. */
#include "graph/ops/qc-pointwise.h"

/* Picks the float or the double form of a function of math.h. */
#define REAL(function, x) _Generic(x, float : function##f, double : (function))(x)

static inline gint64
divide(gint64 a, gint64 b)
{
  if (b == -1)
    return -(guint64)a;
  return b == 0 ? 0 : a / b;
}

static inline gint64
remainder_like_dividend(gint64 a, gint64 b)
{
  return b == 0 || b == -1 ? 0 : a % b;
}

static inline gint64
remainder_like_divisor(gint64 a, gint64 b)
{
  gint64 rest = remainder_like_dividend(a, b);

  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

static inline double
real_remainder_like_divisor(double a, double b)
{
  double rest = fmod(a, b);

  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

static gint64
integer_power(gint64 base, gint64 exponent)
{
  guint64 result = 1, square = base;

  if (exponent < 0 && base != 1 && base != -1)
    return 0;
  for (guint64 bits = exponent; bits > 0; bits >>= 1, square *= square)
    result *= bits & 1 ? square : 1;
  return result;
}

QC_LOOPS(add_loops, 2, a + b, (guint64)a + b);
QC_LOOPS(sub_loops, 2, a - b, (guint64)a - b);
QC_LOOPS(mul_loops, 2, (a)*b, (guint64)a *b);
QC_LOOPS(div_loops, 2, a / b, divide(a, b));
QC_LOOPS(fmod_loops, 2, fmod((double)a, b), remainder_like_dividend(a, b));
QC_LOOPS(mod_loops, 2, real_remainder_like_divisor(a, b), remainder_like_divisor(a, b));
QC_LOOPS(pow_loops, 2, pow((double)a, b), integer_power(a, b));
QC_LOOPS(max_loops, 2, MAX(a, b), MAX(a, b));
QC_LOOPS(min_loops, 2, MIN(a, b), MIN(a, b));
QC_LOOPS(neg_loops, 1, -a, -(guint64)a);
QC_LOOPS(abs_loops, 1, REAL(fabs, a), a < 0 ? -(guint64)a : (guint64)a);
QC_LOOPS(sign_loops, 1, (a > 0) - (a < 0), (a > 0) - (a < 0));

#define REAL_LOOPS(name, expression)             \
  QC_LOOP(name##_floats, float, 1, expression)   \
  QC_LOOP(name##_doubles, double, 1, expression) \
  static const QcLoops name = {.floats = name##_floats, .doubles = name##_doubles}

REAL_LOOPS(sqrt_loops, REAL(sqrt, a));
REAL_LOOPS(reciprocal_loops, 1 / a);
REAL_LOOPS(floor_loops, REAL(floor, a));
REAL_LOOPS(ceil_loops, REAL(ceil, a));
REAL_LOOPS(round_loops, REAL(nearbyint, a));
REAL_LOOPS(square_loops, (a)*a);
REAL_LOOPS(cube_loops, (a)*a *a);

const QcLoops *const qc_add_loops = &add_loops;

static gboolean
run_mod(const QcNode *node, const QcArray *inputs, const QcArray *outputs, GError **error)
{
  qc_pointwise_apply(qc_node_get_int(node, "fmod", 0) ? &fmod_loops : &mod_loops, node, inputs, 2,
                     outputs);
  return TRUE;
}

/* Normalisations and GELU, written out, raise whole tensors to the power 2 or 3. */
static gboolean
run_pow(const QcNode *node, const QcArray *inputs, const QcArray *outputs, GError **error)
{
  double exponent = 0;

  if (qc_dtype_is_float(inputs[0].dtype) && qc_shape_count(&inputs[1].shape) == 1)
    qc_convert(&exponent, QC_DTYPE_FLOAT64, inputs[1].data, inputs[1].dtype, 1);
  if (exponent == 2 || exponent == 3)
    qc_pointwise_apply(exponent == 2 ? &square_loops : &cube_loops, node, inputs, 1, outputs);
  else
    qc_pointwise_apply(&pow_loops, node, inputs, 2, outputs);
  return TRUE;
}

static gboolean
run_cast(const QcNode *node, const QcArray *inputs, const QcArray *outputs, GError **error)
{
  qc_convert(outputs->data, outputs->dtype, inputs->data, inputs->dtype,
             qc_shape_count(&outputs->shape));
  return TRUE;
}

static gboolean
run_variadic(const QcNode *node, const QcArray *inputs, const QcArray *outputs, GError **error)
{
  if (node->n_inputs == 1)
    return run_cast(node, inputs, outputs, error);
  for (guint i = 1; i < node->n_inputs; i++)
    qc_pointwise_apply(node->op->details, node,
                       (QcArray[]){i == 1 ? inputs[0] : outputs[0], inputs[i]}, 2, outputs);
  return TRUE;
}

static gboolean
run_mean(const QcNode *node, const QcArray *inputs, const QcArray *outputs, GError **error)
{
  float count = node->n_inputs;

  run_variadic(node, inputs, outputs, error);
  qc_pointwise_apply(&div_loops, node, (QcArray[]){*outputs, {QC_DTYPE_FLOAT32, .data = &count}}, 2,
                     outputs);
  return TRUE;
}

static gboolean
infer_cast(QcNode *node, GError **error)
{
  gint64 to = qc_node_get_int(node, "to", QC_DTYPE_UNKNOWN);

  if (to < 0 || to > G_MAXUINT8 || to == QC_DTYPE_FLOAT16 || qc_dtype_size(to) == 0)
    return qc_unsupported(error, "ONNX element type %" G_GINT64_FORMAT " is not supported", to);
  node->outputs[0]->dtype = to;
  return qc_pointwise_infer_shape(node, error);
}

static gboolean
upgrade_cast_like(QcGraph *graph, QcNode *node, int opset, GError **error)
{
  qc_node_become(node, "Cast");
  qc_node_set_int(node, "to", node->inputs[1]->dtype);
  qc_node_trim_inputs(node, 1);
  return TRUE;
}

#define VARIADIC(name, run, loops)                                                            \
  QC_POINTWISE_AS(name, QC_OP_POINTWISE, qc_pointwise_infer, run), QC_INPUTS(1, QC_VARIADIC), \
      .details = (loops)

const QcOp qc_arithmetic_ops[] = {
    {QC_POINTWISE("Abs", 1, &abs_loops)},
    {QC_POINTWISE_AS("Add", QC_OP_ADD, qc_pointwise_infer, qc_pointwise_run), QC_INPUTS(2, 2),
     .details = &add_loops},
    {QC_POINTWISE_AS("Cast", QC_OP_POINTWISE, infer_cast, run_cast), QC_INPUTS(1, 1)},
    {"CastLike", QC_INPUTS(2, 2), .upgrade = upgrade_cast_like},
    {QC_POINTWISE("Ceil", 1, &ceil_loops)},
    {QC_POINTWISE("Div", 2, &div_loops)},
    {QC_POINTWISE("Floor", 1, &floor_loops)},
    {VARIADIC("Max", run_variadic, &max_loops)},
    {VARIADIC("Mean", run_mean, &add_loops)},
    {VARIADIC("Min", run_variadic, &min_loops)},
    {QC_POINTWISE_AS("Mod", QC_OP_POINTWISE, qc_pointwise_infer, run_mod), QC_INPUTS(2, 2),
     .details = &mod_loops},
    {QC_POINTWISE_AS("Mul", QC_OP_MUL, qc_pointwise_infer, qc_pointwise_run), QC_INPUTS(2, 2),
     .details = &mul_loops},
    {QC_POINTWISE("Neg", 1, &neg_loops)},
    {QC_POINTWISE_AS("Pow", QC_OP_POINTWISE, qc_pointwise_infer_shape, run_pow), QC_INPUTS(2, 2)},
    {QC_POINTWISE("Reciprocal", 1, &reciprocal_loops)},
    {QC_POINTWISE("Round", 1, &round_loops)},
    {QC_POINTWISE("Sign", 1, &sign_loops)},
    {QC_POINTWISE("Sqrt", 1, &sqrt_loops)},
    {QC_POINTWISE("Sub", 2, &sub_loops)},
    {VARIADIC("Sum", run_variadic, &add_loops)},
    {0},
};
