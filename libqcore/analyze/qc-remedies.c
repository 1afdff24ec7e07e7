/* Advice is tried before it is given: the float model is calibrated on the kept samples, quantized
 * with each option that a cause suggests, and measured. Only the options that help remain. */
#include "analyze/qc-findings.h"
#include "analyze/qc-side.h"
#include "base/qc-text.h"
#include "experiment/qc-row-order.h"
#include "model/qc-calibrator.h"
#include "model/qc-model-private.h"
#include "model/qc-quantizer.h"
#include "recover/qc-recover.h"

#include <math.h>

#define LEAST_GAIN_DB 0.5
/* An option is also dropped if it gains less than this share of what the layer's best one does. */
#define LEAST_SHARE_OF_BEST 0.33

typedef struct {
  QcFindings *findings;
  const GPtrArray *runs;
  guint threads;
  QcModel *calibrated;
  GHashTable *gains; /* from the flag of each option that was tried to its gain, a double */
} Trials;

/* The noise of a quantized graph, on the kept runs from `first` on. */
static gboolean
measure(const Trials *self, const QcGraph *graph, guint first, double *noise, GError **error)
{
  g_autoptr(GArray) errors = qc_output_errors_new(self->findings->reference);
  QcSide side = {0};
  gboolean ran =
      qc_side_init(&side, graph, graph->inputs, graph->outputs, "cpu", self->threads, error);

  for (guint i = first; ran && i < self->runs->len; i++) {
    const QcKeptRun *run = self->runs->pdata[i];
    ran = qc_side_run(&side, run->inputs, error) &&
          qc_output_errors_add(errors, run->expected, side.results, error);
  }
  qc_side_clear(&side);
  *noise = MAX(qc_output_errors_noise(errors), QC_NEGLIGIBLE_NOISE);
  return ran;
}

/* A model does not record its options, but these show in its graph. */
static QcQuantizer *
guess_quantizer(const QcFindings *findings)
{
  gboolean quantizes_activations = FALSE, quantizes_tail = FALSE;
  const char *platform = findings->lacks_platform ? NULL : findings->platform;

  for (guint i = 0; i < findings->layers->len; i++) {
    const QcLayerError *layer = findings->layers->pdata[i];
    quantizes_activations |= layer->pair->rounded != NULL;
    quantizes_tail |= layer->pair->rounded && !layer->feeds_layer;
  }
  return g_object_new(QC_TYPE_QUANTIZER, "platform", platform, "float-outputs", !quantizes_tail,
                      "weights-only",
                      quantizes_activations ? QC_WEIGHTS_ONLY_NONE : QC_WEIGHTS_ONLY_INT8, NULL);
}

/* `remedy` may be NULL. */
static gboolean
quantize_and_measure(const Trials *self, const QcRemedy *remedy, guint first, double *noise,
                     GError **error)
{
  g_autoptr(QcQuantizer) quantizer = guess_quantizer(self->findings);

  if (g_cancellable_set_error_if_cancelled(g_cancellable_get_current(), error))
    return FALSE;
  if (remedy && !qc_object_set_text(G_OBJECT(quantizer), remedy->key, remedy->value, error))
    return FALSE;
  g_autoptr(QcModel) model = qc_quantizer_run(quantizer, self->calibrated, error);
  if (!model)
    return FALSE;
  g_autoptr(QcGraph) single = qc_graph_for_one_sample(model->graph);
  g_autoptr(QcGraph) pinned = qc_graph_pin_row_order(single);
  return measure(self, pinned, first, noise, error);
}

/* Calibrating anew gains a little by itself, so an option must also beat a model that lacks only
 * that option. The exceptions replace a setting that cannot be told from the analyzed graph. */
static gboolean
measure_gain(const Trials *self, const QcRemedy *remedy, double *gain_db, GError **error)
{
  gboolean replaces = g_strv_contains((const char *[]){"method", "weight-bits", NULL}, remedy->key);
  /* High effort is judged on the samples that it is not fitted to. */
  guint first = g_str_equal(remedy->key, "effort") ? qc_recover_count_fitted(self->runs->len) : 0;
  double analyzed, without = INFINITY, with;

  if (!quantize_and_measure(self, remedy, first, &with, error) ||
      !measure(self, self->findings->quantized, first, &analyzed, error))
    return FALSE;
  if (!replaces && !quantize_and_measure(self, NULL, first, &without, error))
    return FALSE;

  gboolean had_bad_ranges = analyzed > 2 * without;
  double before = had_bad_ranges && with < without ? analyzed : MIN(analyzed, without);
  *gain_db = 10 * log10(before / with);
  return TRUE;
}

/* An option that the quantizer refuses for this model gains nothing. */
static void
try_remedy(const Trials *self, QcRemedy *remedy)
{
  const double *known = g_hash_table_lookup(self->gains, remedy->flag);
  g_autoptr(GError) error = NULL;

  remedy->gain_db = known ? *known : 0;
  if (known)
    return;
  if (!measure_gain(self, remedy, &remedy->gain_db, &error))
    g_debug("%s cannot be tried: %s", remedy->flag, error->message);
  g_hash_table_insert(self->gains, g_strdup(remedy->flag),
                      g_memdup2(&remedy->gain_db, sizeof(double)));
}

static void
keep_helpful(const Trials *self, GArray *remedies)
{
  double least = LEAST_GAIN_DB;

  for (guint i = 0; i < remedies->len; i++) {
    QcRemedy *remedy = &g_array_index(remedies, QcRemedy, i);
    try_remedy(self, remedy);
    least = MAX(least, LEAST_SHARE_OF_BEST * remedy->gain_db);
  }
  for (guint i = remedies->len; i > 0; i--)
    if (g_array_index(remedies, QcRemedy, i - 1).gain_db < least)
      g_array_remove_index(remedies, i - 1);
}

static QcModel *
calibrate(const Trials *self, QcModel *reference, GError **error)
{
  g_autoptr(QcQuantizer) quantizer = guess_quantizer(self->findings);
  QcNeeds needs = qc_quantizer_get_needs(quantizer) | QC_NEEDS_SAMPLES;
  g_autoptr(QcCalibrator) calibrator =
      qc_calibrator_new(reference, "cpu", self->threads, needs, error);

  if (!calibrator)
    return NULL;
  for (guint i = 0; i < self->runs->len; i++) {
    const QcKeptRun *run = self->runs->pdata[i];
    if (g_cancellable_set_error_if_cancelled(g_cancellable_get_current(), error) ||
        !qc_calibrator_push(calibrator, (QcTensor **)run->inputs->pdata, reference->inputs->len,
                            NULL, error))
      return NULL;
  }
  return qc_calibrator_snapshot(calibrator, NULL, error);
}

gboolean
qc_findings_try_remedies(QcFindings *self, QcModel *reference, const GPtrArray *runs, guint threads,
                         GError **error)
{
  g_autoptr(GHashTable) gains = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
  Trials trials = {.findings = self, .runs = runs, .threads = threads, .gains = gains};

  if (self->n_worst == 0)
    return TRUE;
  g_autoptr(QcModel) calibrated = calibrate(&trials, reference, error);
  if (!calibrated)
    return FALSE;
  trials.calibrated = calibrated;
  for (guint i = 0; i < self->n_worst; i++)
    keep_helpful(&trials, ((QcLayerError *)self->ranking->pdata[i])->cause.remedies);
  return !g_cancellable_set_error_if_cancelled(g_cancellable_get_current(), error);
}
