/* Running single nodes: on whole tensors, and on lists of sizes of which only some are known. */
#include "graph/ops/qc-ops.h"

/* Enough for any list of sizes, scales or pads. */
#define MAX_INFERRED 64

/* With `dtype`, the outputs have that type instead of their own. */
static gboolean
run(const QcNode *node, QcTensor *const *inputs, QcDType dtype, QcTensor **outputs, GError **error)
{
  g_autofree QcArray *arrays = g_new0(QcArray, node->n_inputs + node->n_outputs);
  QcArray *results = arrays + node->n_inputs;
  gboolean ok = TRUE, empty = TRUE;

  if (node->op->kind == QC_OP_RESHAPE) {
    outputs[0] = qc_tensor_reshaped(inputs[0], &node->outputs[0]->shape);
    return TRUE;
  }
  for (guint i = 0; i < node->n_inputs; i++)
    if (inputs[i])
      arrays[i] = qc_tensor_array(inputs[i]);
  for (guint i = 0; i < node->n_outputs; i++) {
    const QcValue *value = ok ? node->outputs[i] : NULL;
    outputs[i] = value ? qc_tensor_alloc(dtype ? dtype : value->dtype, &value->shape, error) : NULL;
    ok &= !value || outputs[i];
    if (outputs[i]) {
      results[i] = qc_tensor_array(outputs[i]);
      empty &= qc_shape_count(&results[i].shape) == 0;
    }
  }
  if (ok && (empty || node->op->run(node, arrays, results, error)))
    return TRUE;
  for (guint i = 0; i < node->n_outputs; i++)
    g_clear_pointer(&outputs[i], qc_tensor_unref);
  return FALSE;
}

gboolean
qc_node_evaluate(const QcNode *node, QcTensor *const *inputs, QcTensor **outputs, GError **error)
{
  return run(node, inputs, QC_DTYPE_UNKNOWN, outputs, error);
}

QcTensor *
qc_node_compute_constant(const QcNode *node, GError **error)
{
  g_autofree QcTensor **inputs = g_new0(QcTensor *, node->n_inputs + node->n_outputs);
  QcTensor **outputs = inputs + node->n_inputs;

  for (guint i = 0; i < node->n_inputs; i++) {
    inputs[i] = qc_node_constant(node, i);
    g_return_val_if_fail(inputs[i] || !node->inputs[i], NULL);
  }
  if (!qc_node_evaluate(node, inputs, outputs, error))
    return NULL;
  for (guint i = 1; i < node->n_outputs; i++)
    g_clear_pointer(&outputs[i], qc_tensor_unref);
  return outputs[0];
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

/* As int64, with unknown integers where needed. */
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

/* Arithmetic on an unknown integer gives another; only a cast keeps its meaning. */
static void
blur(const QcNode *node, QcTensor *const *inputs, const QcArray *result)
{
  gint64 count = qc_shape_count(&result->shape);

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
      qc_fill(qc_array_at(result, length == count ? i : 0), &(gint64){QC_UNKNOWN}, sizeof(gint64),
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

static void
release(gpointer tensor)
{
  if (tensor)
    qc_tensor_unref(tensor);
}

static gboolean
infer_partly(QcNode *node, GError **error)
{
  guint n_data = count_data_inputs(node);
  g_autoptr(GPtrArray) tensors = g_ptr_array_new_with_free_func(release);

  for (guint i = 0; i < node->n_inputs; i++) {
    const QcValue *input = node->inputs[i];
    QcTensor *known = qc_value_elements(input);
    if (input && (i < n_data ? !may_hold_sizes(input) : !known))
      return TRUE;
    g_ptr_array_add(tensors, !input       ? NULL
                             : i < n_data ? partial_elements(input)
                                          : qc_tensor_ref(known));
  }
  g_ptr_array_set_size(tensors, node->n_inputs + node->n_outputs);

  QcTensor **inputs = (QcTensor **)tensors->pdata, **outputs = inputs + node->n_inputs;
  if (!run(node, inputs, QC_DTYPE_INT64, outputs, error))
    return FALSE;
  if (qc_op_is_pointwise(node->op)) {
    QcArray result = qc_tensor_array(outputs[0]);
    blur(node, inputs, &result);
  }
  for (guint i = 0; i < node->n_outputs; i++)
    if (outputs[i])
      record_partial(node->outputs[i], outputs[i]);
  return TRUE;
}

gboolean
qc_node_infer_elements(QcNode *node, GError **error)
{
  if (!node->op->run || node->op->kind == QC_OP_QUANTIZE || node->op->kind == QC_OP_DEQUANTIZE)
    return TRUE;
  for (guint i = 0; i < node->n_outputs; i++)
    if (node->outputs[i] && !is_small(node->outputs[i]))
      return TRUE;

  g_autofree QcTensor **tensors = g_new0(QcTensor *, node->n_inputs + node->n_outputs);
  for (guint i = 0; i < node->n_inputs; i++) {
    tensors[i] = qc_value_elements(node->inputs[i]);
    if (node->inputs[i] && !tensors[i])
      return !may_hold_sizes(node->outputs[0]) || infer_partly(node, error);
  }
  if (!qc_node_evaluate(node, tensors, tensors + node->n_inputs, error))
    return FALSE;
  for (guint i = 0; i < node->n_outputs; i++)
    if (node->outputs[i])
      node->outputs[i]->known = tensors[node->n_inputs + i];
  return TRUE;
}
