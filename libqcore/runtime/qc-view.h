/* Algebra of strided views: what can be done to a tensor without moving its elements. */
#pragma once

#include "runtime/qc-plan.h"

/* Axes in memory order, outermost first. */
typedef struct {
  int axes[QC_MAX_RANK];
} QcOrder;

QcOrder qc_order_plain(void);
/* `order` with `axis` moved innermost. */
QcOrder qc_order_with_innermost(QcOrder order, int rank, int axis);
QcOrder qc_order_channels_last(int rank);
QcOrder qc_order_of(const QcView *view);

QcView qc_view_dense(guint buffer, QcDType dtype, const QcShape *shape, QcOrder order);
QcView qc_view_permute(const QcView *view, const int *axes);
QcView qc_view_narrow(const QcView *view, int axis, gint64 start, gint64 count, gint64 step);
/* Adds leading axes of size 1. */
QcView qc_view_with_rank(const QcView *view, int rank);
QcView qc_view_broadcast(const QcView *view, const QcShape *shape);
/* FALSE when the elements would have to move. */
gboolean qc_view_reshape(const QcView *view, const QcShape *shape, QcView *result);
/* From axes N, C, H, W or N, C, W. FALSE when the elements would have to move. */
gboolean qc_view_as_image(const QcView *view, QcView *image);

gboolean qc_view_is_dense(const QcView *view, QcOrder order);
gboolean qc_view_equal(const QcView *a, const QcView *b);

/* Brings the views of an element-by-element step into the form that the plan promises.
 * `last_axis`, unless it is -1, ends up last and unmerged. */
void qc_step_align_views(QcStep *step, int last_axis);
