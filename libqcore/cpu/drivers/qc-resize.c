/* Resizing. An item is one output row. */
#include "cpu/qc-cpu-task.h"

static void
run_row(const QcCpuTask *task, QcCpuWorker *worker, gint64 item)
{
  const QcResizeKernel *kernel = task->state;
  QcCpuImage input = qc_cpu_image(&task->step->inputs[0], worker->bases);
  QcCpuImage output = qc_cpu_image(&task->step->outputs[0], worker->bases);
  gint64 n = item / output.height, row = item % output.height;
  const QcResizeTap *tap = &task->step->resize.rows[row];

  kernel->run(&(QcCpuResizeRow){
      .top = qc_cpu_pixel(&input, n, tap->low, 0),
      .bottom = qc_cpu_pixel(&input, n, tap->high, 0),
      .weight = tap->weight,
      .columns = task->step->resize.columns,
      .nearest = task->step->resize.nearest,
      .n_pixels = output.width,
      .channels = output.channels,
      .input_stride = input.pixel_size,
      .output_stride = output.pixel_size,
      .output = qc_cpu_pixel(&output, n, row, 0),
  });
}

gboolean
qc_cpu_prepare_resize(QcCpuTask *task, const QcCpuContext *context)
{
  if (task->step->kind != QC_STEP_RESIZE)
    return TRUE;

  QcResizeKernel kernel = context->kernels->resize[qc_cpu_input_type(task->step)];
  if (!kernel.run)
    return TRUE;
  task->state = qc_cpu_heap_alloc(context->heap, 1, sizeof kernel);
  if (!task->state)
    return FALSE;
  *(QcResizeKernel *)task->state = kernel;
  task->name = kernel.name;
  task->run = run_row;
  task->reads_ahead = TRUE;
  task->n_items = qc_shape_product(&task->step->outputs[0].shape, 0, 2);
  return TRUE;
}
