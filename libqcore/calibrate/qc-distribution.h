#pragma once

#include "base/qc-api.h"

G_BEGIN_DECLS

#define QC_TYPE_DISTRIBUTION (qc_distribution_get_type())
typedef struct _QcDistribution QcDistribution;

QC_API GType qc_distribution_get_type(void);
QC_API QcDistribution *qc_distribution_ref(QcDistribution *self);
QC_API void qc_distribution_unref(QcDistribution *self);
QC_API void qc_distribution_get_range(const QcDistribution *self, float *min, float *max);
QC_API guint64 qc_distribution_get_count(const QcDistribution *self);
QC_API guint64 qc_distribution_get_zeros(const QcDistribution *self);
QC_API double qc_distribution_get_mean_peak(const QcDistribution *self);
QC_API const guint64 *qc_distribution_get_histogram(const QcDistribution *self, double *start,
                                                    double *width, gsize *n_bins);
QC_API guint qc_distribution_get_n_channels(const QcDistribution *self);
QC_API void qc_distribution_get_channel(const QcDistribution *self, guint channel, float *min,
                                        float *max, double *mean);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(QcDistribution, qc_distribution_unref)

G_END_DECLS
