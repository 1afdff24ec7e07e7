#pragma once

#include "results/qc-tensor-decoder.h"

G_BEGIN_DECLS

/**
 * QcGrade:
 * @QC_GRADE_NONE: nothing was compared
 * @QC_GRADE_GOOD: the model answers as its reference does
 * @QC_GRADE_FAIR: it has lost some accuracy, or the samples cannot show that it has not
 * @QC_GRADE_POOR: it has lost much
 */
typedef enum {
  QC_GRADE_NONE,
  QC_GRADE_GOOD,
  QC_GRADE_FAIR,
  QC_GRADE_POOR,
} QcGrade;

QC_API const char *qc_grade_name(QcGrade grade);

#define QC_TYPE_EVALUATOR (qc_evaluator_get_type())
QC_API
G_DECLARE_FINAL_TYPE(QcEvaluator, qc_evaluator, QC, EVALUATOR, GObject)

QC_API QcEvaluator *qc_evaluator_new(QcTensorDecoder *decoder, QcTensorDecoder *reference_decoder,
                                     GError **error);
QC_API gboolean qc_evaluator_add(QcEvaluator *self, QcTensor **outputs, gsize n_outputs,
                                 QcTensor **reference_outputs, gsize n_reference_outputs,
                                 const QcImageMapping *mapping, const QcResults *truth,
                                 GError **error);

QC_API guint64 qc_evaluator_get_n_samples(QcEvaluator *self);
QC_API guint64 qc_evaluator_get_n_labelled(QcEvaluator *self);
QC_API GStrv qc_evaluator_list_measures(QcEvaluator *self);
QC_API double qc_evaluator_get_value(QcEvaluator *self, const char *measure);
QC_API double qc_evaluator_get_class_value(QcEvaluator *self, const char *measure, int class_id);
QC_API GStrv qc_evaluator_list_warnings(QcEvaluator *self);
QC_API char *qc_evaluator_describe(QcEvaluator *self);

/* Against the reference. */
QC_API const char *qc_evaluator_get_comparison(QcEvaluator *self);
QC_API double qc_evaluator_get_loss(QcEvaluator *self);
QC_API QcGrade qc_evaluator_get_verdict(QcEvaluator *self);

G_END_DECLS
