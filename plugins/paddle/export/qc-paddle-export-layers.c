/* Matrix products and normalisation. */
#include "qc-paddle-export.h"

gboolean
pd_layer_has_stored_parameters(const QcNode *node)
{
  const QcValue *bias = qc_node_input(node, 2);
  g_autoptr(QcQuantParams) weights = pd_layer_get_weight_params(node);

  return (qc_value_floats(node->inputs[1]) || weights) &&
         (!bias || (qc_value_floats(bias) && bias->shape.rank == 1 &&
                    bias->shape.dims[0] == node->outputs[0]->shape.dims[1]));
}

static const char *
multiply_matrices(PdExport *self, const QcNode *node, const char *unused)
{
  gboolean is_gemm = node->op->kind == QC_OP_GEMM, is_lite = self->dialect == PD_DIALECT_LITE;
  gint64 kept = is_gemm ? 1 : node->inputs[0]->shape.rank - 1;

  if (qc_node_get_int(node, "transA", 0) || qc_node_get_float(node, "alpha", 1) != 1 ||
      qc_node_get_float(node, "beta", 1) != 1 || kept < 1)
    return " with transA, alpha, beta or a vector";
  if (node->inputs[1]->shape.rank != 2 || !pd_layer_has_stored_parameters(node)) {
    if (is_gemm)
      return " whose weights are computed";
    PdOp *op = pd_export_simple(self, "matmul_v2");
    pd_slot_add(op->inputs, "Y", pd_export_name(self, node->inputs[1]));
    pd_op_set_bool(op, "trans_x", FALSE);
    pd_op_set_bool(op, "trans_y", FALSE);
    return NULL;
  }

  PdOp *op = pd_export_layer(self, is_lite ? &(PdLayerForm){"fc", "Input", "W", "Out"}
                                           : &(PdLayerForm){"mul", "X", "Y", "Out"});
  if (!op)
    return PD_WEIGHTS_ONLY;
  pd_op_set_int(op, is_lite ? "in_num_col_dims" : "x_num_col_dims", kept);
  pd_op_set_int(op, "y_num_col_dims", 1);
  return NULL;
}

static const char *
normalize_layer(PdExport *self, const QcNode *node, const char *type)
{
  static const char *const slots[] = {NULL, "Scale", "Bias"};
  const QcShape *shape = &node->inputs[0]->shape;
  int first = (int)(qc_node_get_int(node, "axis", -1) + shape->rank) % shape->rank;
  QcShape list = {1, {qc_shape_product(shape, first, shape->rank)}};
  PdOp *op = pd_export_op(self, type, "X", pd_export_name(self, node->inputs[0]), "Y",
                          pd_export_name(self, node->outputs[0]));

  if (node->n_outputs > 1 || first == 0)
    return " across samples, or with its statistics as outputs";
  for (guint i = 1; i < G_N_ELEMENTS(slots); i++) {
    const QcValue *value = qc_node_input(node, i);
    if (value && (!qc_value_floats(value) || qc_shape_count(&value->shape) != list.dims[0]))
      return " without stored numbers for each element";
    if (value)
      pd_slot_add(op->inputs, slots[i],
                  pd_export_parameter(self, value->name, "", QC_DTYPE_FLOAT32, &list,
                                      qc_value_floats(value)));
  }
  pd_export_unused(self, op, "Mean");
  pd_export_unused(self, op, "Variance");
  pd_op_set_int(op, "begin_norm_axis", first);
  pd_op_set_float(op, "epsilon", qc_node_get_float(node, "epsilon", 1e-5f));
  return NULL;
}

static const char *
normalize_response(PdExport *self, const QcNode *node, const char *type)
{
  gint64 size = qc_node_get_int(node, "size", 1);

  if (node->inputs[0]->shape.rank != 4 || size % 2 == 0)
    return " of an even size, or" PD_NOT_AN_IMAGE;

  PdOp *op = pd_export_unused(self, pd_export_simple(self, type), "MidOut");
  pd_op_set_int(op, "n", size);
  pd_op_set_float(op, "alpha", qc_node_get_float(node, "alpha", 1e-4f) / (float)size);
  pd_op_set_float(op, "beta", qc_node_get_float(node, "beta", 0.75f));
  pd_op_set_float(op, "k", qc_node_get_float(node, "bias", 1));
  return NULL;
}

const PdExportRule pd_layer_exports[] = {
    {"Gemm", multiply_matrices, NULL},
    {"LRN", normalize_response, "lrn"},
    {"LayerNormalization", normalize_layer, "layer_norm"},
    {"MatMul", multiply_matrices, NULL},
    {0},
};
