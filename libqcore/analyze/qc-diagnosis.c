/* From measurements to a ranking and a verdict. */
#include "analyze/qc-findings.h"

#include <math.h>

#define MAX_WORST 5
#define NOTABLE_SHARE 0.05

#define CLOSE_FLIPS 0.03
#define SEVERE_FLIPS 0.10
#define CLOSE_DB 25
#define SEVERE_DB 12
/* Scores matter only near the top, so they can take more noise than a box or a mask. */
#define CLOSE_SCORES_DB 15
#define SEVERE_SCORES_DB 6
#define LOST_DB 3
#define ENOUGH_FOR_FLIPS 200
#define SIMULATION_TOLERANCE_DB 10

static double
own_noise(const QcLayerError *layer)
{
  return layer->weights.noise + layer->activation.noise;
}

static int
compare_effects(gconstpointer a, gconstpointer b)
{
  double first = own_noise(*(QcLayerError *const *)a),
         second = own_noise(*(QcLayerError *const *)b);

  return (first < second) - (first > second);
}

void
qc_findings_rank(QcFindings *self)
{
  double total = 0;

  self->n_worst = 0;
  g_ptr_array_set_size(self->ranking, 0);
  g_ptr_array_extend(self->ranking, self->layers, NULL, NULL);
  g_ptr_array_sort(self->ranking, compare_effects);
  for (guint i = 0; i < self->ranking->len; i++)
    total += own_noise(self->ranking->pdata[i]);
  for (guint i = 0; i < self->ranking->len; i++) {
    QcLayerError *layer = self->ranking->pdata[i];
    layer->rank = i + 1;
    layer->share = qc_ratio(own_noise(layer), total);
    if (i < MAX_WORST && layer->share > (i == 0 ? 0 : NOTABLE_SHARE))
      self->n_worst++;
  }
}

/* Says so if the figures for a whole output hide the loss of one of its channels. */
static gboolean
mention_lost_channel(const QcFindings *self, GString *summary)
{
  for (guint i = 0; i < self->outputs->len; i++) {
    const QcOutputError *output = &g_array_index(self->outputs, QcOutputError, i);
    QcSums total = qc_output_error_total(output);
    double noise;
    int channel = qc_output_error_find_worst(output, &noise);
    if (channel < 0 || qc_sqnr_of(noise) > LOST_DB || qc_sqnr_of(qc_sums_noise(&total)) < SEVERE_DB)
      continue;
    g_string_append_printf(summary,
                           " Channel %d of output '%s' is lost (%.1f dB), though that output as a "
                           "whole has a cosine similarity of %.4f.",
                           channel, output->name, qc_sqnr_of(noise),
                           1 - qc_sums_cosine_distance(&total));
    return TRUE;
  }
  return FALSE;
}

static QcVerdict
grade(double value, double close, double severe)
{
  return value <= close    ? QC_VERDICT_CLOSE
         : value <= severe ? QC_VERDICT_NOTICEABLE
                           : QC_VERDICT_SEVERE;
}

static void
mention_worst(const QcFindings *self, GString *summary)
{
  const QcLayerError *worst = self->ranking->pdata[0];

  if (worst->share >= 0.25)
    g_string_append_printf(summary, " Layer '%s' causes %.0f%% of the error.", worst->pair->name,
                           100 * worst->share);
  else if (worst->share > 0)
    g_string_append_printf(summary,
                           " The error is spread out: the worst layer, '%s', causes %.0f%% of it.",
                           worst->pair->name, 100 * worst->share);
}

/* By boxes, masks or an embedding. FALSE if the model has none, or found nothing in the samples. */
static gboolean
judge_by_task(QcFindings *self, double sqnr, GString *summary)
{
  QcEvaluator *evaluator = self->task.evaluator;
  QcTask task = evaluator ? qc_tensor_decoder_get_task(self->task.decoder) : QC_TASK_NONE;

  if (task == QC_TASK_NONE || task == QC_TASK_CLASSIFY)
    return FALSE;
  const char *measure = qc_evaluator_get_comparison(evaluator);
  if (task != QC_TASK_EMBED && !g_str_equal(measure, "agreement"))
    return FALSE;

  self->measure = measure;
  self->value = qc_evaluator_get_value(evaluator, measure);
  if (task == QC_TASK_EMBED)
    g_string_append_printf(summary, "The embeddings have a cosine similarity of %.4f.",
                           self->value);
  else
    g_string_append_printf(summary, "The %s agree with the float model's by %.1f of 100 (%s).",
                           task == QC_TASK_DETECT ? "boxes" : "masks", self->value,
                           task == QC_TASK_DETECT ? "mAP" : "mean IoU");

  QcGrade result = qc_evaluator_get_verdict(evaluator);
  self->verdict = result == QC_GRADE_GOOD ? QC_VERDICT_CLOSE : QC_VERDICT_NOTICEABLE;
  /* Results that are nearly tied change with the least error, which is no severe loss. */
  if (result == QC_GRADE_POOR && sqnr < CLOSE_DB)
    self->verdict = QC_VERDICT_SEVERE;
  return TRUE;
}

static void
judge(QcFindings *self)
{
  static const char *const headlines[] = {"Close to the float model", "A noticeable loss",
                                          "A severe loss"};
  double sqnr = qc_sqnr_of(qc_output_errors_noise(self->outputs));
  GString *summary = g_string_new(NULL);

  if (self->n_classified > 0) {
    double flips = qc_ratio(self->n_flips, self->n_classified);
    /* One standard error's benefit of the doubt. */
    double doubt = sqrt(flips * (1 - flips) / (double)self->n_classified);
    self->verdict = MAX(grade(flips - doubt, CLOSE_FLIPS, SEVERE_FLIPS),
                        grade(-sqnr, -CLOSE_SCORES_DB, -SEVERE_SCORES_DB));
    g_string_append_printf(summary,
                           "The top class changes for %" G_GUINT64_FORMAT " of %" G_GUINT64_FORMAT
                           " samples (%.1f%%).",
                           self->n_flips, self->n_classified, 100 * flips);
    self->measure = "flips";
    self->value = 100 * flips;
  } else if (!judge_by_task(self, sqnr, summary)) {
    self->verdict = grade(-sqnr, -CLOSE_DB, -SEVERE_DB);
    g_string_append_printf(summary, "The outputs' channels are off by %.2g%% of their size.",
                           100 * pow(10, -sqnr / 20));
  }
  /* Boxes and masks show for themselves whether a lost channel matters. */
  gboolean has_agreement = g_strcmp0(self->measure, "agreement") == 0;
  if (!has_agreement && mention_lost_channel(self, summary))
    self->verdict = MAX(self->verdict, QC_VERDICT_NOTICEABLE);
  mention_worst(self, summary);
  self->headline = headlines[self->verdict];
  self->summary = g_string_free(summary, FALSE);
}

#define add_note(self, ...) g_ptr_array_add((self)->notes, g_strdup_printf(__VA_ARGS__))

static void
add_notes(QcFindings *self)
{
  const GPtrArray *unmatched = self->pairing.unmatched;
  double real = qc_sqnr_of(MAX(self->real_noise, QC_NEGLIGIBLE_NOISE));
  double simulated = qc_sqnr_of(MAX(self->simulated_noise, QC_NEGLIGIBLE_NOISE));
  guint n_estimated = 0;

  for (guint i = 0; i < self->layers->len; i++)
    n_estimated += qc_layer_error_is_estimated(self->layers->pdata[i]);
  if (self->n_classified > 0 && self->n_classified < ENOUGH_FOR_FLIPS)
    add_note(self, "With fewer than %d samples, the share of flips is only a rough guide.",
             ENOUGH_FOR_FLIPS);
  if (unmatched->len > 0)
    add_note(self,
             "The float model has no counterpart for '%s' (%u such quantized tensors and nodes in "
             "all). They add to the accumulated error, but are not ranked.",
             (char *)unmatched->pdata[0], unmatched->len);
  if (fabs(real - simulated) > SIMULATION_TOLERANCE_DB)
    add_note(self,
             "The ranked layers, simulated together, give %.1f dB at the outputs, but the model "
             "itself gives %.1f dB. The two models differ in more than those layers' quantization.",
             simulated, real);
  if (n_estimated > 0)
    add_note(self,
             "The own effects of %u of the %u layers, marked ~, are estimates: they were measured "
             "in groups, and only the largest one by one.",
             n_estimated, self->layers->len);
  if (self->filters_rows)
    add_note(self, "The number of the model's results depends on the data, so the tensors ahead of "
                   "their suppression or selection are compared in place of the outputs.");
  if (self->has_pinned_rows)
    add_note(self, "TopK orders the model's rows, and the least error would make them swap places. "
                   "So both models take the rows that the float one chose, in its order.");
  if (self->n_worst > 0 && self->verdict != QC_VERDICT_CLOSE)
    add_note(self,
             "Options were tried on platform %s, with ranges from %" G_GUINT64_FORMAT
             " of these samples. "
             "Only those that raised the outputs' SQNR are shown.",
             self->platform && !self->lacks_platform ? self->platform : "onnxruntime",
             self->n_effect_samples);
  if (self->equalized)
    add_note(self, "The model's channels were equalized, so its tensors are compared with float "
                   "ones that are scaled alike. Its layers may also make up for each other's "
                   "errors, which their own effects leave out.");
}

void
qc_findings_conclude(QcFindings *self)
{
  g_auto(QcPlainNumbers) plain = qc_plain_numbers();

  for (guint i = 0; i < self->layers->len; i++) {
    QcLayerError *layer = self->layers->pdata[i];
    const QcPair *pair = layer->pair;
    const QcNode *node = pair->quantized_node ? pair->quantized_node : pair->result->producer;
    layer->runs_in_integers = node && g_hash_table_contains(self->integer_nodes, node->name);
  }
  judge(self);
  add_notes(self);
}
