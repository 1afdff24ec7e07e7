/* Activations and arithmetic. */
#include "qc-paddle-export.h"

#include <float.h>

static const char *
rename_only(PdExport *self, const QcNode *node, const char *type)
{
  pd_export_simple(self, type);
  return NULL;
}

static const char *
add_scale(PdExport *self, const QcValue *input, float factor, float bias)
{
  PdOp *op = pd_export_op(self, "scale", "X", pd_export_name(self, input), "Out",
                          pd_export_name(self, self->node->outputs[0]));

  pd_op_set_float(op, "scale", factor);
  pd_op_set_float(op, "bias", bias);
  pd_op_set_bool(op, "bias_after_scale", TRUE);
  return NULL;
}

static const char *
copy(PdExport *self, const QcNode *node, const char *unused)
{
  const QcValue *output = node->outputs[0];
  const char *platform = g_hash_table_lookup(self->graph->metadata, QC_KEY_PLATFORM);
  /* Paddle-Lite runs all but layers in float. Other tools let saturation stand for a clamp, so
   * their tensors must keep their range. */
  gboolean stays_float =
      self->dialect == PD_DIALECT_LITE && g_strcmp0(platform, PD_PLATFORM_NAME) == 0;

  if (output->quantization && !stays_float)
    pd_export_fake_quantize(self, output->quantization->scales[0]);
  else if (output->quantization && !qc_graph_is_output(self->graph, output))
    g_hash_table_insert(self->names, (gpointer)output, (gpointer)pd_export_name(self, self->input));
  else
    return add_scale(self, self->input, 1, 0);
  return NULL;
}

static const char *
clamp(PdExport *self, const QcNode *node, const char *unused)
{
  float min, max;

  if (!qc_node_get_clamp(node, &min, &max))
    return PD_COMPUTED;
  if (min == 0 && max > FLT_MAX)
    return rename_only(self, node, "relu");
  /* Newer Paddle ignores the threshold, but Paddle-Lite needs it. */
  if (min == 0 && max == 6) {
    pd_op_set_float(pd_export_simple(self, "relu6"), "threshold", 6);
    return NULL;
  }

  PdOp *op = pd_export_simple(self, "clip");
  pd_op_set_float(op, "min", MAX(min, -FLT_MAX));
  pd_op_set_float(op, "max", MIN(max, FLT_MAX));
  return NULL;
}

static const char *
leak(PdExport *self, const QcNode *node, const char *type)
{
  float alpha = qc_node_get_float(node, "alpha", g_str_equal(type, "elu") ? 1 : 0.01f);

  pd_op_set_float(pd_export_simple(self, type), "alpha", alpha);
  return NULL;
}

static const char *
gelu(PdExport *self, const QcNode *node, const char *type)
{
  pd_op_set_bool(pd_export_simple(self, type), "approximate",
                 g_str_equal(qc_node_get_string(node, "approximate", ""), "tanh"));
  return NULL;
}

static const char *
mish(PdExport *self, const QcNode *node, const char *type)
{
  pd_op_set_float(pd_export_simple(self, type), "threshold", 20);
  return NULL;
}

static const char *
hard_sigmoid(PdExport *self, const QcNode *node, const char *type)
{
  PdOp *op = pd_export_simple(self, type);

  pd_op_set_float(op, "slope", qc_node_get_float(node, "alpha", 0.2f));
  pd_op_set_float(op, "offset", qc_node_get_float(node, "beta", 0.5f));
  return NULL;
}

static const char *
hard_swish(PdExport *self, const QcNode *node, const char *type)
{
  PdOp *op = pd_export_simple(self, type);

  pd_op_set_float(op, "threshold", 6);
  pd_op_set_float(op, "scale", 6);
  pd_op_set_float(op, "offset", 3);
  return NULL;
}

static const char *
prelu(PdExport *self, const QcNode *node, const char *type)
{
  const QcValue *slopes = node->inputs[1];
  gint64 count = qc_shape_count(&slopes->shape);
  int axis = 1 - (node->inputs[0]->shape.rank - slopes->shape.rank);

  if (!qc_value_floats(slopes) || (count != 1 && (axis < 0 || slopes->shape.dims[axis] != count)))
    return " without a stored slope for each channel";

  PdOp *op = pd_export_simple(self, type);
  pd_slot_add(op->inputs, "Alpha",
              pd_export_parameter(self, slopes->name, "", QC_DTYPE_FLOAT32, &(QcShape){1, {count}},
                                  qc_value_floats(slopes)));
  pd_op_set_string(op, "mode", count == 1 ? "all" : "channel");
  return NULL;
}

static const char *
softmax(PdExport *self, const QcNode *node, const char *type)
{
  pd_op_set_int(pd_export_simple(self, type), "axis", qc_node_get_int(node, "axis", -1));
  return NULL;
}

static gboolean
is_number_for(const QcValue *value, const QcValue *other)
{
  return qc_value_floats(value) && qc_shape_count(&value->shape) == 1 &&
         value->shape.rank <= other->shape.rank;
}

static const char *
power(PdExport *self, const QcNode *node, const char *type)
{
  if (!is_number_for(node->inputs[1], node->inputs[0]))
    return " with anything but one stored exponent";
  pd_op_set_float(pd_export_simple(self, type), "factor", *qc_value_floats(node->inputs[1]));
  return NULL;
}

static const char *
combine(PdExport *self, const QcNode *node, const char *type)
{
  const QcValue *x = node->inputs[0], *y = qc_node_input(node, 1);
  gboolean adds = node->op->kind == QC_OP_ADD, multiplies = node->op->kind == QC_OP_MUL;
  gboolean subtracts = g_str_equal(node->op->name, "Sub");
  gboolean divides = g_str_equal(node->op->name, "Div");

  if (node->n_inputs != 2)
    return " of other than two inputs";

  /* Older kernels broadcast only the second input. */
  if (!subtracts && !divides && !qc_shape_equal(&x->shape, &node->outputs[0]->shape)) {
    x = node->inputs[1];
    y = node->inputs[0];
  }
  if (subtracts && is_number_for(x, y))
    return add_scale(self, y, -1, *qc_value_floats(x));
  if (is_number_for(y, x) && (adds || subtracts || multiplies || divides)) {
    float number = *qc_value_floats(y);
    if (adds || subtracts)
      return add_scale(self, x, 1, adds ? number : -number);
    return add_scale(self, x, multiplies ? number : 1 / number, 0);
  }

  PdOp *op = pd_export_op(self, type, "X", pd_export_name(self, x), "Out",
                          pd_export_name(self, node->outputs[0]));
  pd_slot_add(op->inputs, "Y", pd_export_name(self, y));
  pd_op_set_int(op, "axis", -1);
  return NULL;
}

const PdExportRule pd_pointwise_exports[] = {
    {"Abs", rename_only, "abs"},
    {"Add", combine, "elementwise_add"},
    {"Clip", clamp, NULL},
    {"Div", combine, "elementwise_div"},
    {"Elu", leak, "elu"},
    {"Erf", rename_only, "erf"},
    {"Exp", rename_only, "exp"},
    {"Gelu", gelu, "gelu"},
    {"HardSigmoid", hard_sigmoid, "hard_sigmoid"},
    {"HardSwish", hard_swish, "hard_swish"},
    {"Identity", copy, NULL},
    {"LeakyRelu", leak, "leaky_relu"},
    {"Log", rename_only, "log"},
    {"LogSoftmax", softmax, "log_softmax"},
    {"Max", combine, "elementwise_max"},
    {"Min", combine, "elementwise_min"},
    {"Mish", mish, "mish"},
    {"Mul", combine, "elementwise_mul"},
    {"PRelu", prelu, "prelu"},
    {"Pow", power, "pow"},
    {"Relu", clamp, NULL},
    {"Sigmoid", rename_only, "sigmoid"},
    {"Softmax", softmax, "softmax"},
    {"Sqrt", rename_only, "sqrt"},
    {"Sub", combine, "elementwise_sub"},
    {"Tanh", rename_only, "tanh"},
    {0},
};
