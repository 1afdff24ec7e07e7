/* Launches for normalization, quantizing rows, and attention. */
#include "qc-gpu-launch.h"
#include "runtime/qc-functions.h"

#include <string.h>

G_STATIC_ASSERT(QC_GPU_ROW_THREADS == QC_PARTIAL_SUMS);

static void
init_rows(QcGpuLaunch *launch, int kernel, const char *name, const QcGpuProgram *program,
          const QcStep *step, QcSaturation saturation)
{
  QcGpuParameters *p = &launch->parameters;

  qc_gpu_launch_init_images(launch, kernel, name, program, step, NULL);
  p->n_items = p->n_pixels * QC_GPU_ROW_THREADS;
  p->n_blocks = qc_gpu_divide_up(p->n_items, QC_GPU_BLOCK);
  p->bounds = qc_gpu_bounds_for(saturation, (QcClamp){0});
}

/* Padded to whole quads. */
static gboolean
add_channels(QcGpuProgram *program, const QcGpuParameters *p, const float *values, int *address,
             GError **error)
{
  float *room = qc_gpu_program_reserve(program, QC_GPU_VECTOR * p->quads.value, address, error);

  if (room)
    memcpy(room, values, p->y.channels * sizeof(float));
  return room != NULL;
}

gboolean
qc_gpu_translate_norm(QcGpuLaunch *launch, QcGpuProgram *program, const QcStep *step,
                      GError **error)
{
  const QcNormStep *norm = &step->norm;
  QcGpuParameters *p = &launch->parameters;

  init_rows(launch, QC_GPU_NORM, "norm", program, step, norm->saturation);
  p->operation = norm->centres ? QC_GPU_AVERAGE : QC_GPU_COPY;
  p->a_zero_point = norm->input.saturation.zero_point;
  p->a_scale = norm->input.scale;
  p->multiplier = norm->share;
  p->epsilon = norm->epsilon;
  return add_channels(program, p, norm->gains, &p->multipliers, error) &&
         add_channels(program, p, norm->offsets, &p->bias, error);
}

gboolean
qc_gpu_translate_quantize_rows(QcGpuLaunch *launch, QcGpuProgram *program, const QcStep *step,
                               GError **error)
{
  const QcQuantizeRowsStep *rows = &step->quantize_rows;
  QcGpuParameters *p = &launch->parameters;

  init_rows(launch, QC_GPU_QUANTIZE_ROWS, "quantize-rows", program, step, rows->saturation);
  p->b = qc_gpu_image_for(program, &step->outputs[1]);
  p->scale_above = rows->above;
  p->scale_below = rows->below;
  p->least_scale = rows->least_scale;
  return TRUE;
}

/* Tokens are the pixels of one row, and features their channels. */
static QcGpuTensor
heads_for(const QcGpuProgram *program, const QcView *view)
{
  QcGpuTensor tensor = qc_gpu_tensor_for(program, view);

  tensor.batch_stride = view->strides[0] * tensor.element_size;
  tensor.head_stride = view->strides[1] * tensor.element_size;
  tensor.pixel_stride = view->strides[2] * tensor.element_size;
  tensor.element_stride = view->strides[3] * tensor.element_size;
  tensor.width = view->shape.dims[2];
  tensor.channels = view->shape.dims[3];
  qc_gpu_tensor_limit_alignment(&tensor, tensor.batch_stride | tensor.head_stride |
                                             tensor.pixel_stride |
                                             tensor.channels * tensor.element_size);
  return tensor;
}

gboolean
qc_gpu_translate_attention(QcGpuLaunch *launch, QcGpuProgram *program, const QcStep *step,
                           GError **error)
{
  const QcAttentionStep *attention = &step->attention;
  const gint64 *dims = step->outputs[0].shape.dims;
  gboolean floats = step->inputs[0].dtype == QC_DTYPE_FLOAT32;
  QcGpuParameters *p = &launch->parameters;

  qc_gpu_launch_init(launch, floats ? QC_GPU_ATTENTION_F32 : QC_GPU_ATTENTION,
                     floats ? "attention-f32" : "attention", 0);
  p->a = heads_for(program, &step->inputs[0]);
  p->b = heads_for(program, &step->inputs[1]);
  p->values = heads_for(program, &step->inputs[2]);
  p->score_bias = step->n_inputs > 3 ? heads_for(program, &step->inputs[3])
                                     : (QcGpuTensor){.address = QC_GPU_ABSENT};
  p->y = heads_for(program, &step->outputs[0]);

  p->groups = qc_gpu_divisor(dims[1]);
  p->height = qc_gpu_divisor(qc_gpu_divide_up(dims[2], QC_GPU_TILE));
  p->tiles_across = qc_gpu_divisor(qc_gpu_divide_up(dims[3], QC_GPU_TILE));
  p->n_blocks = dims[0] * dims[1] * p->height.value * p->tiles_across.value;

  p->a_zero_point = attention->query_zero_point;
  p->b_zero_point = attention->value_zero_point;
  p->a_scale = attention->scale;
  p->multiplier = attention->multiplier;
  p->share_scale = ldexpf(1, attention->share_bits);
  p->bounds = qc_gpu_bounds_for(attention->saturation, (QcClamp){0});
  return TRUE;
}
