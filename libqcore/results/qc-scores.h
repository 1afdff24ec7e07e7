/* Reading a model's output as a classifier's answer. */
#pragma once

#include "base/qc-shape.h"

G_BEGIN_DECLS

QC_API double qc_tensor_value_at(const QcTensor *tensor, gint64 index);

/* The output that holds one score for each of several classes, or NULL. Further outputs of other
 * shapes, such as a detector has, mean that there is none. */
QC_API const QcTensor *qc_scores_find(const GPtrArray *outputs);

/* Fills `classes` with the best, in order, and returns how many there are. Of equal scores the
 * lower class comes first, as with argmax; NaN comes last. */
QC_API guint qc_scores_rank(const QcTensor *scores, guint wanted, gint64 *classes);

G_END_DECLS
