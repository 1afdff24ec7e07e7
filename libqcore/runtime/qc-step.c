#include "runtime/qc-step.h"

#include <string.h>

#define DUPLICATE(array, count) ((array) = g_memdup2(array, (count) * sizeof *(array)))

typedef struct {
  const char *name;
  QcViewForm form;
  gboolean baseline;
  /* The rest is optional. `copy` is given a bitwise copy, and makes it own what it points to. */
  void (*clear)(QcStep *step);
  void (*copy)(QcStep *step, const gint64 *output_dims);
  gint64 (*count_macs)(const QcStep *step);
} QcStepClass;

void
qc_conv_step_clear(QcConvStep *conv)
{
  g_clear_pointer(&conv->weights, qc_tensor_unref);
  g_clear_pointer(&conv->bias, qc_tensor_unref);
  g_clear_pointer(&conv->weight_zero_points, g_free);
  g_clear_pointer(&conv->multipliers, g_free);
  g_clear_pointer(&conv->table, g_free);
  g_clear_pointer(&conv->gate, g_free);
  g_clear_pointer(&conv->gate_channels, g_free);
}

/* Either may be NULL. */
static gboolean
have_same_bytes(gconstpointer a, gconstpointer b, gsize size)
{
  return a == b || (a && b && memcmp(a, b, size) == 0);
}

gboolean
qc_tensors_are_equal(const QcTensor *a, const QcTensor *b)
{
  QcArray first = qc_tensor_array(a), second = qc_tensor_array(b);

  return first.dtype == second.dtype && qc_shape_equal(&first.shape, &second.shape) &&
         have_same_bytes(first.data, second.data,
                         qc_shape_count(&first.shape) * qc_dtype_size(first.dtype));
}

gboolean
qc_conv_step_has_same_filters(const QcConvStep *a, const QcConvStep *b)
{
  gsize channels = qc_tensor_shape(a->weights)->dims[0];

  return a->input_zero_point == b->input_zero_point && a->groups == b->groups &&
         qc_tensors_are_equal(a->weights, b->weights) && qc_tensors_are_equal(a->bias, b->bias) &&
         have_same_bytes(a->weight_zero_points, b->weight_zero_points, channels) &&
         have_same_bytes(a->multipliers, b->multipliers, channels * sizeof(float)) &&
         have_same_bytes(a->gate_channels, b->gate_channels, channels * sizeof(QcGateChannel));
}

static void
clear_conv(QcStep *step)
{
  qc_conv_step_clear(&step->conv);
}

static void
copy_conv(QcStep *step, const gint64 *output_dims)
{
  qc_tensor_ref(step->conv.weights);
  qc_tensor_ref(step->conv.bias);
  DUPLICATE(step->conv.weight_zero_points, output_dims[3]);
  DUPLICATE(step->conv.multipliers, output_dims[3]);
  DUPLICATE(step->conv.table, 256);
  DUPLICATE(step->conv.gate, 1);
  DUPLICATE(step->conv.gate_channels, output_dims[3]);
}

static gint64
count_conv_macs(const QcStep *step)
{
  return qc_shape_product(&step->outputs[0].shape, 0, 3) *
         qc_shape_count(qc_tensor_shape(step->conv.weights));
}

static void
clear_pool(QcStep *step)
{
  g_free(step->pool.multipliers);
}

static void
copy_pool(QcStep *step, const gint64 *output_dims)
{
  DUPLICATE(step->pool.multipliers, output_dims[1] * output_dims[2]);
}

static void
clear_resize(QcStep *step)
{
  g_free(step->resize.rows);
  g_free(step->resize.columns);
}

static void
copy_resize(QcStep *step, const gint64 *output_dims)
{
  DUPLICATE(step->resize.rows, output_dims[1]);
  DUPLICATE(step->resize.columns, output_dims[2]);
}

static void
clear_table(QcStep *step)
{
  g_free(step->table.tables);
}

static void
copy_table(QcStep *step, const gint64 *output_dims)
{
  DUPLICATE(step->table.tables, 256 * (gsize)step->table.n_tables);
}

static void
clear_norm(QcStep *step)
{
  g_free(step->norm.gains);
  g_free(step->norm.offsets);
}

static void
copy_norm(QcStep *step, const gint64 *output_dims)
{
  DUPLICATE(step->norm.gains, output_dims[3]);
  DUPLICATE(step->norm.offsets, output_dims[3]);
}

static gint64
count_attention_macs(const QcStep *step)
{
  gint64 n_keys = step->inputs[1].shape.dims[2];

  return (qc_shape_count(&step->inputs[0].shape) + qc_shape_count(&step->outputs[0].shape)) *
         n_keys;
}

static const QcStepClass classes[] = {
    [QC_STEP_CONV] = {"conv", QC_VIEWS_IMAGES, .baseline = TRUE, .clear = clear_conv,
                      .copy = copy_conv, .count_macs = count_conv_macs},
    [QC_STEP_DEPTHWISE] = {"depthwise", QC_VIEWS_IMAGES, .baseline = TRUE, .clear = clear_conv,
                           .copy = copy_conv, .count_macs = count_conv_macs},
    [QC_STEP_MAX_POOL] = {"max-pool", QC_VIEWS_IMAGES, .baseline = TRUE},
    [QC_STEP_AVERAGE_POOL] = {"average-pool", QC_VIEWS_IMAGES, .baseline = TRUE,
                              .clear = clear_pool, .copy = copy_pool},
    [QC_STEP_RESIZE] = {"resize", QC_VIEWS_IMAGES, .baseline = TRUE, .clear = clear_resize,
                        .copy = copy_resize},
    [QC_STEP_ADD] = {"add", QC_VIEWS_ELEMENTWISE, .baseline = TRUE},
    [QC_STEP_MUL] = {"mul", QC_VIEWS_ELEMENTWISE, .baseline = TRUE},
    [QC_STEP_TABLE] = {"table", QC_VIEWS_ELEMENTWISE, .baseline = TRUE, .clear = clear_table,
                       .copy = copy_table},
    [QC_STEP_QUANTIZE] = {"quantize", QC_VIEWS_ELEMENTWISE, .baseline = TRUE},
    [QC_STEP_DEQUANTIZE] = {"dequantize", QC_VIEWS_ELEMENTWISE, .baseline = TRUE},
    [QC_STEP_COPY] = {"copy", QC_VIEWS_ELEMENTWISE, .baseline = TRUE},
    [QC_STEP_REFERENCE] = {"reference", QC_VIEWS_DENSE, .baseline = TRUE},
    [QC_STEP_NORM] = {"norm", QC_VIEWS_IMAGES, .clear = clear_norm, .copy = copy_norm},
    [QC_STEP_ATTENTION] = {"attention", QC_VIEWS_HEADS, .count_macs = count_attention_macs},
    [QC_STEP_SWISH] = {"swish", .form = QC_VIEWS_ELEMENTWISE},
    [QC_STEP_QUANTIZE_ROWS] = {"quantize-rows", .form = QC_VIEWS_IMAGES},
};
G_STATIC_ASSERT(G_N_ELEMENTS(classes) == QC_N_STEP_KINDS);

const char *
qc_step_kind_name(QcStepKind kind)
{
  return classes[kind].name;
}

QcViewForm
qc_step_get_form(const QcStep *step)
{
  return classes[step->kind].form;
}

gboolean
qc_step_is_baseline(const QcStep *step)
{
  gboolean is_conv = step->kind == QC_STEP_CONV || step->kind == QC_STEP_DEPTHWISE;

  return classes[step->kind].baseline && !(is_conv && step->conv.gate);
}

gint64
qc_step_count_macs(const QcStep *step)
{
  return classes[step->kind].count_macs ? classes[step->kind].count_macs(step) : 0;
}

void
qc_step_clear(QcStep *step)
{
  if (classes[step->kind].clear)
    classes[step->kind].clear(step);
  g_free(step->inputs);
  g_free(step->outputs);
}

QcStep
qc_step_copy(const QcStep *step)
{
  QcStep copy = *step;

  DUPLICATE(copy.inputs, copy.n_inputs);
  DUPLICATE(copy.outputs, copy.n_outputs);
  if (classes[step->kind].copy)
    classes[step->kind].copy(&copy, step->outputs[0].shape.dims);
  return copy;
}
