#pragma once

#include "results/qc-result.h"

G_BEGIN_DECLS

/**
 * QcTask:
 * @QC_TASK_NONE: outputs of no known meaning
 * @QC_TASK_CLASSIFY: classes of the whole image
 * @QC_TASK_DETECT: objects with boxes, and perhaps keypoints, masks or angles
 * @QC_TASK_SEGMENT: a class for each pixel
 * @QC_TASK_EMBED: a vector
 *
 * What a model is for. It decides the measure.
 */
typedef enum {
  QC_TASK_NONE,
  QC_TASK_CLASSIFY,
  QC_TASK_DETECT,
  QC_TASK_SEGMENT,
  QC_TASK_EMBED,
} QcTask;

#define QC_TYPE_RESULTS (qc_results_get_type())
typedef struct _QcResults QcResults;

QC_API GType qc_results_get_type(void);
QC_API QcResults *qc_results_new(int width, int height);
QC_API QcResults *qc_results_ref(QcResults *self);
QC_API void qc_results_unref(QcResults *self);

QC_API guint qc_results_get_length(const QcResults *self);
QC_API QcResult *qc_results_get(const QcResults *self, guint index);
QC_API void qc_results_get_size(const QcResults *self, int *width, int *height);
QC_API char *qc_results_to_json(const QcResults *self, GError **error);

/* For decoders, and for makers of ground truth. */
QC_API double qc_results_get_threshold(const QcResults *self);
QC_API QcResult *qc_results_add(QcResults *self, int class_id, double score);
QC_API void qc_results_suppress_overlaps(QcResults *self);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(QcResults, qc_results_unref)

G_END_DECLS
