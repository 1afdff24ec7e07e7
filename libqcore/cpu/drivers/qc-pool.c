/* Pools. An item is one output row. */
#include "cpu/qc-cpu-task.h"

typedef struct {
  gint64 first, count; /* the first input position, and how many taps are inside the image */
} Taps;

static Taps
find_taps(const QcWindow *window, int axis, gint64 output, gint64 size)
{
  gint64 start = qc_cpu_tap_position(window, axis, output, 0), dilation = window->dilation[axis];
  gint64 skipped = start < 0 ? qc_divide_up(-start, dilation) : 0;
  gint64 end = MIN(qc_divide_up(size - start, dilation), window->kernel[axis]);

  return (Taps){start + skipped * dilation, end - skipped};
}

static void
run_row(const QcCpuTask *task, QcCpuWorker *worker, gint64 item)
{
  const QcPoolKernel *kernel = task->state;
  const QcWindow *window = &task->step->pool.window;
  QcCpuImage input = qc_cpu_image(&task->step->inputs[0], worker->bases);
  QcCpuImage output = qc_cpu_image(&task->step->outputs[0], worker->bases);
  gint64 n = item / output.height, row = item % output.height;
  Taps rows = find_taps(window, 0, row, input.height);
  QcCpuWindows windows = {
      .row_stride = window->dilation[0] * input.width * input.pixel_size,
      .column_stride = window->dilation[1] * input.pixel_size,
      .channels = output.channels,
      .input_stride = window->stride[1] * input.pixel_size,
      .output_stride = output.pixel_size,
      .pool = &task->step->pool,
  };

  for (gint64 column = 0; column < output.width; column += windows.n_pixels) {
    Taps columns = find_taps(window, 1, column, input.width);
    windows.input = qc_cpu_pixel(&input, n, rows.first, columns.first);
    windows.output = qc_cpu_pixel(&output, n, row, column);
    windows.position = row * output.width + column;
    windows.rows = rows.count;
    windows.columns = columns.count;
    windows.n_pixels = 1;
    if (columns.count == window->kernel[1]) {
      gint64 room = input.width - columns.first - qc_cpu_input_span(window, 1, 1);
      windows.n_pixels = MIN(room / window->stride[1] + 1, output.width - column);
    }
    /* A window as wide as the image is one long row. */
    if (windows.columns * windows.column_stride == windows.row_stride) {
      windows.columns *= windows.rows;
      windows.rows = 1;
    }
    kernel->run(&windows);
  }
}

gboolean
qc_cpu_prepare_pool(QcCpuTask *task, const QcCpuContext *context)
{
  const QcStep *step = task->step;

  if (step->kind != QC_STEP_MAX_POOL && step->kind != QC_STEP_AVERAGE_POOL)
    return TRUE;

  const QcCpuKernels *kernels = context->kernels;
  QcCpuType type = qc_cpu_input_type(step);
  QcPoolKernel kernel =
      step->kind == QC_STEP_MAX_POOL ? kernels->max_pool[type] : kernels->average_pool[type];
  if (!kernel.run)
    return TRUE;
  task->state = qc_cpu_heap_alloc(context->heap, 1, sizeof kernel);
  if (!task->state)
    return FALSE;
  *(QcPoolKernel *)task->state = kernel;
  task->name = kernel.name;
  task->run = run_row;
  task->reads_ahead = step->kind == QC_STEP_MAX_POOL && type == QC_CPU_UINT8;
  task->n_items = qc_shape_product(&step->outputs[0].shape, 0, 2);
  return TRUE;
}
