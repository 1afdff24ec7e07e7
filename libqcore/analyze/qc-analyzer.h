#pragma once

#include "analyze/qc-report.h"
#include "model/qc-model.h"

G_BEGIN_DECLS

/**
 * QC_DEFAULT_EFFECT_SAMPLES:
 *
 * How many samples are enough to rank layers by their own effects.
 */
#define QC_DEFAULT_EFFECT_SAMPLES 16

#define QC_TYPE_ANALYZER (qc_analyzer_get_type())
QC_API
G_DECLARE_FINAL_TYPE(QcAnalyzer, qc_analyzer, QC, ANALYZER, GObject)

QC_API QcAnalyzer *qc_analyzer_new(QcModel *reference, QcModel *model, const char *backend,
                                   guint threads, guint effect_samples, GError **error);
QC_API const char *qc_analyzer_get_device(QcAnalyzer *self);
QC_API gboolean qc_analyzer_push(QcAnalyzer *self, QcTensor **inputs, gsize n_inputs,
                                 GError **error);
QC_API gboolean qc_analyzer_push_named(QcAnalyzer *self, QcTensor **inputs, gsize n_inputs,
                                       const char *name, GError **error);
QC_API QcReport *qc_analyzer_finish(QcAnalyzer *self, const char *dump_dir,
                                    GCancellable *cancellable, GError **error);

G_END_DECLS
