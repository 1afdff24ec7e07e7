/* Reading an image between its pixels. A sample is a weighted sum of a few taps, which are worked
 * out once and then serve every channel. */
#pragma once

#include "graph/ops/qc-ops.h"

#include <math.h>

/* One that lies outside the image has a weight of 0 and an offset of 0. */
typedef struct {
  gint32 offset;
  float weight;
} QcSampleTap;

/* The four taps around (y, x). Pixels outside the image count as 0. */
static inline void
qc_bilinear_taps(QcSampleTap *taps, float y, float x, gint64 height, gint64 width, float weight)
{
  gboolean near = y > -1 && y < height && x > -1 && x < width;
  gint64 top = near ? (gint64)(y + 1) - 1 : 0, left = near ? (gint64)(x + 1) - 1 : 0;
  float down = y - top, across = x - left;

  for (int i = 0; i < 4; i++) {
    gint64 row = top + i / 2, column = left + i % 2;
    float share = (i / 2 ? down : 1 - down) * (i % 2 ? across : 1 - across);
    gboolean inside = near && row >= 0 && row < height && column >= 0 && column < width;
    taps[i] = inside ? (QcSampleTap){row * width + column, share * weight} : (QcSampleTap){0};
  }
}

/* Fills `to` with `count` samples of a plane, each from `n_taps` taps. */
static inline void
qc_sample_plane(float *to, const float *plane, const QcSampleTap *taps, gint64 count, gint64 n_taps)
{
  for (gint64 i = 0; i < count; i++, taps += n_taps) {
    float sums[4] = {0};
    gint64 tap = 0;
    for (; tap + 4 <= n_taps; tap += 4)
      for (int lane = 0; lane < 4; lane++)
        sums[lane] += taps[tap + lane].weight * plane[taps[tap + lane].offset];
    for (; tap < n_taps; tap++)
      sums[0] += taps[tap].weight * plane[taps[tap].offset];
    to[i] = (sums[0] + sums[1]) + (sums[2] + sums[3]);
  }
}

/* Taps hold their offsets in 32 bits, and always read a pixel. */
static inline gboolean
qc_check_can_sample(const QcShape *images, GError **error)
{
  gint64 size = qc_size_of_axes(images, 2, images->rank);

  if (size == 0 || size > G_MAXINT32)
    return qc_invalid(error, "its images are empty, or too large");
  return TRUE;
}
