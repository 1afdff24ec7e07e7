/* Depthwise convolutions with any window. Input rows are interleaved into scratch memory, so that a
 * lane holds one channel's values in several rows, and one multiply-add covers a column of taps.
 *
 * A *strip* is the few output rows that share one interleaving: four input rows serve two rows of a
 * 3x3 filter, each with its own copy of the weights. An item is a band of strips. */
#include "cpu/drivers/qc-conv.h"

#include <string.h>

#define MAX_STRIP_ROWS 4

/* In bytes: the interleaved rows, which stay in the first-level cache; and the output of an item.
 */
#define INTERLEAVED_SIZE (20 << 10)
#define BAND_SIZE (32 << 10)

/* Channels are not cut into spans while this many columns fit. */
#define MIN_COLUMNS 16

typedef struct {
  QcCpuConv conv;
  gint64 strip_rows, band_rows, bands_per_image;
  gint64 groups, groups_per_row; /* of interleaved rows: in a strip, and under one output row */
  gint64 span, columns;          /* the channels and output columns that are interleaved at once */
  gint64 pitch, group_size;      /* bytes for an interleaved column, and for all of them */
  gint32 *pixel_offsets, *lane_offsets;
  gint64 filter_lanes;  /* of one term */
  const guint8 *panels; /* by span, then by row of a strip */
  guint8 *padding;      /* a row of input */
} Depthwise;

/* Where an output row's taps start among the strip's input rows. */
static gint64
first_tap(const Depthwise *self, gint64 row_in_strip)
{
  return row_in_strip * self->conv.step->conv.window.stride[0];
}

/* Running */

typedef struct {
  gint64 n, row, column, channel;
  gint64 rows, columns, channels;
} Region;

static void
interleave_strip(const Depthwise *self, const QcCpuImage *input, const Region *strip,
                 guint8 *scratch)
{
  const QcWindow *window = &self->conv.step->conv.window;
  const int depth = self->conv.kernels->depth;
  QcCpuExtent columns = qc_cpu_extent(qc_cpu_tap_position(window, 1, strip->column, 0),
                                      qc_cpu_input_span(window, 1, strip->columns), input->width);
  QcCpuInterleave job = {
      .columns = columns.inside,
      .channels = strip->channels,
      .pixel_size = input->pixel_size,
      .before = columns.before,
      .after = columns.after,
      .padding = self->conv.padding,
      .output = scratch,
      .pitch = self->pitch,
  };
  gint64 taps = first_tap(self, strip->rows - 1) + window->kernel[0];

  for (gint64 tap = 0; tap < taps; tap += depth, job.output += self->group_size) {
    for (int i = 0; i < depth; i++) {
      gint64 row = qc_cpu_tap_position(window, 0, strip->row, MIN(tap + i, taps - 1));
      job.rows[i] = row < 0 || row >= input->height
                        ? self->padding
                        : (guint8 *)qc_cpu_pixel(input, strip->n, row, columns.first) +
                              strip->channel * input->element_size;
    }
    self->conv.kernels->interleave(&job);
  }
}

static void
run_strip(const Depthwise *self, const QcCpuConvImages *images, const Region *strip,
          const guint8 *panels, guint8 *scratch)
{
  const QcCpuImage *output = &images->output;
  gint64 size = qc_cpu_conv_packed_size(&self->conv, strip->channels, self->filter_lanes);
  QcCpuBlock block = {
      .pixel_offsets = self->pixel_offsets,
      .lane_offsets = self->lane_offsets,
      .n_pixels = strip->columns,
      .filter_lanes = self->filter_lanes * self->conv.terms,
      .channels = strip->channels,
  };

  interleave_strip(self, &images->input, strip, scratch);
  for (gint64 i = 0; i < strip->rows; i++) {
    block.input = scratch + first_tap(self, i) / self->conv.kernels->depth * self->group_size;
    block.panels = panels + i * size;
    qc_cpu_conv_run(&self->conv, self->conv.kernels->depthwise, &block, images,
                    (strip->n * output->height + strip->row + i) * output->width + strip->column,
                    strip->channel);
  }
}

static void
run_item(const QcCpuTask *task, QcCpuWorker *worker, gint64 item)
{
  const Depthwise *self = task->state;
  const QcCpuConvImages images = qc_cpu_conv_images(task->step, worker->bases);
  const QcCpuImage *output = &images.output;
  gint64 first = item % self->bands_per_image * self->band_rows;
  gint64 end = MIN(first + self->band_rows, output->height);
  Region strip = {.n = item / self->bands_per_image};

  for (; strip.channel < output->channels; strip.channel += self->span) {
    const guint8 *panels =
        self->panels +
        self->strip_rows * qc_cpu_conv_packed_size(&self->conv, strip.channel, self->filter_lanes);
    strip.channels = MIN(self->span, output->channels - strip.channel);
    for (strip.row = first; strip.row < end; strip.row += self->strip_rows) {
      strip.rows = MIN(self->strip_rows, end - strip.row);
      for (strip.column = 0; strip.column < output->width; strip.column += self->columns) {
        strip.columns = MIN(self->columns, output->width - strip.column);
        run_strip(self, &images, &strip, panels, worker->scratch);
      }
    }
  }
}

/* Preparing */

/* A strip grows for as long as its next row needs no more groups of input rows than the first. */
static void
choose_strip(Depthwise *self)
{
  const QcWindow *window = &self->conv.step->conv.window;
  int depth = self->conv.kernels->depth, taps = window->kernel[0];

  self->groups_per_row = qc_divide_up(taps, depth);
  self->strip_rows = 1;
  while (self->strip_rows < MAX_STRIP_ROWS && window->dilation[0] == 1 &&
         window->stride[0] < taps &&
         first_tap(self, self->strip_rows) % depth + taps <= self->groups_per_row * depth)
    self->strip_rows++;
  self->groups = first_tap(self, self->strip_rows - 1) / depth + self->groups_per_row;
  self->filter_lanes = self->groups_per_row * window->kernel[1];
}

/* FALSE when a strip would be too large. */
static gboolean
choose_span(Depthwise *self, const QcCpuImage *output)
{
  const QcWindow *window = &self->conv.step->conv.window;
  gint64 lanes = self->conv.kernels->lanes, vector_size = lanes * QC_LANE_SIZE;
  gint64 budget = INTERLEAVED_SIZE / QC_LANE_SIZE / self->groups;
  gint64 most = budget / qc_cpu_input_span(window, 1, MIN(output->width, MIN_COLUMNS));

  self->span = output->channels <= MAX(most, vector_size)
                   ? output->channels
                   : MAX(most / vector_size, 1) * vector_size;
  self->pitch = qc_round_up(self->span, lanes) * QC_LANE_SIZE;

  gint64 columns =
      (budget * QC_LANE_SIZE / self->pitch - qc_cpu_input_span(window, 1, 1)) / window->stride[1] +
      1;
  self->columns = MIN(qc_round_up(qc_cpu_part_size(output->width, MAX(columns, MIN_COLUMNS), 1), 4),
                      output->width);
  if ((double)qc_cpu_input_span(window, 1, self->columns) * (double)self->pitch *
          (double)self->groups >
      QC_CPU_LARGEST_OFFSET)
    return FALSE;
  self->group_size = qc_cpu_input_span(window, 1, self->columns) * self->pitch;
  return TRUE;
}

static gboolean
prepare_offsets(Depthwise *self, const QcCpuImage *input, QcCpuHeap *heap)
{
  const QcConvStep *conv = &self->conv.step->conv;
  gint64 width = MIN(qc_cpu_input_span(&conv->window, 1, self->columns), input->width);

  self->pixel_offsets = qc_cpu_heap_alloc(heap, self->columns, sizeof(gint32));
  self->lane_offsets =
      qc_cpu_heap_alloc(heap, self->filter_lanes * self->conv.terms, sizeof(gint32));
  self->padding = qc_cpu_heap_alloc(heap, width, input->pixel_size);
  if (!self->pixel_offsets || !self->lane_offsets || !self->padding)
    return FALSE;
  if (input->element_size == 1)
    memset(self->padding, conv->input_zero_point, width * input->pixel_size);
  for (gint64 i = 0; i < self->columns; i++)
    self->pixel_offsets[i] = i * conv->window.stride[1] * self->pitch;
  for (gint64 i = 0; i < self->filter_lanes * self->conv.terms; i++) {
    gint64 group = i % self->filter_lanes / conv->window.kernel[1],
           column = i % conv->window.kernel[1];
    self->lane_offsets[i] =
        group * self->group_size + column * conv->window.dilation[1] * self->pitch;
  }
  return TRUE;
}

static void
list_weights(const Depthwise *self, gint64 row_in_strip, gint32 *indices)
{
  const int *kernel = self->conv.step->conv.window.kernel, depth = self->conv.kernels->depth;

  for (gint64 lane = 0; lane < self->filter_lanes; lane++)
    for (int i = 0; i < depth; i++) {
      gint64 row = lane / kernel[1] * depth + i - first_tap(self, row_in_strip) % depth;
      *indices++ =
          row >= 0 && row < kernel[0] ? row * kernel[1] + lane % kernel[1] : kernel[0] * kernel[1];
    }
}

static gboolean
pack_spans(gconstpointer state, guint8 *panels)
{
  const Depthwise *self = state;
  const gint64 channels = self->conv.step->conv.groups;
  g_autofree gint32 *indices = g_try_new(gint32, self->filter_lanes * self->conv.kernels->depth);
  const QcCpuWeightOrder order = {.indices = indices, .filter_lanes = self->filter_lanes};

  if (!indices)
    return FALSE;
  for (gint64 first = 0; first < channels; first += self->span)
    for (gint64 row = 0; row < self->strip_rows; row++) {
      gint64 count = MIN(self->span, channels - first);
      list_weights(self, row, indices);
      if (!qc_cpu_conv_pack(&self->conv, &order, first, count, panels))
        return FALSE;
      panels += qc_cpu_conv_packed_size(&self->conv, count, self->filter_lanes);
    }
  return TRUE;
}

static gboolean
prepare_weights(Depthwise *self, gint64 channels, const QcCpuContext *context)
{
  const QcCpuPacking packing = {
      .pack = pack_spans,
      .kernels = self->conv.kernels,
      .size = self->strip_rows * qc_cpu_conv_packed_size(&self->conv, channels, self->filter_lanes),
      .choices = {self->span},
      .state = self,
  };

  self->panels = qc_cpu_weights_get(context->weights, self->conv.step, &packing, context->heap);
  return self->panels != NULL;
}

gboolean
qc_cpu_prepare_depthwise(QcCpuTask *task, const QcCpuContext *context)
{
  Depthwise depthwise = {0}, *self;

  if (task->step->kind != QC_STEP_DEPTHWISE ||
      !qc_cpu_conv_init(&depthwise.conv, task->step, context->kernels))
    return TRUE;

  const QcCpuConvImages images = qc_cpu_conv_images(task->step, NULL);
  const QcCpuImage *output = &images.output;
  choose_strip(&depthwise);
  if (!choose_span(&depthwise, output))
    return TRUE;
  self = qc_cpu_heap_alloc(context->heap, 1, sizeof *self);
  if (!self)
    return FALSE;
  *self = depthwise;
  if (!prepare_offsets(self, &images.input, context->heap) ||
      !prepare_weights(self, output->channels, context))
    return FALSE;

  gint64 strip_size = self->strip_rows * output->width * self->span * output->element_size;
  self->band_rows =
      self->strip_rows * qc_cpu_part_size(qc_divide_up(output->height, self->strip_rows),
                                          BAND_SIZE / strip_size, context->threads);
  self->bands_per_image = qc_divide_up(output->height, self->band_rows);

  task->name = self->conv.kernels->depthwise_name;
  task->run = run_item;
  task->state = self;
  task->n_items = output->batch * self->bands_per_image;
  task->scratch_size = self->groups * self->group_size +
                       QC_MAX_PANEL_VECTORS * self->conv.kernels->lanes * QC_LANE_SIZE;
  return TRUE;
}
