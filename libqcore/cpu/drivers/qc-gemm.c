/* Convolutions as matrix products. No patch matrix is built: each pixel and each lane of the filter
 * has an offset into the input. Where there is padding, or the kernels want other elements, the
 * input is a band of rows staged in scratch memory. An item is a band of output rows and a slice of
 * the channels.
 */
#include "cpu/drivers/qc-conv.h"

#include <string.h>

/* In bytes: a share of the smallest first-level cache. */
#define SMALL_BAND (24 << 10)
/* Of the second level, a band may fill a quarter and weights half. More than this gains nothing. */
#define MOST_CACHE (1 << 20)
/* A few microseconds of work, beside which taking an item costs little. */
#define MIN_ITEM_MACS (2 << 20)

#define MIN_BAND_PIXELS 96
#define MIN_STAGED_ROWS 4
/* Bands of a pointwise convolution are whole multiples of this many tiles. */
#define TILES_PER_UNIT 4

typedef struct {
  const guint8 *panels;
  gint64 first_channel, channels;
  gint64 input_offset; /* of its group */
} Slice;

typedef struct {
  QcCpuConv conv;
  gboolean pointwise; /* every pixel then counts as a row */
  gboolean staged;
  QcMapKernel copy;
  gint64 cache_size;
  gint64 element_size, pixel_size, row_size; /* of what the kernel reads */
  gint64 band_rows, bands_per_image;
  gint32 *pixel_offsets, *lane_offsets;
  gint64 filter_lanes; /* of one term */
  guint8 *padding;     /* a staged row */
  Slice *slices;
  gint64 n_slices;
} Gemm;

static void
flatten(QcCpuImage *image)
{
  image->height *= image->batch * image->width;
  image->batch = image->width = 1;
}

static QcCpuConvImages
find_images(const Gemm *self, gpointer const *bases)
{
  QcCpuConvImages images = qc_cpu_conv_images(self->conv.step, bases);

  if (self->pointwise) {
    flatten(&images.input);
    flatten(&images.output);
  }
  return images;
}

/* Running */

static void
stage_pixels(const Gemm *self, const QcCpuImage *input, guint8 *source, gint64 count,
             guint8 *target)
{
  QcCpuMap map = {count, input->channels, .a = {source, input->pixel_size, input->element_size},
                  .y = {target, self->pixel_size, self->element_size}};

  if (input->pixel_size == input->channels * input->element_size) {
    map.columns *= map.rows;
    map.rows = 1;
  }
  map.b = map.a;
  if (self->conv.kernels->stage)
    self->conv.kernels->stage(&map);
  else
    self->copy.run(&map, &(gsize){input->element_size});
}

static void
stage_band(const Gemm *self, const QcCpuImage *input, gint64 n, gint64 first_row, gint64 rows,
           guint8 *band)
{
  const QcWindow *window = &self->conv.step->conv.window;

  if (self->pointwise) {
    stage_pixels(self, input, qc_cpu_pixel(input, n, first_row, 0), rows, band);
    return;
  }

  QcCpuExtent columns =
      qc_cpu_extent(-window->pad_begin[1], self->row_size / self->pixel_size, input->width);
  gint64 start = columns.before * self->pixel_size, end = start + columns.inside * self->pixel_size;
  gint64 row = qc_cpu_tap_position(window, 0, first_row, 0);
  for (gint64 left = qc_cpu_input_span(window, 0, rows); left > 0;
       left--, row++, band += self->row_size) {
    if (row < 0 || row >= input->height) {
      memcpy(band, self->padding, self->row_size);
      continue;
    }
    memcpy(band, self->padding, start);
    stage_pixels(self, input, qc_cpu_pixel(input, n, row, columns.first), columns.inside,
                 band + start);
    memcpy(band + end, self->padding, self->row_size - end);
  }
}

static void
run_item(const QcCpuTask *task, QcCpuWorker *worker, gint64 item)
{
  const Gemm *self = task->state;
  const QcCpuConvImages images = find_images(self, worker->bases);
  const Slice *slice = &self->slices[item % self->n_slices];
  gint64 band = item / self->n_slices, n = band / self->bands_per_image;
  gint64 row = band % self->bands_per_image * self->band_rows;
  gint64 rows = MIN(self->band_rows, images.output.height - row);
  const guint8 *input = worker->scratch;

  if (!self->staged)
    input = qc_cpu_pixel(&images.input, n, row * task->step->conv.window.stride[0], 0);
  else if (worker->scratch_holds != band)
    stage_band(self, &images.input, n, row, rows, worker->scratch);
  worker->scratch_holds = band;

  QcCpuBlock block = {
      .input = input + slice->input_offset,
      .pixel_offsets = self->pixel_offsets,
      .lane_offsets = self->lane_offsets,
      .n_pixels = rows * images.output.width,
      .filter_lanes = self->filter_lanes * self->conv.terms,
      .panels = slice->panels,
      .channels = slice->channels,
  };
  qc_cpu_conv_run(&self->conv, self->conv.kernels->gemm, &block, &images,
                  (n * images.output.height + row) * images.output.width, slice->first_channel);
}

/* Preparing */

static gint64
band_unit(const Gemm *self)
{
  return TILES_PER_UNIT * self->conv.kernels->tile_rows;
}

static gboolean
has_padding(const QcWindow *window, const QcCpuConvImages *images)
{
  return window->pad_begin[0] || window->pad_begin[1] ||
         qc_cpu_input_span(window, 0, images->output.height) > images->input.height ||
         qc_cpu_input_span(window, 1, images->output.width) > images->input.width;
}

/* FALSE when a band would be too large. */
static gboolean
describe_input(Gemm *self)
{
  const QcWindow *window = &self->conv.step->conv.window;
  QcCpuConvImages images = find_images(self, NULL);
  gboolean padded = has_padding(window, &images);

  self->pointwise = !padded && images.input.height == images.output.height &&
                    images.input.width == images.output.width && window->stride[0] == 1 &&
                    window->stride[1] == 1;
  self->staged = padded || self->conv.kernels->stage;
  images = find_images(self, NULL);

  gint64 width =
      self->staged ? qc_cpu_input_span(window, 1, images.output.width) : images.input.width;
  self->element_size = QC_LANE_SIZE / self->conv.kernels->depth;
  self->pixel_size =
      self->staged ? images.input.channels * self->element_size : images.input.pixel_size;
  /* A band has more rows than this only while it is small. */
  gint64 rows = MIN(images.output.height,
                    MIN_STAGED_ROWS + (MIN_BAND_PIXELS + band_unit(self)) / images.output.width);
  if ((double)width * (double)self->pixel_size * (double)qc_cpu_input_span(window, 0, rows) >
      QC_CPU_LARGEST_OFFSET)
    return FALSE;
  self->row_size = width * self->pixel_size;
  return TRUE;
}

/* How many taps are adjacent in memory, so that a lane may span them. */
static gint64
count_adjacent_taps(const Gemm *self)
{
  const QcConvStep *conv = &self->conv.step->conv;
  gint64 channels = qc_tensor_shape(conv->weights)->dims[1];

  return conv->window.dilation[1] == 1 && channels * self->element_size == self->pixel_size
             ? conv->window.kernel[1]
             : 1;
}

/* The elements of the adjacent taps, filled up to what whole instructions take. */
static gint64
count_run_elements(const Gemm *self)
{
  const QcConvKernels *kernels = self->conv.kernels;
  gint64 channels = qc_tensor_shape(self->conv.step->conv.weights)->dims[1];

  return qc_round_up(count_adjacent_taps(self) * channels, kernels->depth * kernels->joined_lanes);
}

static void
list_lane_offsets(Gemm *self)
{
  const QcWindow *window = &self->conv.step->conv.window;
  gint64 taps = (gint64)window->kernel[0] * window->kernel[1], adjacent = count_adjacent_taps(self);
  gint64 run_lanes = count_run_elements(self) / self->conv.kernels->depth;
  gint32 *offset = self->lane_offsets;

  for (gint64 tap = 0; tap < taps; tap += adjacent) {
    gint64 start = tap / window->kernel[1] * window->dilation[0] * self->row_size +
                   tap % window->kernel[1] * window->dilation[1] * self->pixel_size;
    for (gint64 i = 0; i < run_lanes; i++)
      *offset++ = start + i * QC_LANE_SIZE;
  }
  for (gint64 i = self->filter_lanes; i < self->filter_lanes * self->conv.terms; i++)
    self->lane_offsets[i] = self->lane_offsets[i - self->filter_lanes];
}

/* The index of each element's weight. */
static void
list_weights(const Gemm *self, gint32 *indices)
{
  const gint64 *dims = qc_tensor_shape(self->conv.step->conv.weights)->dims;
  gint64 channels = dims[1], taps = dims[2] * dims[3];
  gint64 adjacent = count_adjacent_taps(self), run_elements = count_run_elements(self);

  for (gint64 first = 0; first < taps; first += adjacent) {
    for (gint64 tap = first; tap < first + adjacent; tap++)
      for (gint64 channel = 0; channel < channels; channel++)
        *indices++ = channel * taps + tap;
    for (gint64 i = adjacent * channels; i < run_elements; i++)
      *indices++ = channels * taps;
  }
}

static gboolean
pack_groups(gconstpointer state, guint8 *panels)
{
  const Gemm *self = state;
  const QcConvStep *conv = &self->conv.step->conv;
  gint64 channels = qc_tensor_shape(conv->weights)->dims[0] / conv->groups;
  gint64 group_size = qc_cpu_conv_packed_size(&self->conv, channels, self->filter_lanes);
  g_autofree gint32 *indices = g_try_new(gint32, self->filter_lanes * self->conv.kernels->depth);
  const QcCpuWeightOrder order = {.indices = indices, .filter_lanes = self->filter_lanes};

  if (!indices)
    return FALSE;
  list_weights(self, indices);
  for (gint64 group = 0; group < conv->groups; group++)
    if (!qc_cpu_conv_pack(&self->conv, &order, group * channels, channels,
                          panels + group * group_size))
      return FALSE;
  return TRUE;
}

/* A slice is a group, or one panel of a group. */
static void
list_slices(Gemm *self, const guint8 *panels, gboolean by_panel)
{
  const QcConvStep *conv = &self->conv.step->conv;
  const gint64 *dims = qc_tensor_shape(conv->weights)->dims;
  gint64 channels = dims[0] / conv->groups;

  for (gint64 group = 0; group < conv->groups; group++)
    for (gint64 done = 0; done < channels;) {
      gint64 count = channels - done;
      if (by_panel)
        count = MIN(count, qc_cpu_conv_panel_width(&self->conv, count));
      self->slices[self->n_slices++] =
          (Slice){panels, group * channels + done, count, group * dims[1] * self->element_size};
      panels += qc_cpu_conv_packed_size(&self->conv, count, self->filter_lanes);
      done += count;
    }
}

static gboolean
prepare_weights(Gemm *self, gboolean by_panel, const QcCpuContext *context)
{
  const QcConvStep *conv = &self->conv.step->conv;
  gint64 channels = qc_tensor_shape(conv->weights)->dims[0] / conv->groups;
  gint64 most_slices = conv->groups * qc_divide_up(channels, self->conv.kernels->lanes);
  const QcCpuPacking packing = {
      .pack = pack_groups,
      .kernels = self->conv.kernels,
      .size = conv->groups * qc_cpu_conv_packed_size(&self->conv, channels, self->filter_lanes),
      .choices = {self->conv.panel_vectors, count_adjacent_taps(self)},
      .state = self,
  };
  const guint8 *panels =
      qc_cpu_weights_get(context->weights, self->conv.step, &packing, context->heap);

  self->lane_offsets =
      qc_cpu_heap_alloc(context->heap, self->filter_lanes * self->conv.terms, sizeof(gint32));
  self->slices = qc_cpu_heap_alloc(context->heap, most_slices, sizeof(Slice));
  if (!panels || !self->lane_offsets || !self->slices)
    return FALSE;
  list_lane_offsets(self);
  list_slices(self, panels, by_panel);
  return TRUE;
}

/* Whichever is larger is read once, while the other stays in the cache: weights go by panel over a
 * large band, or small bands each meet all of the weights. */
static gboolean
goes_by_panel(const Gemm *self, const QcCpuConvImages *images)
{
  const QcCpuImage *output = &images->output;
  gint64 weights = qc_cpu_conv_packed_size(&self->conv, output->channels, self->filter_lanes);
  gint64 pixels = output->batch * output->height * output->width;

  return weights > self->cache_size / 2 ||
         weights > pixels * (images->input.channels * self->element_size +
                             output->channels * output->element_size);
}

/* A multiple of the threads: as many as they want, while each is worth taking. */
static gint64
count_least_bands(const Gemm *self, const QcCpuContext *context)
{
  gint64 each = qc_step_count_macs(self->conv.step) / MIN_ITEM_MACS / context->threads;

  return MIN(MAX(each, 1) * context->threads, qc_cpu_items_wanted(context));
}

/* A transformer's norms go by rows. Where its products do too, each thread's tokens stay in its own
 * cache, which is worth reading all of the weights. */
static gboolean
shares_out_tokens(const Gemm *self, const QcCpuContext *context)
{
  const gint64 *dims = self->conv.step->outputs[0].shape.dims;

  return self->pointwise && context->threads > 1 && dims[1] == 1 &&
         dims[0] * dims[2] >= (gint64)MIN_BAND_PIXELS * context->threads;
}

static gint64
choose_band_rows(Gemm *self, const QcCpuConvImages *images, gboolean by_panel,
                 const QcCpuContext *context)
{
  const QcWindow *window = &self->conv.step->conv.window;
  const QcCpuImage *output = &images->output;
  gint64 input_size = self->row_size * window->stride[0];
  gint64 most =
      by_panel
          ? self->cache_size / 4 / input_size
          : SMALL_BAND / (input_size + output->width * output->channels * output->element_size);

  most = MAX(most, qc_divide_up(MIN_BAND_PIXELS, output->width));
  /* Neighbouring bands both stage the rows that they share. */
  if (self->staged && window->kernel[0] > 1)
    most = MAX(most, MIN_STAGED_ROWS);

  gint64 bands = qc_divide_up(output->height, most);
  if (by_panel && shares_out_tokens(self, context))
    return qc_round_up(qc_divide_up(output->height, qc_round_up(bands, context->threads)),
                       self->conv.kernels->tile_rows);
  if (by_panel)
    bands = qc_cpu_conv_share_out(&self->conv, bands, context->threads);
  else
    bands =
        qc_round_up(MAX(bands, count_least_bands(self, context) / output->batch), context->threads);

  gint64 rows = qc_divide_up(output->height, bands);
  return self->pointwise && rows > MIN_BAND_PIXELS / 2 ? qc_round_up(rows, band_unit(self)) : rows;
}

static gboolean
prepare_band(Gemm *self, const QcCpuImage *output, QcCpuHeap *heap)
{
  const QcWindow *window = &self->conv.step->conv.window;
  gint64 count = MIN(self->band_rows, output->height) * output->width;
  gint64 padding_lanes =
      self->staged && !self->pointwise ? qc_divide_up(self->row_size, QC_LANE_SIZE) : 0;

  self->pixel_offsets = qc_cpu_heap_alloc(heap, count, sizeof(gint32));
  self->padding = qc_cpu_heap_alloc(heap, padding_lanes, QC_LANE_SIZE);
  if (!self->pixel_offsets || !self->padding)
    return FALSE;
  for (gint64 i = 0; i < count; i++)
    self->pixel_offsets[i] = i / output->width * window->stride[0] * self->row_size +
                             i % output->width * window->stride[1] * self->pixel_size;
  for (gint64 i = 0; i < padding_lanes; i++)
    memcpy(self->padding + i * QC_LANE_SIZE, &self->conv.padding, QC_LANE_SIZE);
  return TRUE;
}

gboolean
qc_cpu_prepare_gemm(QcCpuTask *task, const QcCpuContext *context)
{
  const QcStep *step = task->step;
  Gemm gemm = {.copy = context->kernels->maps[QC_MAP_COPY],
               .cache_size = MIN(context->kernels->caches.second_level, MOST_CACHE)},
       *self;

  if (step->kind != QC_STEP_CONV ||
      !qc_cpu_conv_init_for(&gemm.conv, step, context->kernels,
                            qc_cpu_choose_gemm(step, context->kernels)) ||
      !describe_input(&gemm))
    return TRUE;
  self = qc_cpu_heap_alloc(context->heap, 1, sizeof *self);
  if (!self)
    return FALSE;
  *self = gemm;

  const QcCpuConvImages images = find_images(self, NULL);
  const gint64 *dims = qc_tensor_shape(step->conv.weights)->dims;
  gint64 adjacent = count_adjacent_taps(self), run_elements = count_run_elements(self);
  self->filter_lanes = dims[2] * dims[3] / adjacent * run_elements / self->conv.kernels->depth;
  /* A panel is read again for every tile, so it has to stay in the cache. */
  if (qc_cpu_conv_packed_size(&self->conv, self->conv.panel_vectors * self->conv.kernels->lanes,
                              self->filter_lanes) > self->cache_size / 2)
    self->conv.panel_vectors = QC_CPU_NARROW_PANEL;

  gboolean by_panel = goes_by_panel(self, &images);
  self->band_rows = choose_band_rows(self, &images, by_panel, context);
  self->bands_per_image = qc_divide_up(images.output.height, self->band_rows);
  if (!prepare_band(self, &images.output, context->heap) ||
      !prepare_weights(self, by_panel, context))
    return FALSE;

  task->name = self->conv.kernels->gemm_name;
  task->run = run_item;
  task->state = self;
  task->n_items = images.output.batch * self->bands_per_image * self->n_slices;
  task->reads_ahead = !self->staged && run_elements > adjacent * dims[1];
  if (self->staged)
    task->scratch_size = qc_cpu_input_span(&step->conv.window, 0, self->band_rows) * self->row_size;
  return TRUE;
}
