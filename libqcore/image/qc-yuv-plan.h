/* The arithmetic that turns YUV video into the pixel levels of a model's input. It is all integer,
 * so every implementation gives the same bytes, in whatever order it adds.
 *
 * 1. A sample becomes 14 bits: a byte is shifted left by 6, and a word keeps its highest 14.
 * 2. Y, U and V are each scaled from their own resolution, first down and then across. Either pass
 *    gives `(sum(weight * sample) + (1 << 13)) >> 14`, saturated to int16.
 * 3. Each channel's level is `(gains . (y, u, v) + bias) >> 19`, clamped to 0..255.
 *
 * The preprocessor then looks each level up in the channel's table, as it does for RGB. */
#pragma once

#include "image/qc-image-private.h"
#include "image/qc-taps.h"

#define QC_YUV_SAMPLE_BITS 14
#define QC_YUV_WEIGHT_BITS 14
#define QC_YUV_LEVEL_SHIFT 19

/* The samples that make one scaled pixel. Their weights add up to exactly 1 << 14. */
typedef struct {
  int first, count;      /* `first` counts from QcYuvTaps.first */
  const gint16 *weights; /* followed by a 0 if `count` is odd */
} QcYuvWindow;

/* One axis of luma or of chroma. */
typedef struct {
  int first, count;     /* the samples of the frame that the windows cover */
  QcYuvWindow *windows; /* one for each kept pixel */
  gint16 *weights;
} QcYuvTaps;

typedef struct {
  gint16 gains[3]; /* of y, u and v */
  gint32 bias;
} QcYuvChannel;

/* What the taps of one axis depend on. */
typedef struct {
  QcResizeAxis resize;
  int start; /* of the image in its frame */
  QcSubsampling subsampling;
} QcYuvAxis;

/* Starts out as zeros. */
typedef struct {
  QcYuvAxis axes[2];            /* across and down */
  QcYuvTaps across[2], down[2]; /* of luma and of chroma */
  QcYuvChannel channels[3];     /* red, green and blue; or all grey */
} QcYuvPlan;

/* Makes it the plan for `image`, and keeps the taps that still fit. One plan has one filter. FALSE
 * when memory runs out. */
gboolean qc_yuv_plan_update(QcYuvPlan *self, const QcImage *image, const QcResizeAxis *across,
                            const QcResizeAxis *down, QcImageFilter filter, int n_channels);
void qc_yuv_plan_clear(QcYuvPlan *self);
