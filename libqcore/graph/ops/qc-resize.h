/* What a Resize node asks for, and how each axis is then sampled. */
#pragma once

#include "graph/ops/qc-ops.h"

typedef enum {
  QC_RESIZE_NEAREST,
  QC_RESIZE_LINEAR,
  QC_RESIZE_CUBIC,
} QcResizeFilter;

typedef enum {
  QC_GRID_HALF_PIXEL,
  QC_GRID_HALF_PIXEL_SYMMETRIC,
  QC_GRID_PYTORCH_HALF_PIXEL,
  QC_GRID_ALIGN_CORNERS,
  QC_GRID_ASYMMETRIC,
  QC_GRID_TF_HALF_PIXEL,
  QC_GRID_CROP,
} QcResizeGrid;

typedef enum {
  QC_ROUND_HALF_DOWN,
  QC_ROUND_HALF_UP,
  QC_ROUND_DOWN,
  QC_ROUND_UP,
} QcResizeRounding;

typedef struct {
  gint64 input, output; /* may be QC_DYNAMIC */
  float scale;          /* 0 when it is not known */
  float crop_start, crop_end;
} QcResizeAxis;

typedef struct {
  int filter, grid, rounding;
  gboolean antialias, exclude_outside, waits_for_region;
  float cubic_coefficient, outside_value;
  QcResizeAxis axes[QC_MAX_RANK];
} QcResize;

gboolean qc_resize_keeps_axis(const QcResize *resize, int axis);
gboolean qc_resize_get_taps(const QcResize *resize, int axis, QcResizeTap *taps);
gboolean qc_resize_run(const QcResize *resize, const QcArray *input, const QcArray *output,
                       GError **error);
