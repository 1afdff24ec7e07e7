/* The usual depthwise convolutions, which a kernel runs straight from the image. An item
 * is a band of output rows. */
#include "cpu/drivers/qc-conv.h"

#include <string.h>

#define MAX_BAND_ROWS 16
#define MAX_FOLD 4
#define MAX_SIZE 5
#define MAX_STRIDE 2
#define MAX_FILTER_LANES (MAX_SIZE * MAX_SIZE)
#define MAX_VECTOR_LANES 16

/* In bytes of output. */
#define BAND_SIZE (16 << 10)

typedef struct {
  QcCpuConv conv;
  QcCpuDirectJob job; /* what all bands share */
  gint64 band_rows, bands_per_image;
  guint8 *padding; /* a row of input */
} Direct;

static void
run_band(const QcCpuTask *task, QcCpuWorker *worker, gint64 item)
{
  const Direct *self = task->state;
  const QcWindow *window = &task->step->conv.window;
  const QcCpuConvImages images = qc_cpu_conv_images(task->step, worker->bases);
  const QcCpuImage *output = &images.output;
  gint64 n = item / self->bands_per_image, first = item % self->bands_per_image * self->band_rows;
  const guint8 *rows[MAX_BAND_ROWS * MAX_STRIDE + MAX_SIZE];
  QcCpuDirectJob job = self->job;

  job.rows = rows;
  job.n_rows = MIN(self->band_rows, output->height - first);
  job.output = qc_cpu_pixel(output, n, first, 0);
  for (gint64 i = 0; i < qc_cpu_input_span(window, 0, qc_round_up(job.n_rows, MAX_FOLD)); i++) {
    gint64 row = qc_cpu_tap_position(window, 0, first, i);
    rows[i] = qc_cpu_is_inside(&images.input, row, 0) ? qc_cpu_pixel(&images.input, n, row, 0)
                                                      : self->padding;
  }
  self->conv.kernels->direct_depthwise(&job);
  qc_cpu_conv_finish(&self->conv, &images, (n * output->height + first) * output->width,
                     job.n_rows * output->width, 0, output->channels);
}

static gboolean
has_direct_kernel(const QcStep *step)
{
  const QcWindow *window = &step->conv.window;
  int size = window->kernel[0], stride = window->stride[0];

  return step->kind == QC_STEP_DEPTHWISE && step->outputs[0].dtype == step->inputs[0].dtype &&
         (size == 3 || size == MAX_SIZE) && window->kernel[1] == size && stride <= MAX_STRIDE &&
         window->stride[1] == stride && window->dilation[0] == 1 && window->dilation[1] == 1;
}

/* A lane of the filter is a column of one group of rows. */
static gint64
count_filter_lanes(const Direct *self)
{
  return qc_divide_up(self->job.size, self->conv.kernels->depth) * self->job.size;
}

static void
list_weights(const Direct *self, gint32 *indices)
{
  const int size = self->job.size, depth = self->conv.kernels->depth;

  for (gint64 lane = 0; lane < count_filter_lanes(self); lane++)
    for (int i = 0; i < depth; i++) {
      gint64 row = lane / size * depth + i;
      *indices++ = row < size ? row * size + lane % size : size * size;
    }
}

/* The channel in each lane of a panel's four vectors, as kernels/qc-direct-depthwise.h shows. */
static void
list_channels(const QcConvKernels *kernels, gint64 first, gint64 end, gint32 *channels)
{
  int lanes = kernels->lanes, part = 4 * lanes / qc_cpu_fold(end - first, 4 * lanes);

  for (int i = 0; i < 4 * lanes; i++) {
    int vector = i / lanes, block = i % lanes / 4;
    int place = kernels->depth == 1 ? i : QC_BLOCK_SIZE * block + 4 * vector + i % 4;
    channels[i] = MIN(first + place % part, end - 1);
  }
}

static gboolean
pack_panels(gconstpointer state, guint8 *panel)
{
  const Direct *self = state;
  const int width = 4 * self->conv.kernels->lanes;
  gint32 indices[MAX_FILTER_LANES * QC_LANE_SIZE],
      channels[QC_MAX_PANEL_VECTORS * MAX_VECTOR_LANES];
  QcCpuWeightOrder order = {indices, count_filter_lanes(self), channels};

  list_weights(self, indices);
  for (gint64 first = 0; first < self->job.channels;
       first += width, panel += self->job.panel_size) {
    list_channels(self->conv.kernels, first, self->job.channels, channels);
    if (!qc_cpu_conv_pack(&self->conv, &order, 0, width, panel))
      return FALSE;
  }
  return TRUE;
}

static gboolean
prepare_weights(Direct *self, const QcCpuContext *context)
{
  const int width = 4 * self->conv.kernels->lanes;

  self->conv.panel_vectors = QC_MAX_PANEL_VECTORS;
  self->job.panel_size = qc_cpu_conv_packed_size(&self->conv, width, count_filter_lanes(self));

  const QcCpuPacking packing = {
      .pack = pack_panels,
      .kernels = self->conv.kernels,
      .size = qc_divide_up(self->job.channels, width) * self->job.panel_size,
      .state = self,
  };
  self->job.panels = qc_cpu_weights_get(context->weights, self->conv.step, &packing, context->heap);
  return self->job.panels != NULL;
}

gboolean
qc_cpu_prepare_direct_depthwise(QcCpuTask *task, const QcCpuContext *context)
{
  const QcConvStep *step = &task->step->conv;
  QcCpuConv conv;
  Direct *self;

  if (!has_direct_kernel(task->step) || !qc_cpu_conv_init(&conv, task->step, context->kernels) ||
      conv.terms > 1)
    return TRUE;
  self = qc_cpu_heap_alloc(context->heap, 1, sizeof *self);
  if (!self)
    return FALSE;

  const QcCpuConvImages images = qc_cpu_conv_images(task->step, NULL);
  const QcCpuImage *input = &images.input, *output = &images.output;
  self->conv = conv;
  self->job = (QcCpuDirectJob){
      .size = step->window.kernel[1],
      .stride = step->window.stride[1],
      .pad = step->window.pad_begin[1],
      .padding = (gint32)(step->input_zero_point * 0x01010101U),
      .input_stride = input->pixel_size,
      .input_row_size = input->width * input->pixel_size,
      .n_columns = output->width,
      .channels = output->channels,
      .output_stride = output->pixel_size,
      .output_row_stride = output->width * output->pixel_size,
      .saturation = conv.epilogue.saturation,
      .clamp = step->clamp,
      .gate = step->gate ? &self->conv.epilogue.gate : NULL,
  };
  self->padding = qc_cpu_heap_alloc(context->heap, 1, self->job.input_row_size);
  if (!self->padding || !prepare_weights(self, context))
    return FALSE;
  if (qc_cpu_input_type(task->step) == QC_CPU_UINT8)
    memset(self->padding, step->input_zero_point, self->job.input_row_size);

  gint64 most = CLAMP(BAND_SIZE / self->job.output_row_stride, 2 * MAX_FOLD, MAX_BAND_ROWS);
  int fold =
      qc_cpu_fold((output->channels - 1) % (4 * conv.kernels->lanes) + 1, 4 * conv.kernels->lanes);
  self->band_rows = qc_round_up(qc_cpu_part_size(output->height, most, context->threads), fold);
  self->bands_per_image = qc_divide_up(output->height, self->band_rows);

  task->name = conv.kernels->direct_name;
  task->run = run_band;
  task->state = self;
  task->n_items = output->batch * self->bands_per_image;
  task->reads_ahead = TRUE;
  return TRUE;
}
