#pragma once

#include "calibrate/qc-distribution.h"
#include "image/qc-preprocess.h"

G_BEGIN_DECLS

/**
 * QcNeeds:
 * @QC_NEEDS_USUAL: the tensors that remain once activations are fused
 * @QC_NEEDS_EVERY_TENSOR: those ahead of a fused activation too
 * @QC_NEEDS_SAMPLES: some of the samples themselves
 * @QC_NEEDS_CHECK: a few samples for qc_check_run(), which are not saved with the statistics
 *
 * What a consumer of statistics asks the calibrator to record.
 */
typedef enum {
  QC_NEEDS_USUAL = 0,
  QC_NEEDS_EVERY_TENSOR = 1 << 0,
  QC_NEEDS_SAMPLES = 1 << 1,
  QC_NEEDS_CHECK = 1 << 2,
} QcNeeds;

/* How many samples QC_NEEDS_CHECK keeps, which is the most that a check runs. */
#define QC_CHECK_SAMPLES 16

#define QC_TYPE_NEEDS (qc_needs_get_type())
QC_API GType qc_needs_get_type(void);

#define QC_TYPE_STATISTICS (qc_statistics_get_type())
typedef struct _QcStatistics QcStatistics;

QC_API GType qc_statistics_get_type(void);
QC_API QcStatistics *qc_statistics_ref(QcStatistics *self);
QC_API void qc_statistics_unref(QcStatistics *self);
QC_API QcStatistics *qc_statistics_load(const char *const *patterns, GError **error);
QC_API gboolean qc_statistics_save(QcStatistics *self, const char *path, GError **error);
QC_API QcStatistics *qc_statistics_merge(QcStatistics *self, QcStatistics *other, GError **error);
QC_API guint64 qc_statistics_get_n_samples(QcStatistics *self);
QC_API QcPreprocess *qc_statistics_get_preprocess(QcStatistics *self);
QC_API QcDistribution *qc_statistics_get_distribution(QcStatistics *self, const char *tensor);
QC_API gboolean qc_statistics_get_range(QcStatistics *self, const char *tensor, float *min,
                                        float *max);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(QcStatistics, qc_statistics_unref)

G_END_DECLS
