/* What all launches have in common, and those for pooling and resizing. */
#include "qc-gpu-launch.h"

/* From this many taps on, a block shares the window. */
#define WIDE_WINDOW 32

void
qc_gpu_launch_init(QcGpuLaunch *self, int kernel, const char *name, gint64 n_items)
{
  *self = (QcGpuLaunch){
      .kernel = kernel,
      .name = name,
      .parameters = {.b.address = QC_GPU_ABSENT,
                     .n_blocks = qc_gpu_divide_up(n_items, QC_GPU_BLOCK),
                     .n_items = n_items,
                     .weight_zero_points = QC_GPU_ABSENT,
                     .table = QC_GPU_ABSENT,
                     .gate = QC_GPU_ABSENT},
  };
}

void
qc_gpu_launch_init_after(QcGpuLaunch *self, int kernel, const char *name,
                         const QcGpuParameters *served, gint64 n_items)
{
  *self = (QcGpuLaunch){.kernel = kernel, .name = name, .parameters = *served};
  self->parameters.n_items = n_items;
  self->parameters.n_blocks = qc_gpu_divide_up(n_items, QC_GPU_BLOCK);
}

void
qc_gpu_launch_choose_ending(QcGpuLaunch *self, int alignment)
{
  const QcGpuParameters *p = &self->parameters;
  gboolean has_residual = p->b.address != QC_GPU_ABSENT;

  if (p->y.element_size > 1 || p->table != QC_GPU_ABSENT ||
      p->weight_zero_points != QC_GPU_ABSENT || p->y.alignment < alignment ||
      (has_residual && (p->b.alignment < alignment || p->add_bounds.max_quantized < 255)))
    self->ending = QC_GPU_END_ANY;
  else if (p->gate != QC_GPU_ABSENT)
    self->ending = QC_GPU_END_GATE;
  else
    self->ending = has_residual ? QC_GPU_END_RESIDUAL : QC_GPU_END_BYTES;
}

const char *
qc_gpu_variant_get_name(const QcGpuVariant *self)
{
  static const char *const endings[] = {[QC_GPU_END_ANY] = "",
                                        [QC_GPU_END_BYTES] = "/bytes",
                                        [QC_GPU_END_RESIDUAL] = "/residual",
                                        [QC_GPU_END_GATE] = "/gate"};
  g_autoptr(GString) name = g_string_new(NULL);

  for (guint i = 0; i < self->n_launches; i++)
    g_string_append_printf(name, "%s%s%s", i > 0 ? "+" : "", self->launches[i].name,
                           endings[self->launches[i].ending]);
  return g_intern_string(name->str);
}

/* With 2^shift >= value, rounding the multiplier up errs too little to change a quotient of any
 * number below 2^31. */
QcGpuDivisor
qc_gpu_divisor(int value)
{
  int shift = value > 1 ? (int)g_bit_storage(value - 1) : 0;
  guint32 multiplier = qc_gpu_divide_up(G_GINT64_CONSTANT(1) << (31 + shift), value);

  return (QcGpuDivisor){.value = value, .multiplier = (int)multiplier, .shift = shift};
}

void
qc_gpu_tensor_limit_alignment(QcGpuTensor *self, gint64 bytes)
{
  while (bytes % self->alignment != 0)
    self->alignment /= 2;
}

QcGpuTensor
qc_gpu_tensor_for(const QcGpuProgram *program, const QcView *view)
{
  gint64 size = qc_dtype_size(view->dtype);
  QcGpuTensor tensor = {.address = (gint64)program->addresses[view->buffer] + view->offset * size,
                        .element_size = size,
                        .element_stride = size,
                        .alignment = QC_GPU_VECTOR};

  qc_gpu_tensor_limit_alignment(&tensor, tensor.address);
  return tensor;
}

QcGpuTensor
qc_gpu_image_for(const QcGpuProgram *program, const QcView *view)
{
  QcGpuTensor image = qc_gpu_tensor_for(program, view);

  image.height = view->shape.dims[1];
  image.width = view->shape.dims[2];
  image.channels = view->shape.dims[3];
  image.pixel_stride = view->strides[2] * image.element_size;
  qc_gpu_tensor_limit_alignment(&image, image.pixel_stride);
  qc_gpu_tensor_limit_alignment(&image, image.channels * image.element_size);
  return image;
}

static QcGpuWindow
window_along(const QcWindow *window, int axis)
{
  return (QcGpuWindow){window->kernel[axis], window->stride[axis], window->dilation[axis],
                       window->pad_begin[axis]};
}

void
qc_gpu_launch_init_images(QcGpuLaunch *self, int kernel, const char *name,
                          const QcGpuProgram *program, const QcStep *step, const QcWindow *window)
{
  const QcShape *shape = &step->outputs[0].shape;
  gint64 n_pixels = qc_shape_product(shape, 0, 3);
  QcGpuParameters *p = &self->parameters;

  qc_gpu_launch_init(self, kernel, name, n_pixels * qc_gpu_divide_up(shape->dims[3], 4));
  p->n_pixels = n_pixels;
  p->height = qc_gpu_divisor(shape->dims[1]);
  p->width = qc_gpu_divisor(shape->dims[2]);
  p->quads = qc_gpu_divisor(qc_gpu_divide_up(shape->dims[3], 4));
  p->a = qc_gpu_image_for(program, &step->inputs[0]);
  p->y = qc_gpu_image_for(program, &step->outputs[0]);
  if (step->n_inputs > 1)
    p->b = qc_gpu_image_for(program, &step->inputs[1]);
  if (window) {
    p->rows = window_along(window, 0);
    p->columns = window_along(window, 1);
    p->kernel_width = qc_gpu_divisor(p->columns.kernel);
  }
}

QcGpuBounds
qc_gpu_bounds_for(QcSaturation saturation, QcClamp clamp)
{
  return (QcGpuBounds){.zero_point = saturation.zero_point,
                       .min_quantized = saturation.min,
                       .max_quantized = saturation.max,
                       .least_steps = saturation.min - saturation.zero_point,
                       .most_steps = saturation.max - saturation.zero_point,
                       .rounded_to_level = saturation.zero_point - QC_GPU_ROUNDER,
                       .lowest = clamp.min,
                       .highest = clamp.max};
}

void
qc_gpu_launch_set_add(QcGpuLaunch *self, const QcAddStep *add)
{
  QcGpuParameters *p = &self->parameters;

  p->a_scale = add->a_scale;
  p->b_scale = add->b_scale;
  p->offset = add->offset;
  p->add_bounds = qc_gpu_bounds_for((QcSaturation){0, add->min, add->max}, add->clamp);
}

static gint64
count_pool_taps(const QcStep *step)
{
  return (gint64)step->pool.window.kernel[0] * step->pool.window.kernel[1];
}

static gboolean
is_wide_pool(const QcStep *step)
{
  return step->inputs[0].dtype == QC_DTYPE_UINT8 && count_pool_taps(step) >= WIDE_WINDOW;
}

gint64
qc_gpu_count_serial_taps(const QcStep *step)
{
  if (step->kind != QC_STEP_MAX_POOL && step->kind != QC_STEP_AVERAGE_POOL)
    return 0;
  return count_pool_taps(step) / (is_wide_pool(step) ? QC_GPU_BLOCK / QC_GPU_POOL_QUADS : 1);
}

gboolean
qc_gpu_translate_pool(QcGpuLaunch *launch, QcGpuProgram *program, const QcStep *step,
                      GError **error)
{
  const QcPoolStep *pool = &step->pool;
  gboolean averages = step->kind == QC_STEP_AVERAGE_POOL;
  gboolean wide = is_wide_pool(step);
  QcGpuParameters *p = &launch->parameters;

  qc_gpu_launch_init_images(launch, wide ? QC_GPU_WIDE_POOL : QC_GPU_POOL,
                            wide ? "wide-pool" : "pool", program, step, &pool->window);
  if (wide)
    p->n_blocks = p->n_pixels * qc_gpu_divide_up(p->y.channels, 4 * QC_GPU_POOL_QUADS);
  p->operation = averages ? QC_GPU_AVERAGE : QC_GPU_MAXIMUM;
  p->a_zero_point = pool->input_zero_point;
  p->bounds = qc_gpu_bounds_for(pool->saturation, (QcClamp){0});
  return !averages ||
         qc_gpu_program_add(program, pool->multipliers, sizeof(float) * p->y.height * p->y.width,
                            &p->multipliers, error);
}

gboolean
qc_gpu_translate_resize(QcGpuLaunch *launch, QcGpuProgram *program, const QcStep *step,
                        GError **error)
{
  QcGpuParameters *p = &launch->parameters;

  qc_gpu_launch_init_images(launch, QC_GPU_RESIZE, "resize", program, step, NULL);
  p->operation = step->resize.nearest ? QC_GPU_COPY : QC_GPU_LINEAR;

  gint64 n_taps = (gint64)p->y.height + p->y.width;
  struct {
    QcResizeTap tap;
    gint32 unused;
  } *taps = qc_gpu_program_reserve(program, n_taps * sizeof *taps, &p->taps, error);
  for (gint64 i = 0; taps && i < n_taps; i++)
    taps[i].tap = i < p->y.height ? step->resize.rows[i] : step->resize.columns[i - p->y.height];
  return taps != NULL;
}
