/* Advice is tried before it is given: the float model is calibrated on the kept samples, quantized
 * with each option that a cause suggests, and measured. Only the options that help remain. */
#include "analyze/qc-findings.h"
#include "base/qc-text.h"
#include "equalize/qc-gains.h"
#include "model/qc-calibrator.h"
#include "model/qc-model-private.h"
#include "model/qc-quantizer-private.h"

#include <math.h>

#define LEAST_GAIN_DB 0.5
/* An option is also dropped if it gains less than this share of what the layer's best one does. */
#define LEAST_SHARE_OF_BEST 0.2

typedef struct {
  QcFindings *findings;
  const QcExperiment *experiment;
  QcModel *calibrated;
  GHashTable *worst_layers; /* effort=high is tried on these alone, which bounds its time */
  GHashTable *gains;        /* from the flag of each option that was tried to its gain, a double */
} Trials;

/* A model does not record its options, but these show in its graph. */
static QcQuantizer *
guess_quantizer(const QcFindings *findings)
{
  gboolean quantizes_activations = FALSE, quantizes_tail = FALSE;
  const char *platform = findings->lacks_platform ? NULL : findings->platform;

  for (guint i = 0; i < findings->layers->len; i++) {
    const QcLayerError *layer = findings->layers->pdata[i];
    quantizes_activations |= layer->pair->params != NULL;
    quantizes_tail |= layer->pair->params && !layer->feeds_layer && !findings->filters_rows;
  }
  return g_object_new(QC_TYPE_QUANTIZER, "platform", platform, "float-outputs", !quantizes_tail,
                      "equalize", qc_graph_has_gains(findings->qdq), "weights-only",
                      quantizes_activations ? QC_WEIGHTS_ONLY_NONE : QC_WEIGHTS_ONLY_INT8, NULL);
}

/* `remedy` may be NULL. */
static gboolean
quantize_and_measure(const Trials *self, const QcRemedy *remedy, QcSampleRange samples,
                     double *noise, GError **error)
{
  g_autoptr(QcQuantizer) quantizer = guess_quantizer(self->findings);

  if (g_cancellable_set_error_if_cancelled(g_cancellable_get_current(), error))
    return FALSE;
  if (remedy && !qc_object_set_text(G_OBJECT(quantizer), remedy->key, remedy->value, error))
    return FALSE;
  g_object_set(quantizer, "threads", self->experiment->threads, NULL);
  qc_quantizer_limit_recovery(quantizer, self->worst_layers);
  g_autoptr(QcModel) model = qc_quantizer_run(quantizer, self->calibrated, error);
  return model && qc_experiment_measure(self->experiment, model->graph, samples, noise, error);
}

/* Calibrating anew gains a little by itself, so an option must also beat a model that lacks only
 * that option. The exceptions replace a setting that cannot be told from the analyzed graph. */
static gboolean
measure_gain(const Trials *self, const QcRemedy *remedy, double *gain_db, GError **error)
{
  const QcExperiment *experiment = self->experiment;
  gboolean replaces = g_strv_contains((const char *[]){"method", "weight-bits", NULL}, remedy->key);
  /* High effort is judged on the samples that it is not fitted to. */
  QcSampleRange samples =
      g_str_equal(remedy->key, "effort") ? experiment->held_out : experiment->all;
  double analyzed, without = INFINITY, with;

  if (!quantize_and_measure(self, remedy, samples, &with, error) ||
      !qc_experiment_measure(experiment, self->findings->qdq, samples, &analyzed, error))
    return FALSE;
  if (!replaces && !quantize_and_measure(self, NULL, samples, &without, error))
    return FALSE;

  gboolean had_bad_ranges = analyzed > 2 * without;
  double before = had_bad_ranges && with < without ? analyzed : MIN(analyzed, without);
  *gain_db = 10 * log10(MAX(before, QC_NEGLIGIBLE_NOISE) / MAX(with, QC_NEGLIGIBLE_NOISE));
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
  g_debug("%s gains %.1f dB", remedy->flag, remedy->gain_db);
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
      qc_calibrator_new(reference, "cpu", self->experiment->threads, needs, error);

  if (!calibrator)
    return NULL;
  for (guint i = 0; i < self->experiment->inputs->len; i++) {
    const GPtrArray *inputs = self->experiment->inputs->pdata[i];
    if (g_cancellable_set_error_if_cancelled(g_cancellable_get_current(), error) ||
        !qc_calibrator_push(calibrator, (QcTensor **)inputs->pdata, reference->inputs->len, NULL,
                            error))
      return NULL;
  }
  return qc_calibrator_snapshot(calibrator, NULL, error);
}

/* Their nodes, and those that read their results. */
static GHashTable *
name_worst_layers(const QcFindings *findings)
{
  GHashTable *names = g_hash_table_new(g_str_hash, g_str_equal);

  for (guint i = 0; i < findings->n_worst; i++) {
    const QcPair *pair = ((QcLayerError *)findings->ranking->pdata[i])->pair;
    if (pair->node)
      g_hash_table_add(names, pair->node->name);
    for (guint j = 0; j < pair->tensor->consumers->len; j++)
      g_hash_table_add(names, ((QcNode *)pair->tensor->consumers->pdata[j])->name);
  }
  return names;
}

/* All the nodes that are suggested for keep-float, as one list. */
static char *
join_float_nodes(const QcFindings *findings)
{
  g_autoptr(GPtrArray) all = g_ptr_array_new_null_terminated(0, g_free, TRUE);

  for (guint i = 0; i < findings->n_worst; i++) {
    const GArray *remedies = ((QcLayerError *)findings->ranking->pdata[i])->cause.remedies;
    const QcRemedy *last =
        remedies->len ? &g_array_index(remedies, QcRemedy, remedies->len - 1) : NULL;
    if (!last || !g_str_equal(last->key, "keep-float"))
      continue;
    g_auto(GStrv) names = g_strsplit(last->value, ",", -1);
    for (char **name = names; *name; name++)
      if (!g_ptr_array_find_with_equal_func(all, *name, g_str_equal, NULL))
        g_ptr_array_add(all, g_strdup(*name));
  }
  return all->len ? g_strjoinv(",", (char **)all->pdata) : NULL;
}

gboolean
qc_findings_try_remedies(QcFindings *self, QcModel *reference, const QcExperiment *experiment,
                         GError **error)
{
  g_autoptr(GHashTable) gains = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
  g_autoptr(GHashTable) worst_layers = name_worst_layers(self);
  Trials trials = {
      .findings = self, .experiment = experiment, .worst_layers = worst_layers, .gains = gains};

  if (self->n_worst == 0)
    return TRUE;
  g_autoptr(QcModel) calibrated = calibrate(&trials, reference, error);
  if (!calibrated)
    return FALSE;
  trials.calibrated = calibrated;
  g_autofree char *float_nodes = join_float_nodes(self);
  for (guint i = 0; i < self->n_worst; i++)
    keep_helpful(&trials, ((QcLayerError *)self->ranking->pdata[i])->cause.remedies);

  /* Where several layers each lose nearly everything, mending one alone gains nothing. */
  QcCause *worst = &((QcLayerError *)self->ranking->pdata[0])->cause;
  if (worst->remedies->len == 0 && float_nodes) {
    qc_cause_suggest(worst, "keep-float", float_nodes);
    keep_helpful(&trials, worst->remedies);
  }
  return !g_cancellable_set_error_if_cancelled(g_cancellable_get_current(), error);
}
