/* Blending whole lines vectorises perfectly, and blending neighbouring pixels does not. So the
 * horizontal pass transposes a band of rows, which turns every byte column into a line. Picking
 * channels from any pixel format is then only a matter of which lines are blended. */
#include "image/qc-resampler.h"

#include "base/qc-error.h"

#define BAND QC_LINE_BLOCK

/* Photos in one folder come in few sizes, and Lanczos weights cost as much as applying them. */
#define CACHED_SIZES 31

struct _QcResampler {
  const QcLineKernels *kernels;
  QcImageFilter filter;
  int channels;
  QcTaps *across[CACHED_SIZES], *down[CACHED_SIZES];
  guint8 *memory;
  gsize memory_size;
};

typedef struct {
  const QcLineKernels *kernels;
  const QcImage *image;
  const QcTaps *across, *down;
  int n_planes;                 /* one where the source or the result is grey */
  int width;                    /* of the planes, padded for the kernels */
  guint8 *band;                 /* the source's bytes, transposed */
  guint8 *scaled;               /* one channel of the band after scaling, still transposed */
  QcLines narrow[3], planes[3]; /* after the horizontal pass, and after both */
} Job;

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
  g_free(self->memory);
  g_free(self);
}

static const QcTaps *
find_taps(QcTaps **cache, const QcSpan *span, QcImageFilter filter)
{
  QcTaps **slot = &cache[(span->source + 7 * span->scaled) % CACHED_SIZES];
  const QcSpan *cached = *slot ? &(*slot)->span : NULL;

  if (!cached || cached->source != span->source || cached->scaled != span->scaled ||
      cached->first != span->first || cached->count != span->count) {
    g_clear_pointer(slot, qc_taps_free);
    *slot = qc_taps_new(span, filter);
  }
  return *slot;
}

/* Whatever is blended has a spare line at its end, for the zero weight that completes a pair. */
static gboolean
lay_out_memory(QcResampler *self, Job *job)
{
  gsize band = (gsize)(job->across->n_lines + 1) * job->image->format->size * BAND;
  gsize scaled = (gsize)job->width * BAND;
  gsize narrow = (gsize)job->width * (job->down->n_lines + 1);
  gsize plane = (gsize)job->width * job->down->span.count;
  gsize size = QC_LINE_BLOCK + band + scaled + job->n_planes * (narrow + plane);

  if (size > self->memory_size) {
    g_free(self->memory);
    self->memory = g_try_malloc0(size);
    self->memory_size = self->memory ? size : 0;
  }
  if (!self->memory)
    return FALSE;

  job->band = self->memory + -(guintptr)self->memory % QC_LINE_BLOCK;
  job->scaled = job->band + band;
  for (int i = 0; i < job->n_planes; i++) {
    job->narrow[i] = (QcLines){job->scaled + scaled + i * (narrow + plane), job->width};
    job->planes[i] = (QcLines){job->narrow[i].data + narrow, job->width};
  }
  return TRUE;
}

/* Replaces the first byte of each pixel with its ITU-R 601 luma, in Pillow's 16-bit weights. */
static void
make_band_grey(const Job *job)
{
  static const gint32 luma[3] = {19595, 38470, 7471};
  const QcPixelFormat *format = job->image->format;
  QcWeightPair pairs[2] = {0};
  const QcWindow window = {0, G_N_ELEMENTS(pairs), pairs};

  for (int channel = 0; channel < 3; channel++)
    qc_weight_pairs_set(pairs, format->offsets[channel], luma[channel] << (QC_WEIGHT_BITS - 16));
  for (int x = 0; x < job->across->n_lines; x++) {
    QcLines pixel = {job->band + x * format->size * BAND, BAND};
    job->kernels->blend(pixel, &window, 1, BAND, pixel);
  }
}

/* `top` counts from the first row that the vertical pass needs. */
static void
scale_band(const Job *job, int top, int rows)
{
  const QcPixelFormat *format = job->image->format;
  const QcTaps *across = job->across;
  guint8 *corner =
      qc_image_row(job->image, job->down->first_line + top) + across->first_line * format->size;
  QcLines scaled = {job->scaled, BAND};

  job->kernels->transpose((QcLines){corner, job->image->stride}, rows,
                          across->n_lines * format->size, (QcLines){job->band, BAND});
  if (job->n_planes == 1 && format->size > 1)
    make_band_grey(job);
  for (int i = 0; i < job->n_planes; i++) {
    int offset = job->n_planes == 1 ? 0 : format->offsets[i];
    QcLines channel = {job->band + offset * BAND, format->size * BAND};
    QcLines narrow = {job->narrow[i].data + (gsize)top * job->width, job->width};

    job->kernels->blend(channel, across->windows, across->span.count, BAND, scaled);
    job->kernels->transpose(scaled, job->width, rows, narrow);
  }
}

gboolean
qc_resampler_run(QcResampler *self, const QcImage *image, const QcSpan *across, const QcSpan *down,
                 QcLines planes[3], GError **error)
{
  Job job = {
      .kernels = self->kernels,
      .image = image,
      .across = find_taps(self->across, across, self->filter),
      .down = find_taps(self->down, down, self->filter),
      .n_planes = MIN(self->channels, image->format->size),
      .width = (across->count + QC_LINE_BLOCK - 1) / QC_LINE_BLOCK * QC_LINE_BLOCK,
  };

  if (!job.across || !job.down || !lay_out_memory(self, &job))
    return qc_fail(error, QC_ERROR_LIMIT, "no memory to scale %d by %d pixels to %d by %d",
                   image->width, image->height, across->count, down->count);

  /* The last band overlaps its neighbour: the kernels are fastest on full ones. */
  int rows = MIN(BAND, job.down->n_lines);
  for (int top = 0; top < job.down->n_lines; top += BAND)
    scale_band(&job, MIN(top, job.down->n_lines - rows), rows);
  for (int i = 0; i < job.n_planes; i++)
    job.kernels->blend(job.narrow[i], job.down->windows, down->count, job.width, job.planes[i]);
  for (int i = 0; i < self->channels; i++)
    planes[i] = job.planes[i < job.n_planes ? i : 0];
  return TRUE;
}
