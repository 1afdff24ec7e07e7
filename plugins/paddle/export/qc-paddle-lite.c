/* Paddle-Lite runs a program as it is stored, so each op's kernel is chosen here, and integers are
 * passed from layer to layer. */
#include "qc-paddle-export.h"

/* A kernel is named "op/alias/target/precision/layout". */
#define ANY_ON_HOST "def/1/4/2"
#define FLOAT_ON_HOST "def/1/1/1"
#define FLOAT_ON_X86 "def/2/1/1"
#define FLOAT_ON_ARM PD_FLOAT_ON_ARM
#define ANY_ON_ARM "def/4/4/1"
#define INT8_ON_ARM "/4/2/1"

/* Every other op has a float kernel of the target's own. NULL stands for none at all. */
static const struct {
  const char *type, *kernels[2];
} exceptions[] = {
    {"abs", {FLOAT_ON_ARM, FLOAT_ON_HOST}},
    {"concat", {ANY_ON_ARM, FLOAT_ON_X86}},
    {"elu", {FLOAT_ON_ARM, FLOAT_ON_HOST}},
    {"erf", {FLOAT_ON_ARM, NULL}},
    {"exp", {FLOAT_ON_ARM, FLOAT_ON_HOST}},
    {"feed", {ANY_ON_HOST, ANY_ON_HOST}},
    {"fetch", {ANY_ON_HOST, ANY_ON_HOST}},
    {"hard_sigmoid", {FLOAT_ON_ARM, FLOAT_ON_HOST}},
    {"log", {FLOAT_ON_ARM, FLOAT_ON_HOST}},
    {"log_softmax", {FLOAT_ON_HOST, FLOAT_ON_HOST}},
    {"lrn", {FLOAT_ON_ARM, NULL}},
    {"pad2d", {FLOAT_ON_ARM, FLOAT_ON_HOST}},
    {"pixel_shuffle", {FLOAT_ON_ARM, FLOAT_ON_HOST}},
    {"prelu", {FLOAT_ON_ARM, FLOAT_ON_HOST}},
    {"reshape2", {ANY_ON_HOST, ANY_ON_HOST}},
    {"shuffle_channel", {FLOAT_ON_HOST, FLOAT_ON_HOST}},
    {"split", {FLOAT_ON_HOST, FLOAT_ON_HOST}},
    {"squeeze2", {ANY_ON_HOST, ANY_ON_HOST}},
    {"strided_slice", {FLOAT_ON_HOST, FLOAT_ON_HOST}},
    {"transpose2", {ANY_ON_ARM, FLOAT_ON_X86}},
    {"unsqueeze2", {ANY_ON_HOST, ANY_ON_HOST}},
};

static void
set_kernel(PdOp *op, const char *kernel, const char *suffix)
{
  g_autofree char *tag = g_strconcat(op->type, "/", kernel, suffix, NULL);

  pd_op_set_string(op, PD_KERNEL_ATTRIBUTE, tag);
}

static float
input_scale(const PdOp *op)
{
  return pd_op_get_float(op, "Input0_scale", 0);
}

/* A layer gives int8 where all its readers take that, with one scale. */
static void
choose_int8_kernel(PdProgram *self, PdOp *layer, const GPtrArray *readers)
{
  float scale = readers ? input_scale(readers->pdata[0]) : 0;
  gboolean is_fc = pd_op_is(layer, "fc");

  for (guint i = 0; readers && i < readers->len; i++)
    scale = input_scale(readers->pdata[i]) == scale ? scale : 0;
  if (scale <= 0) {
    set_kernel(layer, is_fc ? "fp32out" : "fp32_out", INT8_ON_ARM);
    return;
  }
  set_kernel(layer, is_fc ? "int8out" : "int8_out", INT8_ON_ARM);
  pd_op_set(layer, is_fc ? "Out0_scale" : "Output0_scale", PD_FLOATS, &scale, 1);
  pd_program_find(self, pd_op_get_result(layer))->dtype = QC_DTYPE_INT8;
}

/* Converts the float input of the layer at `index`, also for later ones that read it alike. */
static void
insert_calib(PdProgram *self, guint index, GHashTable *readers)
{
  const PdOp *layer = self->ops->pdata[index];
  const PdVariable *real = pd_program_find(self, pd_slot_get(layer->inputs, "Input", 0));
  const GPtrArray *others = g_hash_table_lookup(readers, real->name);
  PdVariable *quantized = pd_program_add_variable(self, real->name, "/precision_trans");
  PdOp *calib = pd_op_new("calib");

  quantized->dtype = QC_DTYPE_INT8;
  quantized->shape = real->shape;
  pd_slot_add(calib->inputs, "Input", real->name);
  pd_slot_add(calib->outputs, "Out", quantized->name);
  pd_op_set_float(calib, "scale", input_scale(layer));
  set_kernel(calib, "fp32_to_int8", INT8_ON_ARM);
  g_ptr_array_insert(self->ops, (int)index, calib);
  for (guint i = 0; i < others->len; i++)
    if (input_scale(others->pdata[i]) == input_scale(layer))
      pd_slot_set(((PdOp *)others->pdata[i])->inputs, "Input", quantized->name);
}

static const char *
find_float_kernel(const PdOp *op, PdTarget target)
{
  for (guint i = 0; i < G_N_ELEMENTS(exceptions); i++)
    if (pd_op_is(op, exceptions[i].type))
      return exceptions[i].kernels[target];
  return target == PD_TARGET_ARM ? FLOAT_ON_ARM : FLOAT_ON_X86;
}

gboolean
pd_program_lower(PdProgram *self, PdTarget target, GError **error)
{
  pd_program_fuse(self);

  g_autoptr(GHashTable) readers = pd_program_map_readers(self);
  for (guint i = 0; i < self->ops->len; i++) {
    PdOp *op = self->ops->pdata[i];
    if (!pd_op_has(op, "enable_int8")) {
      const char *kernel = find_float_kernel(op, target);
      if (!kernel)
        return qc_fail(error, QC_ERROR_UNSUPPORTED, "Paddle-Lite has a kernel for %s only on arm",
                       op->type);
      set_kernel(op, kernel, "");
      continue;
    }
    if (target != PD_TARGET_ARM)
      return qc_fail(error, QC_ERROR_UNSUPPORTED,
                     "int8 kernels are written only for arm; for x86, write format paddle and give "
                     "that to Paddle-Lite's own opt");
    choose_int8_kernel(self, op, g_hash_table_lookup(readers, pd_op_get_result(op)));
    if (pd_program_find(self, pd_slot_get(op->inputs, "Input", 0))->dtype != QC_DTYPE_INT8)
      insert_calib(self, i++, readers);
  }
  return TRUE;
}
