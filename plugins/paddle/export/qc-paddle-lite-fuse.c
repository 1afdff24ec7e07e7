/* The fusions of Paddle-Lite's opt, and no others: its kernels may not be ready for those. */
#include "qc-paddle-export.h"

static gboolean
fuse_into_convolution(PdOp *op, const PdOp *next)
{
  if (pd_op_is(next, "relu")) {
    pd_op_set_bool(op, "fuse_relu", TRUE);
  } else if (pd_op_is(next, "relu6")) {
    pd_op_set_float(op, "fuse_brelu_threshold", 6);
  } else if (pd_op_is(next, "leaky_relu")) {
    pd_op_set_float(op, "leaky_relu_alpha", pd_op_get_float(next, "alpha", 0));
  } else if (pd_op_is(next, "hard_swish") && pd_op_is(op, "conv2d")) {
    pd_op_set_float(op, "hard_swish_threshold", 6);
    pd_op_set_float(op, "hard_swish_scale", 6);
    pd_op_set_float(op, "hard_swish_offset", 3);
  } else {
    return FALSE;
  }
  pd_op_set_bool(op, "with_act", TRUE);
  pd_op_set_string(op, "act_type", next->type);
  return TRUE;
}

static gboolean
fuse_into_fc(const PdProgram *self, PdOp *op, const PdOp *next)
{
  const PdVariable *weights = pd_program_find(self, pd_slot_get(op->inputs, "W", 0));
  const PdVariable *bias = pd_program_find(self, pd_slot_get(next->inputs, "Y", 0));

  /* The float kernels apply the activation as they add the bias, and lose it without one. */
  if (pd_op_is(next, "relu") && pd_slot_get(op->inputs, "Bias", 0)) {
    pd_op_set_string(op, "activation_type", next->type);
    return TRUE;
  }
  if (!pd_op_is(next, "elementwise_add") || !bias->tensor || pd_slot_get(op->inputs, "Bias", 0) ||
      !qc_shape_equal(&bias->shape, &(QcShape){1, {weights->shape.dims[1]}}))
    return FALSE;
  pd_slot_add(op->inputs, "Bias", bias->name);
  return TRUE;
}

/* Makes `op` do the work of `next` too, if a kernel can. */
static gboolean
fuse(const PdProgram *self, PdOp *op, const PdOp *next)
{
  if (pd_op_has(op, "act_type") || pd_op_has(op, "activation_type"))
    return FALSE;
  if (pd_op_is(op, "conv2d") || pd_op_is(op, "depthwise_conv2d") ||
      (pd_op_is(op, "conv2d_transpose") && pd_op_is(next, "relu")))
    return fuse_into_convolution(op, next);
  if (pd_op_is(op, "fc"))
    return fuse_into_fc(self, op, next);
  if (pd_op_is(op, "elementwise_add") && pd_op_is(next, "relu")) {
    g_free(op->type);
    op->type = g_strdup("fusion_elementwise_add_activation");
    pd_op_set_string(op, "act_type", next->type);
    return TRUE;
  }
  if (pd_op_is(op, "scale") && pd_op_is(next, "scale")) {
    float factor = pd_op_get_float(next, "scale", 1);
    pd_op_set_float(op, "scale", pd_op_get_float(op, "scale", 1) * factor);
    pd_op_set_float(op, "bias",
                    pd_op_get_float(op, "bias", 0) * factor + pd_op_get_float(next, "bias", 0));
    return TRUE;
  }
  return FALSE;
}

static const char *
result_slot(const PdOp *op)
{
  return pd_slot_get(op->outputs, "Output", 0) ? "Output" : "Out";
}

const char *
pd_op_get_result(const PdOp *op)
{
  return pd_slot_get(op->outputs, result_slot(op), 0);
}

static gboolean
fuse_next(PdProgram *self, PdOp *op, GHashTable *readers)
{
  const char *result = pd_op_get_result(op);
  const GPtrArray *list = result ? g_hash_table_lookup(readers, result) : NULL;
  PdOp *next = list && list->len == 1 ? list->pdata[0] : NULL;

  if (!next || !fuse(self, op, next))
    return FALSE;
  g_tree_remove(self->variables, result);
  pd_slot_set(op->outputs, result_slot(op), pd_op_get_result(next));
  g_ptr_array_remove(self->ops, next);
  return TRUE;
}

void
pd_program_fuse(PdProgram *self)
{
  g_autoptr(GHashTable) readers = pd_program_map_readers(self);

  for (guint i = 0; i < self->ops->len; i++)
    while (fuse_next(self, self->ops->pdata[i], readers))
      continue;
}
