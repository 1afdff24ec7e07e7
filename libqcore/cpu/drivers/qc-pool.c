/* Pools. An item is one output row, or where rows are few, a span of its channels. */
#include "cpu/qc-cpu-task.h"

/* In bytes: a cache line, and the widest vector. */
#define SPAN_UNIT 64
/* In elements. Less would take hardly longer than handing it to another thread. */
#define MIN_SPAN_INPUT 16384

typedef struct {
  QcPoolKernel kernel;
  gint64 span, n_spans;
} Pool;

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
  const Pool *self = task->state;
  const QcWindow *window = &task->step->pool.window;
  QcCpuImage input = qc_cpu_image(&task->step->inputs[0], worker->bases);
  QcCpuImage output = qc_cpu_image(&task->step->outputs[0], worker->bases);
  gint64 channel = item % self->n_spans * self->span;
  gint64 n = item / self->n_spans / output.height, row = item / self->n_spans % output.height;
  Taps rows = find_taps(window, 0, row, input.height);
  QcCpuWindows windows = {
      .row_stride = window->dilation[0] * input.width * input.pixel_size,
      .column_stride = window->dilation[1] * input.pixel_size,
      .channels = MIN(self->span, output.channels - channel),
      .input_stride = window->stride[1] * input.pixel_size,
      .output_stride = output.pixel_size,
      .pool = &task->step->pool,
  };

  input.data += channel * input.element_size;
  output.data += channel * output.element_size;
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
    self->kernel.run(&windows);
  }
}

static gint64
choose_span(const QcStep *step, gint64 rows, guint threads)
{
  const QcCpuImage input = qc_cpu_image(&step->inputs[0], NULL);
  gint64 worthwhile = qc_shape_count(&step->inputs[0].shape) / rows / MIN_SPAN_INPUT;
  gint64 spans = MAX(MIN(qc_divide_up(threads, rows), worthwhile), 1);

  return qc_round_up(qc_divide_up(input.channels, spans), SPAN_UNIT / input.element_size);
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

  Pool *self = qc_cpu_heap_alloc(context->heap, 1, sizeof *self);
  gint64 rows = qc_shape_product(&step->outputs[0].shape, 0, 2);
  if (!self)
    return FALSE;
  self->kernel = kernel;
  self->span = choose_span(step, rows, context->threads);
  self->n_spans = qc_divide_up(step->outputs[0].shape.dims[3], self->span);
  task->state = self;
  task->name = kernel.name;
  task->run = run_row;
  task->reads_ahead = step->kind == QC_STEP_MAX_POOL && type == QC_CPU_UINT8;
  task->n_items = rows * self->n_spans;
  return TRUE;
}
