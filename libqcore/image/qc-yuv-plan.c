#include "image/qc-yuv-plan.h"

#include <math.h>

/* Rounding the running total makes the weights add up exactly, so that flat areas stay flat. */
static void
store_weights(const QcFootprint *footprint, gint16 *weights)
{
  double total = 0, running = 0;
  int stored = 0;

  for (int i = 0; i < footprint->count; i++)
    total += footprint->weights[i];

  double unit = (1 << QC_YUV_WEIGHT_BITS) / total;
  for (int i = 0; i < footprint->count; i++) {
    running += footprint->weights[i] * unit;
    weights[i] = (gint16)((int)(running + copysign(0.5, running)) - stored);
    stored += weights[i];
  }
}

static void
clear_taps(QcYuvTaps *taps)
{
  g_clear_pointer(&taps->windows, g_free);
  g_clear_pointer(&taps->weights, g_free);
}

/* Only the samples under the image count, so a region gives what it would give if cut out first. */
static gboolean
make_taps(QcYuvTaps *taps, const QcYuvAxis *axis, QcSubsampling subsampling, QcImageFilter filter)
{
  const QcResizeAxis *resize = &axis->resize;
  int factor = subsampling.factor, first_sample = axis->start / factor;
  int n_samples = (axis->start + resize->source - 1) / factor + 1 - first_sample;
  double ratio = resize->source / (double)resize->scaled;
  /* From the first sample's near edge to the image's, in pixels. */
  double shift = axis->start % factor + (subsampling.cosited ? (factor - 1) / 2.0 : 0);

  if (resize->scaled == resize->source)
    filter = factor == 1 ? QC_FILTER_NEAREST : QC_FILTER_BILINEAR;

  gsize room = 2 * qc_filter_count_pairs(filter, ratio / factor);
  g_autofree double *exact = g_try_new(double, room);
  clear_taps(taps);
  taps->windows = g_try_new(QcYuvWindow, resize->count);
  taps->weights = g_try_new0(gint16, resize->count * room);
  if (!exact || !taps->windows || !taps->weights)
    return FALSE;

  for (int i = 0; i < resize->count; i++) {
    double centre = (((double)(resize->first + i) + 0.5) * ratio + shift) / factor;
    QcFootprint footprint = {.weights = exact};
    gint16 *weights = taps->weights + i * room;

    /* Pixels at the edge lie beyond the last chroma sample, and take its colour. */
    if (factor > 1)
      centre = CLAMP(centre, 0.5, n_samples - 0.5);
    qc_filter_find_footprint(filter, centre, ratio / factor, n_samples, &footprint);
    store_weights(&footprint, weights);
    if (i == 0)
      taps->first = first_sample + footprint.first;
    taps->windows[i] =
        (QcYuvWindow){first_sample + footprint.first - taps->first, footprint.count, weights};
    taps->count = taps->windows[i].first + footprint.count;
  }
  return TRUE;
}

static gboolean
update_axis(QcYuvAxis *current, const QcYuvAxis *wanted, QcImageFilter filter, QcYuvTaps taps[2])
{
  if (qc_resize_axis_equal(&current->resize, &wanted->resize) && current->start == wanted->start &&
      current->subsampling.factor == wanted->subsampling.factor &&
      current->subsampling.cosited == wanted->subsampling.cosited)
    return TRUE;

  gboolean made = make_taps(&taps[0], wanted, (QcSubsampling){.factor = 1}, filter) &&
                  make_taps(&taps[1], wanted, wanted->subsampling, filter);
  *current = made ? *wanted : (QcYuvAxis){0};
  return made;
}

/* `shares` say how much of red, green and blue the channel is. */
static QcYuvChannel
find_channel(const QcYuvFrame *frame, const double shares[3])
{
  const QcYuvCoding *coding = &frame->coding;
  const int step = 1 << (QC_YUV_SAMPLE_BITS - 8); /* one level of 8-bit video */
  double red = coding->red_weight, blue = coding->blue_weight, green = 1 - red - blue;
  double full_span = ldexp(1 - ldexp(1, -frame->depth), QC_YUV_SAMPLE_BITS);
  double white = ldexp(255, QC_YUV_LEVEL_SHIFT);
  double luma_gain = white / (coding->full_range ? full_span : 219 * step);
  double chroma_gain = white / (coding->full_range ? full_span : 224 * step);
  int black = coding->full_range ? 0 : 16 * step, neutral = 128 * step;
  QcYuvChannel channel = {
      .gains = {lrint(luma_gain),
                lrint(chroma_gain * (2 - 2 * blue) * (shares[2] - shares[1] * blue / green)),
                lrint(chroma_gain * (2 - 2 * red) * (shares[0] - shares[1] * red / green))},
  };

  channel.bias = (1 << (QC_YUV_LEVEL_SHIFT - 1)) - black * channel.gains[0] -
                 neutral * (channel.gains[1] + channel.gains[2]);
  return channel;
}

gboolean
qc_yuv_plan_update(QcYuvPlan *self, const QcImage *image, const QcResizeAxis *across,
                   const QcResizeAxis *down, QcImageFilter filter, int n_channels)
{
  static const double primaries[3][3] = {{1, 0, 0}, {0, 1, 0}, {0, 0, 1}};
  static const double grey[3] = {0.299, 0.587, 0.114}; /* as for photos */
  QcYuvAxis x = {*across, image->left, image->yuv.across}, y = {*down, image->top, image->yuv.down};

  for (int i = 0; i < 3; i++)
    self->channels[i] = find_channel(&image->yuv, n_channels == 1 ? grey : primaries[i]);
  return update_axis(&self->axes[0], &x, filter, self->across) &&
         update_axis(&self->axes[1], &y, filter, self->down);
}

void
qc_yuv_plan_clear(QcYuvPlan *self)
{
  for (int i = 0; i < 2; i++) {
    clear_taps(&self->across[i]);
    clear_taps(&self->down[i]);
  }
  *self = (QcYuvPlan){0};
}
