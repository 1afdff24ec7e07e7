/* Draws regions, with whatever their results hold, into a frame of any format. */
#pragma once

#include <pango/pangocairo.h>

#include "common/qc-regions.h"

typedef struct {
  int line_width;
  int font_size; /* 0 follows the frame's height */
  gboolean labels, confidence;
} QcDrawingStyle;

/* `layout` is only worked in. Keeping one spares loading the fonts for each frame. */
void qc_frame_draw_regions(GstVideoFrame *frame, const GPtrArray *regions, QcDrawingStyle style,
                           PangoLayout *layout);
