/* 3x3 convolutions by Winograd's method. An item is a band of whole rows of tiles, and a slice of
 * the channels. Within it, a *batch* of tiles is transformed at a time, and meets one panel after
 * another while it is in the cache. */
#include "cpu/drivers/qc-winograd.h"

#include <string.h>

#define CACHE_LINE 64
/* In groups of tiles whose sums fill the registers. */
#define SMALLEST_BATCH 2

typedef struct {
  QcWinogradLayer layer;
  const QcWinogradKernels *kernels;
  const guint8 *panels;
  guint8 *padding; /* a row of input, as wide as a strip */
  gint64 tiles_per_row, band_rows, bands_per_image;
  gint64 batch_tiles, strip_tiles; /* the most that are multiplied, and transformed, at once */
  gint64 *slice_starts;            /* the first channel of each, and then the end */
  gint64 n_slices;
  /* Scratch memory has the transformed inputs, the products, and a half-transformed strip. */
  QcWinogradInputs inputs;
  gint64 products_offset, products_stride, strip_offset, strip_row_stride;
} Winograd;

/* Running */

typedef struct {
  QcCpuBlock block; /* first, since qc_cpu_conv_run() passes only this on */
  const Winograd *self;
  const QcCpuConvImages *images;
  QcCpuWorker *worker;
  gint64 index, n, first_row, rows;
} Band;

/* Transforms down the input columns under some output columns. */
static void
transform_columns(const Band *band, gint64 row, gint64 column, gint64 n_columns, guint8 *strip)
{
  const Winograd *self = band->self;
  const QcWindow *window = &self->layer.conv.step->conv.window;
  const QcCpuImage *input = &band->images->input;
  QcCpuExtent extent = qc_cpu_extent(column - window->pad_begin[1], n_columns + 2, input->width);
  const gint64 parts[] = {extent.before, extent.inside, extent.after};
  QcWinogradColumns job = {.channels = input->channels,
                           .pixel_size = input->pixel_size,
                           .output = strip,
                           .output_row_stride = self->strip_row_stride};

  for (guint part = 0; part < G_N_ELEMENTS(parts); part++) {
    if (parts[part] == 0)
      continue;
    for (int i = 0; i < self->layer.tile + 2; i++) {
      gint64 input_row = row - window->pad_begin[0] + i;
      job.rows[i] = part == 1 && qc_cpu_is_inside(input, input_row, 0)
                        ? qc_cpu_pixel(input, band->n, input_row, extent.first)
                        : self->padding;
    }
    job.n_columns = parts[part];
    self->layer.transforms->transform_columns(&job);
    job.output += job.n_columns * self->inputs.position_size;
  }
}

/* A strip is adjacent tiles, which share the first half of the transform. */
static void
transform_batch(const Band *band, const QcWinogradPanel *batch)
{
  const Winograd *self = band->self;
  const int tile = self->layer.tile;
  guint8 *strip = band->worker->scratch + self->strip_offset;
  QcWinogradRows job = {strip, self->strip_row_stride, .output = batch->inputs};

  for (gint64 done = 0; done < batch->n_tiles; done += job.n_tiles) {
    gint64 tile_row = (batch->first_tile + done) / self->tiles_per_row;
    gint64 first = (batch->first_tile + done) % self->tiles_per_row;
    job.n_tiles = MIN(MIN(self->strip_tiles, batch->n_tiles - done), self->tiles_per_row - first);

    gint64 column = MIN(first * tile, batch->width - tile);
    job.last_start = MIN((first + job.n_tiles - 1) * tile, batch->width - tile) - column;
    transform_columns(band, band->first_row + tile_row * tile, column, job.last_start + tile,
                      strip);
    self->layer.transforms->transform_rows(&job);
    job.output.data += job.n_tiles * job.output.tile_stride;
  }
}

static void
run_panels(const Band *band, QcWinogradPanel *job)
{
  const Winograd *self = band->self;
  const QcCpuConv *conv = &self->layer.conv;
  const QcCpuBlock *block = &band->block;

  for (gint64 channel = 0, width; channel < block->channels; channel += width) {
    gint64 offset = channel * band->images->output.element_size;
    width = qc_cpu_conv_panel_width(conv, block->channels - channel);
    job->vectors = width / conv->kernels->lanes;
    job->channels = MIN(width, block->channels - channel);
    job->header = block->panels + qc_winograd_packed_size(&self->layer, channel);
    job->weights = job->header + qc_cpu_conv_packed_size(conv, width, 0);
    job->output = block->output + offset;
    job->residual = block->residual ? block->residual + offset : NULL;
    self->kernels->multiply(job, self->layer.tile + 2);
    self->layer.transforms->finish(job);
  }
}

static void
run_band(const QcCpuBlock *block)
{
  const Band *band = (const Band *)block;
  const Winograd *self = band->self;
  gint64 n_tiles = qc_divide_up(band->rows, self->layer.tile) * self->tiles_per_row;
  gint64 batch_tiles = qc_cpu_part_size(n_tiles, self->batch_tiles, 1);
  QcWinogradPanel job = {
      .inputs = self->inputs,
      .n_lanes = self->layer.n_lanes,
      .products = band->worker->scratch + self->products_offset,
      .products_stride = self->products_stride,
      .tiles_per_row = self->tiles_per_row,
      .band_rows = band->rows,
      .width = band->images->output.width,
      .output_stride = block->output_stride,
      .residual_stride = block->residual_stride,
      .epilogue = block->epilogue,
  };

  job.inputs.data = band->worker->scratch;
  for (; job.first_tile < n_tiles; job.first_tile += batch_tiles) {
    job.n_tiles = MIN(batch_tiles, n_tiles - job.first_tile);
    if (band->worker->scratch_holds != band->index)
      transform_batch(band, &job);
    run_panels(band, &job);
  }
  band->worker->scratch_holds = batch_tiles == n_tiles ? band->index : -1;
}

static void
run_item(const QcCpuTask *task, QcCpuWorker *worker, gint64 item)
{
  const Winograd *self = task->state;
  const QcCpuConvImages images = qc_cpu_conv_images(task->step, worker->bases);
  const QcCpuImage *output = &images.output;
  const gint64 *slice = &self->slice_starts[item % self->n_slices];
  Band band = {.self = self, .images = &images, .worker = worker, .index = item / self->n_slices};

  band.n = band.index / self->bands_per_image;
  band.first_row = band.index % self->bands_per_image * self->band_rows;
  band.rows = MIN(self->band_rows, output->height - band.first_row);
  band.block = (QcCpuBlock){
      .n_pixels = band.rows * output->width,
      .panels = self->panels + qc_winograd_packed_size(&self->layer, slice[0]),
      .channels = slice[1] - slice[0],
  };
  qc_cpu_conv_run(&self->layer.conv, run_band, &band.block, &images,
                  (band.n * output->height + band.first_row) * output->width, slice[0]);
}

/* Preparing */

/* Rows that lie an odd number of cache lines apart spread over all of the cache's sets. */
static gint64
spread(gint64 size)
{
  return (qc_divide_up(size, CACHE_LINE) | 1) * CACHE_LINE;
}

static void
choose_strides(Winograd *self, gint64 channels, const QcCacheSizes *caches)
{
  const QcConvKernels *format = self->layer.conv.kernels;
  const int tile = self->layer.tile, side = tile + 2, vector_size = format->lanes * QC_LANE_SIZE;
  gint64 size = channels * QC_LANE_SIZE / format->depth;

  self->inputs.position_size = size;
  /* The last vector of a position may reach beyond it. */
  self->inputs.column_stride =
      qc_round_up((side - 1) * size, vector_size) + qc_round_up(size, vector_size);
  self->inputs.tile_stride = spread(side * self->inputs.column_stride);
  self->products_stride =
      spread(self->layer.n_positions * self->layer.conv.panel_vectors * vector_size);
  self->strip_tiles =
      CLAMP((caches->first_level / 2 / side / size - 2) / tile, 1, self->tiles_per_row);
  self->strip_row_stride = spread((self->strip_tiles * tile + 2) * size + vector_size);
}

/* Every batch reads all of the weights. While those stay in the cache, a small batch is best. */
static gint64
choose_batch_tiles(const Winograd *self, gint64 channels, const QcCacheSizes *caches)
{
  gint64 least = SMALLEST_BATCH * self->layer.conv.kernels->tile_rows;

  if (qc_winograd_packed_size(&self->layer, channels) <= caches->second_level / 2)
    return least;
  return MAX(caches->second_level / 2 / (self->inputs.tile_stride + self->products_stride), least);
}

static void
choose_bands(Winograd *self, const QcCpuImage *output, const QcCpuContext *context)
{
  gint64 most = choose_batch_tiles(self, output->channels, &context->kernels->caches) * 3 / 2;
  gint64 all_rows = qc_divide_up(output->height, self->layer.tile);
  gint64 bands = qc_divide_up(all_rows, MAX(most / self->tiles_per_row, 1));
  gint64 tile_rows =
      qc_divide_up(all_rows, qc_cpu_conv_share_out(&self->layer.conv, bands, context->threads));

  self->batch_tiles = MIN(most, tile_rows * self->tiles_per_row);
  self->band_rows = tile_rows * self->layer.tile;
  self->bands_per_image = qc_divide_up(output->height, self->band_rows);
  self->products_offset = self->batch_tiles * self->inputs.tile_stride;
  self->strip_offset = self->products_offset + self->batch_tiles * self->products_stride;
}

/* Slices repeat the input's transform, so there are only as many as the threads need. */
static gboolean
list_slices(Winograd *self, const QcCpuImage *output, const QcCpuContext *context)
{
  const QcCpuConv *conv = &self->layer.conv;
  gint64 wanted = qc_divide_up(qc_cpu_items_wanted(context), output->batch * self->bands_per_image);
  gint64 least = output->channels / wanted;

  self->slice_starts = qc_cpu_heap_alloc(
      context->heap, qc_divide_up(output->channels, conv->kernels->lanes) + 1, sizeof(gint64));
  if (!self->slice_starts)
    return FALSE;
  for (gint64 end = 0; end < output->channels;) {
    end = MIN(end + qc_cpu_conv_panel_width(conv, output->channels - end), output->channels);
    if (end == output->channels || end - self->slice_starts[self->n_slices] >= least)
      self->slice_starts[++self->n_slices] = end;
  }
  return TRUE;
}

static gboolean
prepare_padding(Winograd *self, const QcCpuImage *input, QcCpuHeap *heap)
{
  gint64 columns = self->strip_tiles * self->layer.tile + 2;

  self->padding = qc_cpu_heap_alloc(heap, columns, input->pixel_size);
  if (self->padding && input->element_size == 1)
    memset(self->padding, self->layer.conv.step->conv.input_zero_point,
           columns * input->pixel_size);
  return self->padding != NULL;
}

gboolean
qc_cpu_prepare_winograd(QcCpuTask *task, const QcCpuContext *context)
{
  const QcStep *step = task->step;
  const int tile = qc_winograd_choose_tile(step, context->kernels);

  if (!tile)
    return TRUE;

  const QcWinogradKernels *kernels = context->kernels->winograd[qc_cpu_input_type(step)];
  const QcCpuConvImages images = qc_cpu_conv_images(step, NULL);
  QcWinogradLayer layer = {
      .transforms = qc_winograd_transforms(kernels, tile),
      .tile = tile,
      .n_positions = (tile + 2) * (tile + 2),
      .n_lanes = qc_divide_up(images.input.channels, kernels->format.depth),
  };
  if (!qc_cpu_conv_init_for(&layer.conv, step, context->kernels, &kernels->format))
    return TRUE;

  Winograd *self = qc_cpu_heap_alloc(context->heap, 1, sizeof *self);
  if (!self)
    return FALSE;
  *self = (Winograd){layer, kernels, .tiles_per_row = qc_divide_up(images.output.width, tile)};
  choose_strides(self, images.input.channels, &context->kernels->caches);
  choose_bands(self, &images.output, context);
  self->panels = qc_winograd_get_weights(&self->layer, context);
  if (!self->panels || !list_slices(self, &images.output, context) ||
      !prepare_padding(self, &images.input, context->heap))
    return FALSE;

  task->name = layer.transforms->name;
  task->run = run_item;
  task->state = self;
  task->n_items = images.output.batch * self->bands_per_image * self->n_slices;
  task->reads_ahead = TRUE;
  task->scratch_size = self->strip_offset + (tile + 2) * self->strip_row_stride;
  return TRUE;
}
