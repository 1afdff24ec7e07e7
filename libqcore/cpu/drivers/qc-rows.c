/* Steps that reduce over each pixel's channels: norms, and quantization with a scale for each. An
 * item is a run of pixels. */
#include "cpu/qc-cpu-task.h"
#include "cpu/qc-cpu-transformer.h"

#define ITEM_ELEMENTS 8192

typedef struct {
  QcRowKernel kernel;
  QcMapKernel dequantize;
  gint64 n_rows, item_rows;
} Rows;

static QcCpuPlane
find_rows(const QcView *view, gpointer const *bases, gint64 first)
{
  QcCpuImage image = qc_cpu_image(view, bases);

  return (QcCpuPlane){qc_cpu_pixel(&image, 0, 0, first), image.pixel_size, image.element_size};
}

static void
run_item(const QcCpuTask *task, QcCpuWorker *worker, gint64 item)
{
  const Rows *self = task->state;
  const QcStep *step = task->step;
  gint64 first = item * self->item_rows;
  QcCpuRows rows = {
      .step = step,
      .n_rows = MIN(self->item_rows, self->n_rows - first),
      .channels = step->inputs[0].shape.dims[3],
      .input = find_rows(&step->inputs[0], worker->bases, first),
      .output = find_rows(&step->outputs[0], worker->bases, first),
      .scales = find_rows(&step->outputs[step->n_outputs - 1], worker->bases, first),
  };

  if (qc_cpu_input_type(step) == QC_CPU_UINT8) {
    QcCpuPlane real = {worker->scratch, rows.channels * sizeof(float), sizeof(float)};
    QcCpuMap map = {rows.n_rows, rows.channels, rows.input, rows.input, real};
    if (rows.input.row_stride == rows.channels) {
      map.columns *= map.rows;
      map.rows = 1;
    }
    self->dequantize.run(&map, &step->norm.input);
    rows.input = real;
  }
  self->kernel.run(&rows);
}

gboolean
qc_cpu_prepare_rows(QcCpuTask *task, const QcCpuContext *context)
{
  const QcTransformerKernels *kernels = context->kernels->transformer;
  const QcStep *step = task->step;

  if (!kernels || (step->kind != QC_STEP_NORM && step->kind != QC_STEP_QUANTIZE_ROWS))
    return TRUE;
  Rows *self = qc_cpu_heap_alloc(context->heap, 1, sizeof *self);
  if (!self)
    return FALSE;

  gint64 channels = step->inputs[0].shape.dims[3];
  *self = (Rows){
      .kernel = step->kind == QC_STEP_NORM ? kernels->norm : kernels->quantize_rows,
      .dequantize = context->kernels->maps[QC_MAP_DEQUANTIZE],
      .n_rows = qc_shape_product(&step->inputs[0].shape, 0, 3),
      .item_rows = qc_round_up(qc_divide_up(ITEM_ELEMENTS, channels), kernels->lanes),
  };
  task->name = self->kernel.name;
  task->run = run_item;
  task->state = self;
  task->n_items = qc_divide_up(self->n_rows, self->item_rows);
  if (qc_cpu_input_type(step) == QC_CPU_UINT8)
    task->scratch_size = MIN(self->item_rows, self->n_rows) * channels * sizeof(float);
  return TRUE;
}
