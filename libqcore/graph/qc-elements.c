/* Running single nodes: on whole tensors, and on lists of sizes of which only some are known. */
#include "graph/ops/qc-ops.h"

/* Enough for any list of sizes, scales or pads. */
#define MAX_INFERRED 64

static void
release(gpointer tensor)
{
  if (tensor)
    qc_tensor_unref(tensor);
}

GPtrArray *
qc_tensor_list_new(guint count)
{
  GPtrArray *tensors = g_ptr_array_new_with_free_func(release);

  g_ptr_array_set_size(tensors, count);
  return tensors;
}

/* With `dtype`, the outputs have that type instead of their own. */
static GPtrArray *
run(const QcNode *node, QcTensor *const *inputs, QcDType dtype, GError **error)
{
  g_autoptr(GPtrArray) outputs = qc_tensor_list_new(node->n_outputs);
  g_autofree QcArray *arrays = g_new0(QcArray, node->n_inputs + node->n_outputs);
  QcArray *results = arrays + node->n_inputs;
  gboolean empty = TRUE;

  if (node->op->evaluate) {
    gboolean done = node->op->evaluate(node, inputs, (QcTensor **)outputs->pdata, error);
    return done ? g_steal_pointer(&outputs) : NULL;
  }
  for (guint i = 0; i < node->n_outputs; i++) {
    if (node->outputs[i] && !(node->op->run && qc_shape_is_static(&node->outputs[i]->shape))) {
      g_set_error(error, QC_ERROR, QC_ERROR_INVALID_MODEL, "'%s' cannot be worked out",
                  node->outputs[i]->name);
      return NULL;
    }
  }
  if (node->op->kind == QC_OP_RESHAPE && node->n_inputs > 0) {
    outputs->pdata[0] = qc_tensor_reshaped(inputs[0], &node->outputs[0]->shape);
    return g_steal_pointer(&outputs);
  }
  for (guint i = 0; i < node->n_inputs; i++)
    if (inputs[i])
      arrays[i] = qc_tensor_array(inputs[i]);
  for (guint i = 0; i < node->n_outputs; i++) {
    const QcValue *value = node->outputs[i];
    if (!value)
      continue;
    outputs->pdata[i] = qc_tensor_alloc(dtype ? dtype : value->dtype, &value->shape, error);
    if (!outputs->pdata[i])
      return NULL;
    results[i] = qc_tensor_array(outputs->pdata[i]);
    empty &= qc_shape_count(&value->shape) == 0;
  }
  return empty || node->op->run(node, arrays, results, error) ? g_steal_pointer(&outputs) : NULL;
}

gboolean
qc_node_knows_outputs(const QcNode *node)
{
  for (guint i = 0; i < node->n_outputs; i++)
    if (node->outputs[i] && !node->outputs[i]->known)
      return FALSE;
  return TRUE;
}

GPtrArray *
qc_node_compute(const QcNode *node, GError **error)
{
  g_autofree QcTensor **inputs = g_new(QcTensor *, node->n_inputs);

  if (qc_node_knows_outputs(node)) {
    GPtrArray *outputs = g_ptr_array_new_with_free_func(release);
    for (guint i = 0; i < node->n_outputs; i++)
      g_ptr_array_add(outputs, node->outputs[i] ? qc_tensor_ref(node->outputs[i]->known) : NULL);
    return outputs;
  }
  for (guint i = 0; i < node->n_inputs; i++)
    inputs[i] = qc_value_elements(node->inputs[i]);
  return run(node, inputs, QC_DTYPE_UNKNOWN, error);
}

QcTensor *
qc_node_compute_constant(const QcNode *node, GError **error)
{
  g_autoptr(GPtrArray) outputs = qc_node_compute(node, error);

  return outputs ? qc_tensor_ref(outputs->pdata[0]) : NULL;
}

static gboolean
is_small(const QcValue *value)
{
  gint64 count = qc_shape_count(&value->shape);

  return count >= 0 && count <= MAX_INFERRED;
}

static gboolean
may_hold_sizes(const QcValue *value)
{
  return value && is_small(value) &&
         (value->dtype == QC_DTYPE_INT64 || value->dtype == QC_DTYPE_INT32 ||
          value->dtype == QC_DTYPE_BOOL);
}

/* As int64, with symbols for what is not known. */
static QcTensor *
partial_elements(const QcValue *value)
{
  QcTensor *known = value->partial ? value->partial : qc_value_elements(value);
  gint64 items[MAX_INFERRED], count = qc_shape_count(&value->shape);

  if (known)
    qc_convert(items, QC_DTYPE_INT64, qc_tensor_array(known).data, qc_tensor_get_dtype(known),
               count);
  else
    qc_fill(items, &(gint64){QC_UNKNOWN}, sizeof *items, count);
  return qc_tensor_from(QC_DTYPE_INT64, &value->shape, items);
}

/* Arithmetic on a symbol gives an unknown number; only a cast keeps the symbol. */
static void
forget_symbols(const QcNode *node, QcTensor *const *inputs, QcArray result)
{
  gint64 count = qc_shape_count(&result.shape);

  if (qc_node_is(node, "Cast") && node->outputs[0]->dtype != QC_DTYPE_BOOL)
    return;
  for (guint port = 0; port < node->n_inputs; port++) {
    if (!inputs[port])
      continue;

    QcArray input = qc_tensor_array(inputs[port]);
    gint64 length = qc_shape_count(&input.shape);

    for (gint64 i = 0; i < length; i++) {
      if (!qc_is_unknown(((const gint64 *)input.data)[i]))
        continue;
      qc_fill(qc_array_at(&result, length == count ? i : 0), &(gint64){QC_UNKNOWN}, sizeof(gint64),
              length == count ? 1 : count);
    }
  }
}

static void
record_partial(QcValue *value, QcTensor *tensor)
{
  QcArray array = qc_tensor_array(tensor);

  for (gint64 i = 0; i < qc_shape_count(&array.shape); i++) {
    if (qc_is_unknown(((const gint64 *)array.data)[i])) {
      value->partial = qc_tensor_ref(tensor);
      return;
    }
  }
  value->known = qc_array_convert(&array, value->dtype, NULL);
}

/* How many of the first inputs may be partly unknown. */
static guint
count_data_inputs(const QcNode *node)
{
  QcOpKind kind = node->op->kind;

  if (kind == QC_OP_CONCAT || qc_op_is_pointwise(node->op))
    return node->n_inputs;
  return kind == QC_OP_RESHAPE || kind == QC_OP_TRANSPOSE || kind == QC_OP_SLICE ||
         kind == QC_OP_SPLIT || kind == QC_OP_MOVE;
}

static gboolean
infer_partly(QcNode *node, GError **error)
{
  guint n_data = count_data_inputs(node);
  g_autoptr(GPtrArray) tensors = qc_tensor_list_new(node->n_inputs);

  for (guint i = 0; i < node->n_inputs; i++) {
    const QcValue *input = node->inputs[i];
    QcTensor *known = qc_value_elements(input);
    if (input && (i < n_data ? !may_hold_sizes(input) : !known))
      return TRUE;
    if (input)
      tensors->pdata[i] = i < n_data ? partial_elements(input) : qc_tensor_ref(known);
  }

  QcTensor **inputs = (QcTensor **)tensors->pdata;
  g_autoptr(GPtrArray) outputs = run(node, inputs, QC_DTYPE_INT64, error);
  if (!outputs)
    return FALSE;
  if (qc_op_is_pointwise(node->op))
    forget_symbols(node, inputs, qc_tensor_array(outputs->pdata[0]));
  for (guint i = 0; i < node->n_outputs; i++)
    if (node->outputs[i])
      record_partial(node->outputs[i], outputs->pdata[i]);
  return TRUE;
}

gboolean
qc_node_infer_elements(QcNode *node, GError **error)
{
  if (!node->op->run || node->op->evaluate || node->op->kind == QC_OP_QUANTIZE ||
      node->op->kind == QC_OP_DEQUANTIZE)
    return TRUE;
  for (guint i = 0; i < node->n_outputs; i++)
    if (node->outputs[i] && !is_small(node->outputs[i]))
      return TRUE;
  for (guint i = 0; i < node->n_inputs; i++)
    if (node->inputs[i] && !qc_value_elements(node->inputs[i]))
      return may_hold_sizes(node->outputs[0]) ? infer_partly(node, error) : TRUE;

  g_autoptr(GPtrArray) outputs = qc_node_compute(node, error);
  for (guint i = 0; outputs && i < node->n_outputs; i++)
    if (node->outputs[i])
      node->outputs[i]->known = qc_tensor_ref(outputs->pdata[i]);
  return outputs != NULL;
}
