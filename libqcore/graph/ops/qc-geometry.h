/* The sliding window of convolutions and pools. */
#pragma once

#include "graph/ops/qc-ops.h"

#define QC_SPATIAL_AXES 3

typedef struct {
  gint64 input, output; /* these and the kernel may be QC_DYNAMIC */
  gint64 kernel, stride, dilation, pad_begin, pad_end;
} QcSlide;

/* Depth, height and width; those that the node lacks have size 1. */
typedef struct {
  QcSlide axes[QC_SPATIAL_AXES];
  gint64 input_size, output_size, kernel_size; /* over all three */
} QcGeometry;

/* `weights` is NULL for a pool, and otherwise has the input's rank, which is 3 to 5. */
gboolean qc_geometry_resolve(QcGeometry *geometry, const QcNode *node, const QcShape *input,
                             const QcShape *weights, GError **error);
QcShape qc_geometry_output_shape(const QcGeometry *geometry, const QcShape *input, gint64 channels);

typedef struct {
  gint64 first, end;
} QcRange;

/* The i in [0, count) for which origin + i * step lies in [0, size). */
static inline QcRange
qc_range_inside(gint64 origin, gint64 step, gint64 count, gint64 size)
{
  gint64 first = origin >= 0 ? 0 : (step - 1 - origin) / step;
  gint64 end = origin >= size ? 0 : MIN(count, (size - 1 - origin) / step + 1);

  return (QcRange){MIN(first, end), end};
}
