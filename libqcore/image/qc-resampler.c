/* Blending whole lines vectorises perfectly, and blending neighbouring pixels does not. So the
 * horizontal pass transposes a band of rows, which turns every byte column into a line. Picking
 * channels from any pixel format is then only a matter of which lines are blended. */
#include "image/qc-resampler.h"

#define BAND QC_LINE_BLOCK

/* Photos in one folder come in few sizes, and Lanczos weights cost as much as applying them. */
#define CACHED_SIZES 31

enum {
  BUFFER_GREY,
  BUFFER_BAND,   /* rows of the source, transposed */
  BUFFER_SCALED, /* one channel of the band after scaling, still transposed */
  BUFFER_ACROSS, /* the result of the horizontal pass */
  BUFFER_DOWN,   /* the result of the vertical pass */
  N_BUFFERS,
};

struct _QcResampler {
  const QcLineKernels *kernels;
  QcImageFilter filter;
  int channels;
  QcTaps *across[CACHED_SIZES], *down[CACHED_SIZES];
  QcLineBuffer buffers[N_BUFFERS];
};

/* The part of an image that the filters reach, as it goes through the passes. */
typedef struct {
  QcLines rows;
  int width, height;
  const QcPixelFormat *format;
} Region;

QcResampler *
qc_resampler_new(QcImageFilter filter, int channels)
{
  QcResampler *self = g_new0(QcResampler, 1);

  self->kernels = qc_line_kernels_best();
  self->filter = filter;
  self->channels = channels;
  return self;
}

void
qc_resampler_free(QcResampler *self)
{
  for (int slot = 0; slot < CACHED_SIZES; slot++) {
    g_clear_pointer(&self->across[slot], qc_taps_free);
    g_clear_pointer(&self->down[slot], qc_taps_free);
  }
  for (int buffer = 0; buffer < N_BUFFERS; buffer++)
    g_free(self->buffers[buffer].data);
  g_free(self);
}

static const QcTaps *
find_taps(QcTaps **cache, const QcResizeAxis *axis, QcImageFilter filter)
{
  QcTaps **slot = &cache[(axis->source + 7 * axis->scaled) % CACHED_SIZES];

  if (!*slot || !qc_resize_axis_equal(&(*slot)->axis, axis)) {
    g_clear_pointer(slot, qc_taps_free);
    *slot = qc_taps_new(axis, filter);
  }
  return *slot;
}

/* ITU-R 601 luma, in Pillow's 16-bit weights. */
static gboolean
make_grey(QcResampler *self, Region *region)
{
  static const QcPixelFormat grey_format = {.size = 1};
  const QcPixelFormat format = *region->format;
  QcLines grey = qc_line_buffer_reserve(&self->buffers[BUFFER_GREY], region->height, region->width);

  for (int y = 0; grey.data && y < region->height; y++) {
    const guint8 *pixel = qc_lines_skip(region->rows, y).data;
    guint8 *restrict row = qc_lines_skip(grey, y).data;

    for (int x = 0; x < region->width; x++, pixel += format.size)
      row[x] = (19595 * pixel[format.offsets[0]] + 38470 * pixel[format.offsets[1]] +
                7471 * pixel[format.offsets[2]] + 32768) >>
               16;
  }
  region->rows = grey;
  region->format = &grey_format;
  return grey.data != NULL;
}

/* Gives one plane from grey pixels and three from others. */
static gboolean
scale_across(QcResampler *self, const Region *region, const QcTaps *taps, QcLines planes[3])
{
  int size = region->format->size, n_planes = MIN(size, 3), rows = MIN(BAND, region->height);
  int width = qc_round_to_block(taps->axis.count);
  QcLines band = qc_line_buffer_reserve(&self->buffers[BUFFER_BAND], region->width * size, BAND);
  QcLines scaled = qc_line_buffer_reserve(&self->buffers[BUFFER_SCALED], width, BAND);
  QcLines result =
      qc_line_buffer_reserve(&self->buffers[BUFFER_ACROSS], n_planes * region->height, width);

  if (!band.data || !scaled.data || !result.data)
    return FALSE;
  for (int i = 0; i < n_planes; i++)
    planes[i] = qc_lines_skip(result, i * region->height);
  for (int next = 0; next < region->height; next += BAND) {
    int top = MIN(next, region->height - rows); /* the kernels are fastest on a full band */

    self->kernels->transpose(qc_lines_skip(region->rows, top), rows, region->width * size, band);
    for (int i = 0; i < n_planes; i++) {
      QcLines channel = {qc_lines_skip(band, region->format->offsets[i]).data, size * band.stride};

      self->kernels->blend(channel, taps->windows, taps->axis.count, BAND, scaled);
      self->kernels->transpose(scaled, width, rows, qc_lines_skip(planes[i], top));
    }
  }
  return TRUE;
}

/* Replaces each of `count` sets of lines with its scaled version. */
static gboolean
scale_down(QcResampler *self, QcLines *sets, int count, int width, const QcTaps *taps)
{
  if (taps->axis.scaled == taps->axis.source)
    return TRUE;

  QcLines result =
      qc_line_buffer_reserve(&self->buffers[BUFFER_DOWN], count * taps->axis.count, width);
  for (int i = 0; result.data && i < count; i++) {
    QcLines target = qc_lines_skip(result, i * taps->axis.count);

    self->kernels->blend(sets[i], taps->windows, taps->axis.count, width, target);
    sets[i] = target;
  }
  return result.data != NULL;
}

/* Pixels are rounded and clipped between the passes, so the order shows. This is Pillow 13's. */
static gboolean
vertical_goes_first(const QcResizeAxis *across, const QcResizeAxis *down)
{
  return down->source - down->scaled > 2 * MAX(across->source - across->scaled, 0);
}

static gboolean
resample(QcResampler *self, const QcImage *image, const QcTaps *across, const QcTaps *down,
         QcLines planes[3])
{
  guint8 *corner = qc_image_row(image, down->first_line) + across->first_line * image->format->size;
  Region region = {{corner, image->stride}, across->n_lines, down->n_lines, image->format};

  if (self->channels == 1 && region.format->size > 1 && !make_grey(self, &region))
    return FALSE;
  if (!vertical_goes_first(&across->axis, &down->axis))
    return scale_across(self, &region, across, planes) &&
           scale_down(self, planes, MIN(region.format->size, 3),
                      qc_round_to_block(across->axis.count), down);
  region.height = down->axis.count;
  return scale_down(self, &region.rows, 1, region.width * region.format->size, down) &&
         scale_across(self, &region, across, planes);
}

gboolean
qc_resampler_run(QcResampler *self, const QcImage *image, const QcResizeAxis *across,
                 const QcResizeAxis *down, QcLines planes[3])
{
  const QcTaps *across_taps = find_taps(self->across, across, self->filter);
  const QcTaps *down_taps = find_taps(self->down, down, self->filter);

  if (!across_taps || !down_taps || !resample(self, image, across_taps, down_taps, planes))
    return FALSE;
  if (image->format->size == 1)
    planes[1] = planes[2] = planes[0];
  return TRUE;
}
