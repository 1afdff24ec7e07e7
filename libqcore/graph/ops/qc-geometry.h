/* The sliding window of convolutions and pools. */
#pragma once

#include "graph/ops/qc-ops.h"

#define QC_SPATIAL_AXES 3

typedef struct {
  gint64 input, output; /* these and the kernel may be QC_DYNAMIC */
  gint64 kernel, stride, dilation, pad_begin, pad_end;
} QcWindowAxis;

/* Depth, height and width; those that the node lacks have size 1. */
typedef struct {
  QcWindowAxis axes[QC_SPATIAL_AXES];
  gint64 input_size, output_size, kernel_size; /* over all three */
} QcGeometry;

/* `weights` is NULL for a pool, and otherwise has the input's rank, which is 3 to 5. */
gboolean qc_geometry_resolve(QcGeometry *geometry, const QcNode *node, const QcShape *input,
                             const QcShape *weights, GError **error);
QcShape qc_geometry_output_shape(const QcGeometry *geometry, const QcShape *input, gint64 channels);
/* For each output position and tap, the place in an input plane that it reads, or -1 for padding.
 */
gint32 *qc_geometry_list_sources(const QcGeometry *geometry, GError **error);

typedef struct {
  gint64 first, end;
} QcIndexRange;

/* The i in [0, count) for which origin + i * stride lies in [0, size). */
static inline QcIndexRange
qc_range_inside(gint64 origin, gint64 stride, gint64 count, gint64 size)
{
  gint64 first = origin >= 0 ? 0 : (stride - 1 - origin) / stride;
  gint64 end = origin >= size ? 0 : MIN(count, (size - 1 - origin) / stride + 1);

  return (QcIndexRange){MIN(first, end), end};
}

typedef enum {
  QC_TAP_COPY,    /* from the input's plane to the output's */
  QC_TAP_MAXIMUM, /* the same, but the larger value stays */
  QC_TAP_SPREAD,  /* adds back, from the output's plane to the input's */
} QcTapAction;

/* Applies one tap of the window at all output positions, but those where it falls on padding. */
void qc_geometry_apply_tap(const QcGeometry *geometry, gint64 tap, QcTapAction action, float *to,
                           const float *from);
