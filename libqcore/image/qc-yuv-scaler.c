/* The frame is read once, a band of the result's rows at a time, and colour is computed only for
 * the pixels that remain. A band is scaled down first, which blends whole rows of a plane however
 * its components are interleaved. It is then transposed, so that scaling across blends lines too,
 * and each component takes the lines that are its own. */
#include "image/qc-yuv-scaler.h"

#include "image/qc-line-kernels.h"
#include "image/qc-yuv-kernels.h"

#define BAND QC_LINE_BLOCK
#define COLUMN_BYTES (BAND * (int)sizeof(gint16))

enum {
  BUFFER_ROWS,    /* one plane of the band, scaled down */
  BUFFER_COLUMNS, /* that, transposed */
  BUFFER_SCALED,  /* Y, U and V of the band, scaled across too */
  BUFFER_LEVELS,  /* one channel of the band, still transposed */
  BUFFER_RESULT,
  N_BUFFERS,
};

struct _QcYuvScaler {
  const QcYuvKernels *kernels;
  QcImageFilter filter;
  int channels;
  QcYuvPlan plan;
  QcLineBuffer buffers[N_BUFFERS];
};

/* The part of a plane that the filters reach. */
typedef struct {
  QcSampleLines samples; /* with a width of 0 if no component is in the plane */
  int left;              /* the first of them, in the plane's rows */
  const QcYuvTaps *down;
} Source;

QcYuvScaler *
qc_yuv_scaler_new(QcImageFilter filter, int channels)
{
  QcYuvScaler *self = g_new0(QcYuvScaler, 1);

  self->kernels = qc_yuv_kernels_best();
  self->filter = filter;
  self->channels = channels;
  return self;
}

void
qc_yuv_scaler_free(QcYuvScaler *self)
{
  qc_yuv_plan_clear(&self->plan);
  for (int buffer = 0; buffer < N_BUFFERS; buffer++)
    g_free(self->buffers[buffer].data);
  g_free(self);
}

static const QcYuvTaps *
get_taps(const QcYuvTaps taps[2], int component)
{
  return &taps[component > 0];
}

static Source
find_source(const QcYuvPlan *plan, const QcYuvFrame *frame, int plane)
{
  Source source = {.left = G_MAXINT};
  int right = 0, sample_size = frame->depth > 8 ? 2 : 1;

  for (int i = 0; i < 3; i++) {
    const QcYuvComponent *component = &frame->components[i];
    const QcYuvTaps *across = get_taps(plan->across, i);
    int first = component->offset + across->first * component->step;

    if (component->plane != plane)
      continue;
    source.left = MIN(source.left, first);
    right = MAX(right, first + (across->count - 1) * component->step + 1);
    source.down = get_taps(plan->down, i);
  }
  if (source.down) {
    const QcYuvPlane *memory = &frame->planes[plane];
    const guint8 *top = memory->data + source.down->first * memory->stride;

    source.samples = (QcSampleLines){
        .lines = {(guint8 *)top + source.left * sample_size, memory->stride},
        .width = right - source.left,
        .kind = sample_size == 2 ? QC_SAMPLES_WORDS : QC_SAMPLES_BYTES,
        .unused_high_bits = frame->unused_high_bits,
    };
  }
  return source;
}

/* Fills the lines of `scaled` that belong to the plane's components. */
static gboolean
scale_plane(QcYuvScaler *self, const QcYuvFrame *frame, int plane, int top, int n_rows,
            const QcLines scaled[3])
{
  Source source = find_source(&self->plan, frame, plane);
  if (!source.down)
    return TRUE;

  int width = qc_round_to_block(source.samples.width);
  /* With an odd number of cache lines in a row, a column's samples do not compete for one set. */
  int row_bytes = (width | QC_LINE_BLOCK) * (int)sizeof(gint16);
  QcLines rows = qc_line_buffer_reserve(&self->buffers[BUFFER_ROWS], BAND, row_bytes);
  QcLines columns = qc_line_buffer_reserve(&self->buffers[BUFFER_COLUMNS], width, COLUMN_BYTES);
  if (!rows.data || !columns.data)
    return FALSE;

  self->kernels->blend(&source.samples, source.down->windows + top, n_rows, rows);
  self->kernels->transpose(rows, width, (gpointer)columns.data);
  for (int i = 0; i < 3; i++) {
    const QcYuvComponent *component = &frame->components[i];
    const QcYuvTaps *across = get_taps(self->plan.across, i);

    if (component->plane != plane)
      continue;

    int first = component->offset + across->first * component->step - source.left;
    QcSampleLines own = {
        .lines = {qc_lines_skip(columns, first).data, component->step * columns.stride},
        .width = BAND,
        .kind = QC_SAMPLES_SCALED,
    };
    self->kernels->blend(&own, across->windows, self->plan.axes[0].resize.count, scaled[i]);
  }
  return TRUE;
}

const QcYuvPlan *
qc_yuv_scaler_plan(QcYuvScaler *self, const QcImage *image, const QcResizeAxis *across,
                   const QcResizeAxis *down)
{
  if (!qc_yuv_plan_update(&self->plan, image, across, down, self->filter, self->channels))
    return NULL;
  return &self->plan;
}

gboolean
qc_yuv_scaler_run(QcYuvScaler *self, const QcImage *image, const QcResizeAxis *across,
                  const QcResizeAxis *down, QcLines planes[3])
{
  int width = qc_round_to_block(across->count), height = qc_round_to_block(down->count);
  QcLines scaled = qc_line_buffer_reserve(&self->buffers[BUFFER_SCALED], 3 * width, COLUMN_BYTES);
  QcLines levels = qc_line_buffer_reserve(&self->buffers[BUFFER_LEVELS], width, BAND);
  QcLines result =
      qc_line_buffer_reserve(&self->buffers[BUFFER_RESULT], self->channels * height, width);

  if (!scaled.data || !levels.data || !result.data ||
      !qc_yuv_scaler_plan(self, image, across, down))
    return FALSE;

  QcLines components[3];
  const gint16 *yuv[3];
  for (int i = 0; i < 3; i++) {
    components[i] = qc_lines_skip(scaled, i * width);
    yuv[i] = (gpointer)components[i].data;
    planes[i] = qc_lines_skip(result, i % self->channels * height);
  }
  for (int top = 0; top < down->count; top += BAND) {
    for (int plane = 0; plane < 3; plane++)
      if (!scale_plane(self, &image->yuv, plane, top, MIN(BAND, down->count - top), components))
        return FALSE;
    for (int i = 0; i < self->channels; i++) {
      self->kernels->convert(&self->plan.channels[i], yuv, (gsize)width * BAND, levels.data);
      qc_line_kernels_best()->transpose(levels, width, BAND, qc_lines_skip(planes[i], top));
    }
  }
  return TRUE;
}
