#include "qgraph/qc-norm.h"

#include "graph/ops/qc-ops.h"

/* A constant with one number, or with one for each of the normalized elements. */
static gboolean
is_parameter(const QcNorm *norm, const QcValue *value)
{
  const QcShape *shape = &norm->source->shape;

  if (!qc_value_floats(value))
    return FALSE;
  for (int i = 1; qc_shape_count(&value->shape) != 1 && i <= shape->rank; i++) {
    gint64 size = i <= value->shape.rank ? value->shape.dims[value->shape.rank - i] : 1;
    if (size != (i <= norm->n_axes ? shape->dims[shape->rank - i] : 1))
      return FALSE;
  }
  return TRUE;
}

static gboolean
read_operator(const QcNode *node, QcNorm *norm)
{
  norm->source = node->inputs[0];
  if (norm->source->shape.rank < 1 || qc_node_output(node, 1) || qc_node_output(node, 2))
    return FALSE;
  norm->first_axis = qc_node_axis(node, -1);
  norm->n_axes = norm->source->shape.rank - norm->first_axis;
  norm->centres = qc_node_is(node, "LayerNormalization");
  norm->epsilon = qc_node_get_float(node, "epsilon", 1e-5f);
  norm->gains = node->inputs[1];
  norm->offsets = qc_node_input(node, 2);
  return is_parameter(norm, norm->gains) && (!norm->offsets || is_parameter(norm, norm->offsets));
}

/* These each step back over a part of the formula. They return what it is applied to, or NULL. */

static QcValue *
take_power(QcNorm *norm, const QcValue *value, float wanted)
{
  float exponent;

  if (!qc_node_is(value->producer, "Pow"))
    return NULL;
  const QcValue *given = value->producer->inputs[1];
  if (!given->constant || qc_shape_count(&given->shape) != 1)
    return NULL;
  qc_convert(&exponent, QC_DTYPE_FLOAT32, qc_tensor_array(given->constant).data, given->dtype, 1);
  return exponent == wanted && qc_pattern_take(&norm->pattern, value, "Pow")
             ? value->producer->inputs[0]
             : NULL;
}

static QcValue *
take_root(QcNorm *norm, const QcValue *value)
{
  const QcNode *root = qc_pattern_take(&norm->pattern, value, "Sqrt");

  return root ? root->inputs[0] : take_power(norm, value, 0.5f);
}

static QcValue *
take_inverse_root(QcNorm *norm, const QcValue *value)
{
  const QcNode *node = qc_pattern_take(&norm->pattern, value, "Reciprocal");
  float dividend;

  if (node)
    return take_root(norm, node->inputs[0]);
  node = qc_pattern_take(&norm->pattern, value, "Div");
  if (!node)
    return take_power(norm, value, -0.5f);
  return qc_value_get_scalar(node->inputs[0], &dividend) && dividend == 1
             ? take_root(norm, node->inputs[1])
             : NULL;
}

static QcValue *
take_epsilon(QcNorm *norm, const QcValue *value)
{
  const QcNode *add = qc_pattern_take(&norm->pattern, value, "Add");

  for (guint port = 0; add && port < 2; port++)
    if (qc_value_get_scalar(add->inputs[port], &norm->epsilon))
      return add->inputs[1 - port];
  return NULL;
}

/* Every mean of a norm is along the same one axis. */
static QcValue *
take_mean(QcNorm *norm, const QcValue *value)
{
  const QcNode *mean = qc_pattern_take(&norm->pattern, value, "ReduceMean");
  QcInts axes;

  if (!mean || mean->inputs[0]->shape.rank < 1 || !qc_node_get_int(mean, "keepdims", 1) ||
      !qc_node_read_reduced_axes(mean, &axes, NULL) || !axes.known || axes.count != 1 ||
      (norm->n_axes > 0 && norm->first_axis != axes.items[0]))
    return NULL;
  norm->first_axis = (int)axes.items[0];
  norm->n_axes = 1;
  return mean->inputs[0];
}

static QcValue *
take_square(QcNorm *norm, const QcValue *value)
{
  const QcNode *product = qc_pattern_take(&norm->pattern, value, "Mul");

  if (product)
    return product->inputs[0] == product->inputs[1] ? product->inputs[0] : NULL;
  return take_power(norm, value, 2);
}

static QcValue *
take_centring(QcNorm *norm, const QcValue *value)
{
  const QcNode *difference = qc_pattern_take(&norm->pattern, value, "Sub");
  QcValue *source = difference ? take_mean(norm, difference->inputs[1]) : NULL;

  return source && source == difference->inputs[0] ? source : NULL;
}

/* The deviations are often computed twice: once for the variance, and once to be divided. */
static gboolean
read_arithmetic(const QcNode *last, guint port, QcNorm *norm)
{
  QcValue *deviations = last->inputs[port], *value = last->inputs[1 - port];

  value = qc_node_is(last, "Div") ? take_root(norm, value) : take_inverse_root(norm, value);
  value = value ? take_epsilon(norm, value) : NULL;
  value = value ? take_mean(norm, value) : NULL;
  value = value ? take_square(norm, value) : NULL;
  if (!value)
    return FALSE;

  QcNorm centred = *norm;
  centred.centres = TRUE;
  centred.source = take_centring(&centred, deviations);
  if (centred.source && centred.source == take_centring(&centred, value)) {
    *norm = centred;
    return TRUE;
  }
  norm->source = value;
  return value == deviations;
}

gboolean
qc_norm_find(const QcGraph *graph, const QcNode *last, QcNorm *norm)
{
  const QcNorm start = {.pattern = {{last}, 1}, .result = last->outputs[0]};
  gboolean found = FALSE;

  *norm = start;
  if (qc_node_is(last, "LayerNormalization") || qc_node_is(last, "RMSNormalization")) {
    found = read_operator(last, norm);
  } else if (qc_node_is(last, "Div") || qc_node_is(last, "Mul")) {
    found = read_arithmetic(last, 0, norm);
    if (!found && qc_node_is(last, "Mul")) {
      *norm = start;
      found = read_arithmetic(last, 1, norm);
    }
  }
  return found && norm->result && norm->result->dtype == QC_DTYPE_FLOAT32 && norm->epsilon >= 0 &&
         norm->result->shape.rank == norm->source->shape.rank &&
         qc_pattern_is_closed(&norm->pattern, graph);
}
