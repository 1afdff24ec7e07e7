/* What the last layers of a network show of its outputs' meaning. */
#pragma once

#include "model/qc-model.h"

/* The strides of a feature pyramid double from `finest` to `coarsest`. */
typedef struct {
  int finest, coarsest;
} QcPyramid;

gint64 qc_count_cells(int width, int height, int stride);

/* Whether a pyramid of several levels over this input has `n_cells` cells. `found` may be NULL. */
gboolean qc_pyramid_find(int width, int height, gint64 n_cells, QcPyramid *found);

/* YOLOv8's first output joins four rows of boxes, the scores, and perhaps rows of angles, keypoints
 * or mask coefficients. This counts the last kind; -1 if the graph does not show such a join. */
int qc_head_count_extra_rows(QcModel *model);

/* The last operator that computes something on the way to an output. */
typedef enum {
  QC_HEAD_UNKNOWN,
  QC_HEAD_LINEAR, /* a layer, or the logarithm of a softmax: logits */
  QC_HEAD_SOFTMAX,
  QC_HEAD_SIGMOID,
  QC_HEAD_ARGMAX,
  QC_HEAD_NORMALIZED, /* to a length or a deviation of 1, as embeddings are */
} QcHead;

QcHead qc_head_classify(QcModel *model, guint output);
