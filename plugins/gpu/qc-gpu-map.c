/* Launches for the steps that go element by element. */
#include "qc-gpu-launch.h"

#include <math.h>
#include <string.h>

#define INFINITY_KEY 0x7f800000

/* The inverse of the kernels' order_key(). */
static float
float_of_key(gint32 key)
{
  gint32 bits = key < 0 ? key ^ G_MAXINT32 : key;
  float value;

  memcpy(&value, &bits, sizeof value);
  return value;
}

/* The key of the least float that is quantized to `quantized` or more. */
static gint32
find_threshold(const QcConvertStep *convert, int quantized)
{
  gint64 below = ~INFINITY_KEY, reaches = INFINITY_KEY;

  if (quantized <= convert->saturation.min || quantized > convert->saturation.max)
    return quantized <= convert->saturation.min ? G_MININT32 : G_MAXINT32;
  while (reaches - below > 1) {
    gint64 middle = below + (reaches - below) / 2;
    if (rintf(float_of_key(middle) / convert->scale) >= quantized - convert->saturation.zero_point)
      reaches = middle;
    else
      below = middle;
  }
  return reaches;
}

static gboolean
add_thresholds(QcGpuProgram *program, const QcConvertStep *convert, int *address, GError **error)
{
  gint32 thresholds[256];

  for (int quantized = 0; quantized < 256; quantized++)
    thresholds[quantized] = find_threshold(convert, quantized);
  return qc_gpu_program_add(program, thresholds, sizeof thresholds, address, error);
}

static int
stride_in_bytes(const QcView *view, int axis)
{
  return view->shape.dims[axis] > 1 ? view->strides[axis] * (gint64)qc_dtype_size(view->dtype) : 0;
}

/* With `as_bytes`, each element is a row of its bytes. */
static QcGpuTensor
operand_for(const QcGpuProgram *program, const QcView *view, gboolean as_bytes)
{
  QcGpuTensor tensor = qc_gpu_tensor_for(program, view);
  int last = view->shape.rank - 1;

  if (as_bytes) {
    tensor.element_size = tensor.element_stride = tensor.alignment = 1;
    return tensor;
  }
  tensor.element_stride = stride_in_bytes(view, last);
  if (tensor.element_stride != tensor.element_size)
    tensor.alignment = 1;
  qc_gpu_tensor_limit_alignment(&tensor, view->shape.dims[last] * tensor.element_size);
  for (int axis = 0; axis < last; axis++)
    qc_gpu_tensor_limit_alignment(&tensor, stride_in_bytes(view, axis));
  return tensor;
}

static void
describe_operands(QcGpuLaunch *launch, const QcGpuProgram *program, const QcStep *step)
{
  const QcView *a = &step->inputs[0], *b = &step->inputs[step->n_inputs - 1], *y = step->outputs;
  int size = qc_dtype_size(y->dtype), last = y->shape.rank - 1;
  gboolean as_bytes = size != 1 && size != 4;
  gint64 row_length = as_bytes ? size : y->shape.dims[last];
  gint64 n_rows = qc_shape_product(&y->shape, 0, last + as_bytes);
  QcGpuParameters *p = &launch->parameters;

  qc_gpu_launch_init(launch, QC_GPU_MAP, "map", n_rows * qc_gpu_divide_up(row_length, 4));
  p->quads = qc_gpu_divisor(qc_gpu_divide_up(row_length, 4));
  p->a = operand_for(program, a, as_bytes);
  p->y = operand_for(program, y, as_bytes);
  if (step->n_inputs > 1)
    p->b = operand_for(program, b, as_bytes);
  if (as_bytes)
    p->axes[p->n_axes++] = (QcGpuAxis){qc_gpu_divisor(size), .a = 1, .b = 1, .y = 1};
  for (int axis = last; axis >= 0; axis--)
    p->axes[p->n_axes++] =
        (QcGpuAxis){qc_gpu_divisor(y->shape.dims[axis]), .a = stride_in_bytes(a, axis),
                    .b = stride_in_bytes(b, axis), .y = stride_in_bytes(y, axis)};
}

gboolean
qc_gpu_translate_map(QcGpuLaunch *launch, QcGpuProgram *program, const QcStep *step, GError **error)
{
  QcGpuParameters *p = &launch->parameters;

  describe_operands(launch, program, step);
  switch (step->kind) {
  case QC_STEP_ADD:
    p->operation = QC_GPU_ADD;
    qc_gpu_launch_set_add(launch, &step->add);
    return TRUE;
  case QC_STEP_MUL:
    p->operation = QC_GPU_MUL;
    p->a_zero_point = step->mul.a_zero_point;
    p->b_zero_point = step->mul.b_zero_point;
    p->multiplier = step->mul.multiplier;
    p->bounds = qc_gpu_bounds_for(step->mul.saturation, step->mul.clamp);
    return TRUE;
  case QC_STEP_TABLE:
    p->operation = QC_GPU_TABLE;
    p->table_stride = step->table.n_tables > 1 ? 256 : 0;
    return qc_gpu_program_add(program, step->table.tables, 256 * (gint64)step->table.n_tables,
                              &p->table, error);
  case QC_STEP_QUANTIZE:
    p->operation = QC_GPU_QUANTIZE;
    p->bounds = qc_gpu_bounds_for(step->convert.saturation, (QcClamp){0});
    return add_thresholds(program, &step->convert, &p->table, error);
  case QC_STEP_DEQUANTIZE:
    p->operation = QC_GPU_DEQUANTIZE;
    p->a_zero_point = step->convert.saturation.zero_point;
    p->multiplier = step->convert.scale;
    return TRUE;
  case QC_STEP_SWISH:
    p->operation = QC_GPU_SWISH;
    p->n_terms = step->swish.n_terms;
    p->largest_square = step->swish.largest_square;
    return qc_gpu_program_add(program, step->swish.terms, sizeof step->swish.terms, &p->table,
                              error);
  default:
    p->operation = QC_GPU_COPY;
    return TRUE;
  }
}
