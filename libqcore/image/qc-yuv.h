#pragma once

#include "base/qc-api.h"

G_BEGIN_DECLS

/* How video encodes colour. */
typedef struct {
  double red_weight, blue_weight; /* in luma: Kr and Kb */
  gboolean full_range;            /* luma spans 0 to 255, not 16 to 235 */
} QcYuvCoding;

/* Turns pixels of bytes A, Y, U, V into bytes R, G, B, 0, rounding to the nearest level. */
QC_DEPRECATED void qc_yuv_to_rgbx(const QcYuvCoding *coding, guint32 *pixels, gsize count);

G_END_DECLS
