/* The operator table, and what holds for every entry. */
#include "graph/ops/qc-ops.h"
#include "graph/qc-opaque.h"

/* Far above any tensor that fits in memory, and far below overflow. */
#define MAX_ELEMENTS (G_GINT64_CONSTANT(1) << 40)

static const QcOp *const families[] = {
    qc_activation_ops, qc_arithmetic_ops,  qc_attention_ops,   qc_composite_ops,
    qc_control_ops,    qc_conv_ops,        qc_deform_conv_ops, qc_einsum_ops,
    qc_filter_ops,     qc_fourier_ops,     qc_fused_ops,       qc_gather_ops,
    qc_generate_ops,   qc_grid_sample_ops, qc_integer_ops,     qc_logic_ops,
    qc_loop_ops,       qc_matmul_ops,      qc_matrices_ops,    qc_normalization_ops,
    qc_pad_ops,        qc_pool_ops,        qc_qoperator_ops,   qc_quantize_ops,
    qc_rearrange_ops,  qc_recurrent_ops,   qc_reduce_ops,      qc_reshape_ops,
    qc_resize_ops,     qc_roi_ops,         qc_scatter_ops,     qc_select_ops,
    qc_sequence_ops,   qc_slice_ops,       qc_softmax_ops,     qc_suppression_ops,
    qc_unpool_ops,
};

const QcOp *
qc_op_find(const char *name)
{
  for (gsize i = 0; i < G_N_ELEMENTS(families); i++)
    for (const QcOp *op = families[i]; op->name; op++)
      if (op->name[0] == name[0] && strcmp(op->name, name) == 0)
        return op;
  return NULL;
}

static int
compare_names(gconstpointer a, gconstpointer b)
{
  return strcmp(*(const char *const *)a, *(const char *const *)b);
}

const char **
qc_op_list(void)
{
  GPtrArray *names = g_ptr_array_new();

  for (gsize i = 0; i < G_N_ELEMENTS(families); i++)
    for (const QcOp *op = families[i]; op->name; op++)
      g_ptr_array_add(names, (gpointer)op->name);
  g_ptr_array_sort(names, compare_names);
  g_ptr_array_add(names, NULL);
  return (const char **)g_ptr_array_free(names, FALSE);
}

gboolean
qc_op_is_pointwise(const QcOp *op)
{
  return op->kind == QC_OP_POINTWISE || op->kind == QC_OP_CLAMP || op->kind == QC_OP_ADD ||
         op->kind == QC_OP_MUL;
}

gboolean
qc_node_check_ports(const QcNode *node, GError **error)
{
  const QcOp *op = node->op;
  guint required = MAX(op->min_inputs, op->max_inputs == QC_VARIADIC ? node->n_inputs : 0);

  for (guint i = 0; i < required; i++)
    if (!qc_node_input(node, i))
      return qc_invalid(error, "input %u is missing", i + 1);
  if (node->n_inputs > op->max_inputs)
    return qc_invalid(error, "it has %u inputs, but takes at most %u", node->n_inputs,
                      op->max_inputs);
  if (!qc_node_is_live(node))
    return qc_invalid(error, "its first output is missing");
  if (node->n_outputs - 1 > op->extra_outputs)
    return qc_unsupported(error, "it has %u outputs, but at most %u can be computed",
                          node->n_outputs, op->extra_outputs + 1);
  return TRUE;
}

gboolean
qc_node_knows_ranks(const QcNode *node)
{
  for (guint i = 0; i < node->n_inputs; i++)
    if (node->inputs[i] && node->inputs[i]->shape.rank < 0)
      return FALSE;
  return node->outputs[0]->shape.rank >= 0;
}

gboolean
qc_value_check_size(const QcValue *value, GError **error)
{
  gint64 count = 1;

  for (int axis = 0; axis < value->shape.rank; axis++) {
    gint64 size = MAX(value->shape.dims[axis], 1);
    if (size > QC_MAX_SIZE || count > MAX_ELEMENTS / size) {
      g_autofree char *text = qc_shape_to_string(&value->shape);
      return qc_fail(error, QC_ERROR_LIMIT, "'%s' is too large: %s", value->name, text);
    }
    count *= size;
  }
  return TRUE;
}

gboolean
qc_value_check_takes(const QcValue *input, const QcShape *shape, GError **error)
{
  if (qc_shape_is_static(shape) && qc_shape_fits(shape, &input->shape))
    return TRUE;

  g_autofree char *declared = qc_shape_to_string(&input->shape);
  g_autofree char *given = qc_shape_to_string(shape);
  return qc_fail(error, QC_ERROR_MISMATCH, "input '%s' has shape %s, and cannot take %s",
                 input->name, declared, given);
}

/* A dynamic size is an input's, if every axis that leads to it unmixed has that size or is 1. */
static void
inherit_symbols(const QcNode *node, QcValue *output)
{
  gint64 sizes[QC_MAX_RANK] = {0};

  for (guint i = 0; i < node->n_inputs; i++) {
    const QcValue *input = node->inputs[i];
    for (int axis = 0; input && axis < input->shape.rank; axis++) {
      QcAxisLink link = input->shape.dims[axis] < 0 ? node->op->link(node, i, axis) : QC_NO_LINK;
      gint64 size = link.mixed ? QC_UNKNOWN : qc_value_size(input, axis);
      if (link.axis >= 0)
        sizes[link.axis] = sizes[link.axis] == 0 || sizes[link.axis] == size ? size : QC_UNKNOWN;
    }
  }
  for (int axis = 0; axis < output->shape.rank; axis++)
    if (output->shape.dims[axis] < 0 && !output->symbols[axis] && sizes[axis] != 0)
      qc_value_set_size(output, axis, sizes[axis]);
}

/* Behind an unknown operator, types may be unknown too. A layer's weights tell its input's. */
static gboolean
settle_input_types(const QcNode *node)
{
  QcOpKind kind = node->op->kind;
  gboolean is_layer = kind == QC_OP_CONV || kind == QC_OP_CONV_TRANSPOSE || kind == QC_OP_GEMM ||
                      kind == QC_OP_MATMUL;

  if (is_layer && node->inputs[0]->dtype == QC_DTYPE_UNKNOWN)
    node->inputs[0]->dtype = node->inputs[1]->dtype;
  for (guint i = 0; i < node->n_inputs; i++)
    if (node->inputs[i] && node->inputs[i]->dtype == QC_DTYPE_UNKNOWN)
      return FALSE;
  return TRUE;
}

static void
reset_outputs(const QcNode *node, gboolean types_known)
{
  for (guint i = 0; i < node->n_outputs; i++) {
    QcValue *output = node->outputs[i];
    if (!output)
      continue;
    output->dtype = i == 0 && node->op->dtype ? node->op->dtype : node->inputs[0]->dtype;
    if (!types_known)
      output->dtype = QC_DTYPE_UNKNOWN;
    output->shape = qc_shape_dynamic(QC_DYNAMIC);
    qc_value_forget(output);
  }
}

static gboolean
infer(QcNode *node, GError **error)
{
  gboolean ranks_known = TRUE;

  if (!node->op->infer)
    return qc_fail(error, QC_ERROR_FAILED, "the graph has not been upgraded");
  if (!qc_node_check_ports(node, error))
    return FALSE;
  if (qc_op_get_opaque_name(node->op))
    return node->op->infer(node, error);

  gboolean types_known = settle_input_types(node);
  reset_outputs(node, types_known);
  if (!types_known)
    return TRUE;
  for (guint i = 0; i < node->n_inputs; i++)
    ranks_known &= !node->inputs[i] || node->inputs[i]->shape.rank >= 0;
  if ((ranks_known || node->op->any_rank) && !node->op->infer(node, error))
    return FALSE;
  for (guint i = 0; i < node->n_outputs; i++) {
    QcValue *output = node->outputs[i];
    if (output && !qc_value_check_size(output, error))
      return FALSE;
    if (output && ranks_known && node->op->link && output->shape.rank > 0)
      inherit_symbols(node, output);
  }
  return qc_node_infer_elements(node, error);
}

gboolean
qc_node_infer(QcNode *node, GError **error)
{
  if (infer(node, error))
    return TRUE;
  qc_node_prefix_error(node, error);
  return FALSE;
}
