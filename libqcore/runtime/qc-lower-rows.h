/* Products and norms write dense rows of channels. Whatever follows them and only renames the
 * elements, or scales and shifts each channel, needs no step of its own. */
#pragma once

#include "runtime/qc-lowering.h"

typedef struct {
  QcValue *value; /* the last one that has been reached */
  QcView view;    /* of that value in the rows, which have no buffer yet */
  gint64 channels;
  float *gains, *offsets; /* by channel: the value is what the step computes * gain + offset */
  GPtrArray *nodes;       /* that have been passed */
} QcRows;

/* `order` has the channels innermost. */
QcRows qc_rows_start(QcValue *value, QcOrder order, gint64 channels);
void qc_rows_clear(QcRows *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(QcRows, qc_rows_clear)

/* Goes as far as it can, and marks no node. */
void qc_rows_follow(QcRows *self, const QcLowering *lowering);
void qc_rows_mark(const QcRows *self, QcLowering *lowering, gboolean integer);
/* Whether the value's axis is the rows' channels. */
gboolean qc_rows_has_channels_along(const QcRows *self, int axis);

/* Memory for rows, as an image of one line. */
QcView qc_lowering_allocate_rows(QcLowering *self, QcDType dtype, gint64 n_rows, gint64 channels);
/* The view's axes in `order` as such an image. It is copied if its rows are not evenly spaced. */
QcView qc_lowering_make_rows(QcLowering *self, const QcView *view, QcOrder order, gint64 channels);
