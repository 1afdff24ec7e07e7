#include "evaluate/qc-check.h"

#include "calibrate/qc-statistics-private.h"
#include "experiment/qc-row-order.h"
#include "experiment/qc-task.h"
#include "model/qc-model-private.h"
#include "model/qc-session.h"
#include "quantize/qc-data-advice.h"
#include "threads/qc-processors.h"

#include <math.h>

/* This keeps the check under a quarter of the time that calibrating and quantizing take. */
#define CALIBRATED_PER_CHECKED 5
#define LEAST_SAMPLES 2

/**
 * QcCheck:
 *
 * How a quantized model agrees with its float one, on a few of the samples that calibration kept.
 */
struct _QcCheck {
  GObject parent;
  guint n_samples;
  const char *measure;
  double value;
  QcGrade verdict;
  char *remark;
};

G_DEFINE_FINAL_TYPE(QcCheck, qc_check, G_TYPE_OBJECT)

static void
qc_check_finalize(GObject *object)
{
  g_free(QC_CHECK(object)->remark);
  G_OBJECT_CLASS(qc_check_parent_class)->finalize(object);
}

static void
qc_check_class_init(QcCheckClass *klass)
{
  G_OBJECT_CLASS(klass)->finalize = qc_check_finalize;
}

static void
qc_check_init(QcCheck *self)
{
  self->value = NAN;
}

typedef struct {
  QcModel *quantized, *calibrated;
  QcTensorDecoder *decoder;
  QcReservoir checked;
  guint threads;
  GCancellable *cancellable;
} Trial;

static gboolean
compare(QcEvaluator *evaluator, QcModel *model, QcSession *quantized, QcSession *reference,
        const GPtrArray *sample, GError **error)
{
  QcTensor **inputs = (QcTensor **)sample->pdata;
  g_autoptr(GPtrArray) expected = qc_session_run(reference, inputs, sample->len, error);
  g_autoptr(GPtrArray) actual =
      expected ? qc_session_run(quantized, inputs, sample->len, error) : NULL;

  return actual && qc_evaluator_compare(evaluator, model, sample, expected, actual, error);
}

static QcEvaluator *
evaluate_outputs(const Trial *trial, GError **error)
{
  g_autoptr(QcSession) reference = qc_session_new(trial->calibrated, "cpu", trial->threads, error);
  g_autoptr(QcSession) session =
      reference ? qc_session_new(trial->quantized, "cpu", trial->threads, error) : NULL;
  g_autoptr(QcEvaluator) evaluator = session ? qc_evaluator_new(trial->decoder, NULL, error) : NULL;

  if (!evaluator)
    return NULL;
  for (guint i = 0; i < trial->checked.samples->len; i++)
    if (g_cancellable_set_error_if_cancelled(trial->cancellable, error) ||
        !compare(evaluator, trial->calibrated, session, reference,
                 g_array_index(trial->checked.samples, QcSample, i).tensors, error))
      return NULL;
  return g_steal_pointer(&evaluator);
}

/* Compares the tensors ahead of any suppression, with rows in the float model's order. */
static QcEvaluator *
evaluate_in_step(const Trial *trial, GError **error)
{
  g_autoptr(QcTensorDecoder) none = qc_tensor_decoder_new(trial->calibrated, "none", error);
  g_auto(QcExperiment) experiment = {.threads = qc_resolve_threads(trial->threads)};

  if (!none || g_cancellable_set_error_if_cancelled(trial->cancellable, error) ||
      !qc_experiment_start(&experiment, trial->calibrated->graph, &trial->checked, error))
    return NULL;
  return qc_experiment_evaluate(&experiment, trial->calibrated, none, trial->quantized->graph,
                                experiment.all, error);
}

/* Where the least error makes rows swap places or drop out, a cosine of the outputs says nothing.
 */
static QcEvaluator *
evaluate(const Trial *trial, GError **error)
{
  const QcGraph *graph = trial->calibrated->graph;
  gboolean moves_rows = qc_graph_filters_rows(graph) || qc_graph_orders_rows(graph);

  if (moves_rows && qc_tensor_decoder_get_task(trial->decoder) == QC_TASK_NONE)
    return evaluate_in_step(trial, error);

  g_autoptr(QcEvaluator) evaluator = evaluate_outputs(trial, error);
  if (evaluator && moves_rows && qc_tensor_decoder_get_task(trial->decoder) == QC_TASK_DETECT &&
      g_str_equal(qc_evaluator_get_comparison(evaluator), "cosine"))
    return evaluate_in_step(trial, error);
  return g_steal_pointer(&evaluator);
}

/* The samples set the ranges themselves, so agreement on them counts only if they are varied. */
static void
judge(QcCheck *self, QcModel *calibrated, QcGrade measured)
{
  const char *input = qc_tensor_info_get_name(qc_model_get_input(calibrated, 0));
  QcDataQuality quality = qc_statistics_judge_data(qc_model_get_statistics(calibrated), input);

  self->verdict = measured;
  if (measured == QC_GRADE_POOR) {
    self->remark = g_strdup(
        "the quantized model disagrees with the float one. If the preprocessing is the one that it "
        "was trained with, try --effort high, then --max-loss 1; qcore analyze shows the layers to "
        "blame");
  } else if (quality != QC_DATA_VARIED) {
    self->verdict = quality == QC_DATA_BLANK ? QC_GRADE_POOR : QC_GRADE_FAIR;
    self->remark = g_strdup_printf("the samples are too %s to show how other data will fare; "
                                   "calibrate on about 100 varied ones",
                                   quality == QC_DATA_FEW ? "few" : "alike");
  } else if (measured == QC_GRADE_FAIR) {
    self->remark = g_strdup("measure it on more data with qcore eval --reference");
  }
}

/**
 * qc_check_run:
 * @quantized: a result of qc_quantizer_run()
 * @calibrated: the float model that it was made from, with its statistics
 * @threads: as for qc_session_new()
 * @cancellable: (nullable): stops it between samples
 * @error: set only when it is cancelled
 *
 * Runs both on one in five of the calibration samples, as far as those were kept. A check that
 * cannot be made is no reason to lose the model: it has no verdict, and its remark says why.
 *
 * Returns: (transfer full): the outcome
 */
QcCheck *
qc_check_run(QcModel *quantized, QcModel *calibrated, guint threads, GCancellable *cancellable,
             GError **error)
{
  g_return_val_if_fail(QC_IS_MODEL(quantized) && QC_IS_MODEL(calibrated), NULL);

  g_autoptr(QcCheck) self = g_object_new(QC_TYPE_CHECK, NULL);
  QcStatistics *statistics = qc_model_get_statistics(calibrated);
  const GArray *samples = statistics ? statistics->reservoir.samples : NULL;

  if (!samples || samples->len == 0 || qc_model_get_n_inputs(calibrated) == 0) {
    self->remark = g_strdup("no check was made, since no samples were at hand");
    return g_steal_pointer(&self);
  }

  guint count =
      CLAMP(statistics->n_samples / CALIBRATED_PER_CHECKED, LEAST_SAMPLES, QC_CHECK_SAMPLES);
  g_autoptr(GError) cause = NULL;
  g_autoptr(GArray) checked = g_array_append_vals(g_array_new(FALSE, FALSE, sizeof(QcSample)),
                                                  samples->data, MIN(count, samples->len));
  g_autoptr(QcTensorDecoder) decoder = qc_tensor_decoder_new(calibrated, NULL, &cause);
  Trial trial = {quantized, calibrated, decoder, {.samples = checked}, threads, cancellable};
  g_autoptr(QcEvaluator) evaluator = decoder ? evaluate(&trial, &cause) : NULL;
  if (g_cancellable_set_error_if_cancelled(cancellable, error))
    return NULL;
  if (!evaluator) {
    self->remark = g_strdup_printf("no check was made: %s", cause->message);
    return g_steal_pointer(&self);
  }
  self->n_samples = qc_evaluator_get_n_samples(evaluator);
  self->measure = qc_evaluator_get_comparison(evaluator);
  self->value = qc_evaluator_get_value(evaluator, self->measure);

  QcGrade measured = qc_evaluator_get_verdict(evaluator);
  gboolean found_nothing =
      qc_tensor_decoder_get_task(decoder) == QC_TASK_DETECT && g_str_equal(self->measure, "cosine");
  judge(self, calibrated, found_nothing ? MAX(measured, QC_GRADE_FAIR) : measured);
  return g_steal_pointer(&self);
}

guint
qc_check_get_n_samples(QcCheck *self)
{
  return self->n_samples;
}

/**
 * qc_check_get_measure:
 * @self: a check
 *
 * Returns: (nullable): as qc_evaluator_get_comparison(); %NULL if no check was made
 */
const char *
qc_check_get_measure(QcCheck *self)
{
  return self->measure;
}

double
qc_check_get_value(QcCheck *self)
{
  return self->value;
}

QcGrade
qc_check_get_verdict(QcCheck *self)
{
  return self->verdict;
}

/**
 * qc_check_get_remark:
 * @self: a check
 *
 * Returns: (nullable): unless the verdict is good, its cause or the next thing to try
 */
const char *
qc_check_get_remark(QcCheck *self)
{
  return self->remark;
}
