#include "layers.h"

static QcView
add_image(QcPlan *plan, QcBufferKind kind, QcDType dtype, int size, int channels)
{
  QcShape shape = {4, {1, size, size, channels}};
  QcBuffer buffer = {.kind = kind, .size = qc_shape_count(&shape) * qc_dtype_size(dtype)};

  g_array_append_val(plan->buffers, buffer);
  return (QcView){plan->buffers->len - 1,
                  dtype,
                  0,
                  shape,
                  {size * size * channels, size * channels, channels, 1}};
}

Layer
layer_new(const LayerShape *shape)
{
  const gboolean is_float = shape->input_type == QC_DTYPE_FLOAT32;
  const int kernel = shape->kernel, stride = shape->stride, pad = kernel / 2;
  const int groups = shape->depthwise ? shape->inputs : 1;
  QcPlan *plan = qc_plan_new(NULL);
  QcStep *step = qc_plan_add_step(plan, shape->depthwise ? QC_STEP_DEPTHWISE : QC_STEP_CONV, 1, 1);

  step->inputs[0] = add_image(plan, QC_BUFFER_INPUT, shape->input_type, shape->size, shape->inputs);
  step->outputs[0] = add_image(plan, QC_BUFFER_OUTPUT, shape->output_type,
                               (shape->size + 2 * pad - kernel) / stride + 1, shape->outputs);
  step->conv = (QcConvStep){
      .window = {{kernel, kernel}, {stride, stride}, {1, 1}, {pad, pad}, {pad, pad}},
      .groups = groups,
      .weights = qc_tensor_alloc(
          is_float ? QC_DTYPE_FLOAT32 : QC_DTYPE_INT8,
          &(QcShape){4, {shape->outputs, shape->inputs / groups, kernel, kernel}}, NULL),
      .bias = qc_tensor_alloc(is_float ? QC_DTYPE_FLOAT32 : QC_DTYPE_INT32,
                              &(QcShape){1, {shape->outputs}}, NULL),
      .multipliers = g_new(float, shape->outputs),
      .saturation = {0, 0, 255},
      .clamp = {-INFINITY, INFINITY},
  };
  for (int channel = 0; channel < shape->outputs; channel++)
    step->conv.multipliers[channel] = 1;

  const QcBuffer *buffers = (const QcBuffer *)plan->buffers->data;
  return (Layer){plan,
                 &step->conv,
                 g_aligned_alloc0(1, buffers[0].size, QC_ARENA_ALIGNMENT),
                 g_aligned_alloc0(1, buffers[1].size, QC_ARENA_ALIGNMENT),
                 buffers[0].size,
                 buffers[1].size};
}

void
layer_clear(Layer *self)
{
  qc_plan_unref(self->plan);
  g_aligned_free(self->input);
  g_aligned_free(self->output);
}

void
layer_run(const Layer *self, QcExecutor *executor)
{
  gconstpointer input = self->input;

  g_assert_true(executor->run(executor, &input, &self->output, NULL, NULL, NULL));
}

static int allowed;

static gboolean
is_usable_and_allowed(QcIsa isa)
{
  return (allowed & isa) == isa && qc_isa_usable(isa);
}

QcCpuKernels
find_kernels(const char *mask)
{
  QcCpuKernels kernels;

  allowed = qc_isa_parse_mask(mask);
  qc_cpu_kernels_init(&kernels, is_usable_and_allowed);
  return kernels;
}
