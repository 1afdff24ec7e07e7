/* Activations and arithmetic. */
#include "qc-paddle-import.h"

static QcValue *
apply_same(PdImport *self, QcValue *x, const char *op)
{
  return pd_import_apply(self, op, x, NULL);
}

static QcValue *
apply_number(PdImport *self, const char *op, QcValue *x, float number)
{
  QcValue *operand = x->dtype == QC_DTYPE_INT64 && ABS(number) < 1e18f
                         ? pd_import_constant(self, x->dtype, &(QcShape){0}, &(gint64){number})
                         : pd_import_scalar(self, number);

  return pd_import_apply(self, op, x, operand);
}

static QcValue *
multiply(PdImport *self, QcValue *x, float factor)
{
  return factor == 1 ? x : apply_number(self, "Mul", x, factor);
}

/* An activation's attributes have a prefix once it is fused. */
static float
get_setting(const PdImport *self, const char *prefix, const char *name, float fallback)
{
  g_autofree char *key = g_strconcat(prefix, name, NULL);

  return pd_op_get_float(self->op, key, fallback);
}

static QcValue *
relu6(PdImport *self, QcValue *x, const char *prefix)
{
  return pd_import_clip(self, x, 0, get_setting(self, prefix, "threshold", 6));
}

static QcValue *
clip(PdImport *self, QcValue *x, const char *prefix)
{
  if (pd_import_input(self, "Min", 0) || pd_import_input(self, "Max", 0))
    return pd_import_fail(self, "its bounds must be attributes, not tensors");
  return pd_import_clip(self, x, get_setting(self, prefix, "min", 0),
                        get_setting(self, prefix, "max", 24));
}

static QcValue *
leaky_relu(PdImport *self, QcValue *x, const char *prefix)
{
  QcNode *node = pd_import_start(self, "LeakyRelu", x, NULL, NULL);

  qc_node_set_float(node, "alpha", get_setting(self, prefix, "alpha", 0.02f));
  return pd_import_finish(self, node);
}

static QcValue *
elu(PdImport *self, QcValue *x, const char *op)
{
  QcNode *node = pd_import_start(self, op, x, NULL, NULL);

  qc_node_set_float(node, "alpha", pd_op_get_float(self->op, "alpha", 1));
  return pd_import_finish(self, node);
}

static QcValue *
gelu(PdImport *self, QcValue *x, const char *op)
{
  QcNode *node = pd_import_start(self, op, x, NULL, NULL);

  if (pd_op_get_int(self->op, "approximate", FALSE))
    qc_node_set_string(node, "approximate", "tanh");
  return pd_import_finish(self, node);
}

static QcValue *
square(PdImport *self, QcValue *x, const char *unused)
{
  return pd_import_apply(self, "Mul", x, x);
}

static QcValue *
power(PdImport *self, QcValue *x, const char *unused)
{
  QcValue *exponent = pd_import_input(self, "FactorTensor", 0);

  return exponent ? pd_import_apply(self, "Pow", x, exponent)
                  : apply_number(self, "Pow", x, pd_op_get_float(self->op, "factor", 1));
}

static QcValue *
hard_sigmoid(PdImport *self, QcValue *x, const char *unused)
{
  QcNode *node = pd_import_start(self, "HardSigmoid", x, NULL, NULL);

  qc_node_set_float(node, "alpha", pd_op_get_float(self->op, "slope", 0.2f));
  qc_node_set_float(node, "beta", pd_op_get_float(self->op, "offset", 0.5f));
  return pd_import_finish(self, node);
}

static QcValue *
hard_swish(PdImport *self, QcValue *x, const char *prefix)
{
  float offset = get_setting(self, prefix, "offset", 3),
        divisor = get_setting(self, prefix, "scale", 6);
  float threshold = get_setting(self, prefix, "threshold", 6);

  if (offset == 3 && divisor == 6 && threshold == 6)
    return apply_same(self, x, "HardSwish");
  QcValue *gate = pd_import_clip(self, apply_number(self, "Add", x, offset), 0, threshold);
  return apply_number(self, "Div", pd_import_apply(self, "Mul", x, gate), divisor);
}

static QcValue *
swish(PdImport *self, QcValue *x, const char *unused)
{
  QcValue *gate =
      apply_same(self, multiply(self, x, pd_op_get_float(self->op, "beta", 1)), "Sigmoid");

  return pd_import_apply(self, "Mul", x, gate);
}

static QcValue *
prelu(PdImport *self, QcValue *x, const char *unused)
{
  const char *mode = pd_op_get_string(self->op, "mode", "all");
  QcValue *slopes = pd_import_require(self, "Alpha");
  gint64 sizes[QC_MAX_RANK] = {-1, 1, 1, 1, 1, 1, 1, 1};
  gboolean last = g_str_equal(pd_op_get_string(self->op, "data_format", ""), "NHWC");

  if (!g_str_equal(mode, "element"))
    slopes = pd_import_apply(self, "Reshape", slopes,
                             pd_import_ints(self, sizes, last ? 1 : MAX(x->shape.rank - 1, 1)));
  return pd_import_apply(self, "PRelu", x, slopes);
}

QcValue *
pd_import_fused_activation(PdImport *self, QcValue *x, const char *attribute)
{
  const char *type = pd_op_get_string(self->op, attribute,
                                      pd_op_get_int(self->op, "fuse_relu", FALSE) ? "relu" : "");

  if (!*type)
    return x;
  if (g_str_equal(type, "relu"))
    return apply_same(self, x, "Relu");
  if (g_str_equal(type, "relu6"))
    return relu6(self, x, "fuse_brelu_");
  if (g_str_equal(type, "leaky_relu"))
    return leaky_relu(self, x, "leaky_relu_");
  if (g_str_equal(type, "hard_swish"))
    return hard_swish(self, x, "hard_swish_");
  return pd_import_fail(self, "its fused activation, %s, is not supported", type);
}

/* Paddle lines the shorter shape up at `axis`, where NumPy lines both up at their ends. */
static QcValue *
line_up(PdImport *self, QcValue *value, int rank, gint64 axis)
{
  gint64 added[QC_MAX_RANK];
  int count = 0;

  while (axis >= 0 && axis < rank - value->shape.rank - count) {
    added[count] = value->shape.rank + count;
    count++;
  }
  return count ? pd_import_apply(self, "Unsqueeze", value, pd_import_ints(self, added, count))
               : value;
}

static QcValue *
combine(PdImport *self, QcValue *x, const char *op)
{
  QcValue *y = pd_import_require(self, "Y");
  gint64 axis = pd_op_get_int(self->op, "axis", -1);

  if (!y)
    return NULL;
  if (pd_op_get_int(self->op, "fuse_scale", FALSE))
    return pd_import_fail(self, "a fused scale is not supported");
  int rank = MAX(x->shape.rank, y->shape.rank);
  x = line_up(self, x, rank, axis);
  return pd_import_fused_activation(
      self, pd_import_apply(self, op, x, line_up(self, y, rank, axis)), "act_type");
}

static QcValue *
divide_down(PdImport *self, QcValue *x, const char *unused)
{
  if (x->dtype != QC_DTYPE_INT64)
    return pd_import_fail(self, "it is supported only on sizes");
  return combine(self, x, "Div");
}

static QcValue *
add_all(PdImport *self, QcValue *x, const char *unused)
{
  QcValue *next;

  for (guint i = 1; (next = pd_import_input(self, "X", i)); i++)
    x = pd_import_apply(self, "Add", x, next);
  return x;
}

static QcValue *
scale(PdImport *self, QcValue *x, const char *unused)
{
  QcValue *tensor = pd_import_input(self, "ScaleTensor", 0);
  float bias = pd_op_get_float(self->op, "bias", 0);
  gboolean after = pd_op_get_int(self->op, "bias_after_scale", TRUE) != 0;

  if (pd_op_has(self->op, "activation_type") || pd_op_has(self->op, "fuse_scaleact"))
    return pd_import_fail(self, "a fused activation is not supported");
  if (bias != 0 && !after)
    x = apply_number(self, "Add", x, bias);
  x = tensor ? pd_import_apply(self, "Mul", x, tensor)
             : multiply(self, x, pd_op_get_float(self->op, "scale", 1));
  return bias != 0 && after ? apply_number(self, "Add", x, bias) : x;
}

static QcValue *
dropout(PdImport *self, QcValue *x, const char *unused)
{
  if (g_str_equal(pd_op_get_string(self->op, "dropout_implementation", ""), "upscale_in_train"))
    return x;
  return multiply(self, x, 1 - pd_op_get_float(self->op, "dropout_prob", 0.5f));
}

const PdImportRule pd_pointwise_imports[] = {
    {"abs", "X", "Out", apply_same, "Abs"},
    {"assign", "X", "Out", apply_same, "Identity"},
    {"brelu", "X", "Out", clip, "t_"},
    {"clip", "X", "Out", clip, ""},
    {"dropout", "X", "Out", dropout, NULL},
    {"elementwise_add", "X", "Out", combine, "Add"},
    {"elementwise_div", "X", "Out", combine, "Div"},
    {"elementwise_floordiv", "X", "Out", divide_down, NULL},
    {"elementwise_max", "X", "Out", combine, "Max"},
    {"elementwise_min", "X", "Out", combine, "Min"},
    {"elementwise_mul", "X", "Out", combine, "Mul"},
    {"elementwise_pow", "X", "Out", combine, "Pow"},
    {"elementwise_sub", "X", "Out", combine, "Sub"},
    {"elu", "X", "Out", elu, "Elu"},
    {"erf", "X", "Out", apply_same, "Erf"},
    {"exp", "X", "Out", apply_same, "Exp"},
    {"fusion_elementwise_add_activation", "X", "Out", combine, "Add"},
    {"gelu", "X", "Out", gelu, "Gelu"},
    {"hard_sigmoid", "X", "Out", hard_sigmoid, NULL},
    {"hard_swish", "X", "Out", hard_swish, ""},
    {"leaky_relu", "X", "Out", leaky_relu, ""},
    {"log", "X", "Out", apply_same, "Log"},
    {"mish", "X", "Out", apply_same, "Mish"},
    {"pow", "X", "Out", power, NULL},
    {"prelu", "X", "Out", prelu, NULL},
    {"relu", "X", "Out", apply_same, "Relu"},
    {"relu6", "X", "Out", relu6, ""},
    {"scale", "X", "Out", scale, NULL},
    {"sigmoid", "X", "Out", apply_same, "Sigmoid"},
    {"silu", "X", "Out", swish, NULL},
    {"sqrt", "X", "Out", apply_same, "Sqrt"},
    {"square", "X", "Out", square, NULL},
    {"sum", "X", "Out", add_all, NULL},
    {"swish", "X", "Out", swish, NULL},
    {"tanh", "X", "Out", apply_same, "Tanh"},
    {0},
};
