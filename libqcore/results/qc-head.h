/* What the last layers of a network show of its outputs' meaning. */
#pragma once

#include "model/qc-model.h"

/* The strides of a feature pyramid double from `finest` to `coarsest`. */
typedef struct {
  int finest, coarsest;
} QcPyramid;

/* Whether a pyramid of several levels over this input has `n_cells` cells. `found` may be NULL. */
gboolean qc_pyramid_find(int width, int height, gint64 n_cells, QcPyramid *found);

/* YOLOv8's first output joins four rows of boxes, the scores, and perhaps rows of angles, keypoints
 * or mask coefficients. This counts the last kind; -1 if the graph does not show such a join. */
int qc_head_count_extra_rows(QcModel *model);
