/* An evaluator's figures, and its verdict on them. */
#include "evaluate/qc-evaluator-private.h"

#include "model/qc-json.h"

#include <math.h>

/* With a lower map50, the model is not merely inaccurate. */
#define SUSPECT_MAP50 2

typedef enum {
  FROM_LABELS,
  FROM_REFERENCE_LABELS,
  FROM_COMPARISON,
  FROM_FLIPS,
  FROM_COSINE,
  FROM_SQNR,
} Source;

typedef struct {
  const char *name;
  QcTask task;
  Source source;
  QcTallyMeasure tallied;
} Measure;

static const Measure measures[] = {
    {"top1", QC_TASK_CLASSIFY, FROM_LABELS, QC_TALLY_TOP1},
    {"top5", QC_TASK_CLASSIFY, FROM_LABELS, QC_TALLY_TOP5},
    {"reference_top1", QC_TASK_CLASSIFY, FROM_REFERENCE_LABELS, QC_TALLY_TOP1},
    {"reference_top5", QC_TASK_CLASSIFY, FROM_REFERENCE_LABELS, QC_TALLY_TOP5},
    {"flips", QC_TASK_CLASSIFY, FROM_FLIPS, QC_TALLY_TOP1},
    {"map", QC_TASK_DETECT, FROM_LABELS, QC_TALLY_MAP},
    {"map50", QC_TASK_DETECT, FROM_LABELS, QC_TALLY_MAP50},
    {"reference_map", QC_TASK_DETECT, FROM_REFERENCE_LABELS, QC_TALLY_MAP},
    {"reference_map50", QC_TASK_DETECT, FROM_REFERENCE_LABELS, QC_TALLY_MAP50},
    {"agreement", QC_TASK_DETECT, FROM_COMPARISON, QC_TALLY_MAP},
    {"miou", QC_TASK_SEGMENT, FROM_LABELS, QC_TALLY_MIOU},
    {"reference_miou", QC_TASK_SEGMENT, FROM_REFERENCE_LABELS, QC_TALLY_MIOU},
    {"agreement", QC_TASK_SEGMENT, FROM_COMPARISON, QC_TALLY_MIOU},
    {.name = "cosine", .task = QC_TASK_DETECT, .source = FROM_COSINE},
    {.name = "cosine", .task = QC_TASK_EMBED, .source = FROM_COSINE},
    {.name = "cosine", .task = QC_TASK_NONE, .source = FROM_COSINE},
    {.name = "sqnr", .task = QC_TASK_NONE, .source = FROM_SQNR},
};

/* Of the worst output. */
static double
measure_tensors(QcEvaluator *self, Source source)
{
  double worst = NAN;

  if (self->task == QC_TASK_DETECT &&
      !isnan(qc_tally_get(self->compared, QC_TALLY_MAP50, QC_NO_CLASS)))
    return NAN;
  for (guint i = 0; i < self->similarities->len; i++) {
    const QcSimilarity *output = &g_array_index(self->similarities, QcSimilarity, i);

    worst = fmin(worst, source == FROM_COSINE ? qc_similarity_get_cosine(output)
                                              : qc_similarity_get_sqnr(output));
  }
  return worst;
}

static double
compute(QcEvaluator *self, const Measure *measure, int class_id)
{
  if (measure->task != self->task)
    return NAN;
  switch (measure->source) {
  case FROM_LABELS:
    return qc_tally_get(self->labelled, measure->tallied, class_id);
  case FROM_REFERENCE_LABELS:
    return qc_tally_get(self->reference_labelled, measure->tallied, class_id);
  case FROM_COMPARISON:
    return qc_tally_get(self->compared, measure->tallied, class_id);
  case FROM_FLIPS:
    return 100 - qc_tally_get(self->compared, measure->tallied, class_id);
  default:
    return class_id == QC_NO_CLASS ? measure_tensors(self, measure->source) : NAN;
  }
}

/**
 * qc_evaluator_list_measures:
 * @self: an evaluator
 *
 * Returns: (transfer full): the names of the measures that have a value so far
 */
GStrv
qc_evaluator_list_measures(QcEvaluator *self)
{
  g_autoptr(GStrvBuilder) names = g_strv_builder_new();

  for (guint i = 0; i < G_N_ELEMENTS(measures); i++)
    if (!isnan(compute(self, &measures[i], QC_NO_CLASS)))
      g_strv_builder_add(names, measures[i].name);
  return g_strv_builder_end(names);
}

/**
 * qc_evaluator_get_class_value:
 * @self: an evaluator
 * @measure: as for qc_evaluator_get_value()
 * @class_id: one of the model's classes
 *
 * Returns: the measure for that class alone, or NaN
 */
double
qc_evaluator_get_class_value(QcEvaluator *self, const char *measure, int class_id)
{
  for (guint i = 0; i < G_N_ELEMENTS(measures); i++)
    if (measures[i].task == self->task && g_strcmp0(measures[i].name, measure) == 0)
      return compute(self, &measures[i], class_id);
  return NAN;
}

/**
 * qc_evaluator_get_value:
 * @self: an evaluator
 * @measure: "top1", "top5", "map", "map50" or "miou", perhaps after "reference_"; or "flips",
 *   "agreement", "cosine" or "sqnr"
 *
 * Returns: its value, from 0 to 100 but for the last two; NaN if it has none
 */
double
qc_evaluator_get_value(QcEvaluator *self, const char *measure)
{
  return qc_evaluator_get_class_value(self, measure, QC_NO_CLASS);
}

/**
 * qc_evaluator_list_warnings:
 * @self: an evaluator
 *
 * Returns: (transfer full): reasons to doubt the figures
 */
GStrv
qc_evaluator_list_warnings(QcEvaluator *self)
{
  GPtrArray *warnings = g_ptr_array_new();
  double best_map50 =
      fmax(qc_evaluator_get_value(self, "map50"), qc_evaluator_get_value(self, "reference_map50"));

  if (self->n_with_nan > 0)
    g_ptr_array_add(warnings, g_strdup_printf("the model's outputs hold NaN for %" G_GUINT64_FORMAT
                                              " of the samples",
                                              self->n_with_nan));
  if (self->n_unknown_labels > 0)
    g_ptr_array_add(
        warnings,
        g_strdup_printf("%" G_GUINT64_FORMAT
                        " of the labels are past the model's %u classes, and count as missed",
                        self->n_unknown_labels, qc_tensor_decoder_get_n_classes(self->decoder)));
  if (self->task == QC_TASK_DETECT && self->n_labelled > 0 && isnan(best_map50))
    g_ptr_array_add(warnings, g_strdup("the labels hold no object, so there is no mAP; in YOLO's "
                                       "format, those of images/a.jpg are in labels/a.txt"));
  if (self->first_unmatched)
    g_ptr_array_add(warnings,
                    g_strdup_printf("the model lacks %u of the labels' names, so those go by their "
                                    "numbers: %s. If that is wrong, give the model's classes the "
                                    "dataset's names with labels-file",
                                    g_hash_table_size(self->unmatched_labels),
                                    self->first_unmatched));
  if (self->n_unequal_sizes > 0 && !isnan(qc_evaluator_get_value(self, "cosine")))
    g_ptr_array_add(
        warnings, g_strdup_printf("for %" G_GUINT64_FORMAT " of the samples the two models' "
                                  "outputs differ in size, as they may behind a suppression, and "
                                  "count as a cosine of 0; name the decoder, or use qcore analyze",
                                  self->n_unequal_sizes));
  if (best_map50 < SUSPECT_MAP50)
    g_ptr_array_add(warnings,
                    g_strdup("hardly any box matches a label; check the preprocessing, the "
                             "decoder, and that the model numbers its classes as the labels do"));
  g_ptr_array_add(warnings, NULL);
  return (GStrv)g_ptr_array_free(warnings, FALSE);
}

static void
set_measures(QcEvaluator *self, JsonBuilder *json, int class_id)
{
  for (guint i = 0; i < G_N_ELEMENTS(measures); i++) {
    double value = compute(self, &measures[i], class_id);

    if (!isnan(value))
      qc_json_set_number(json, measures[i].name, value);
  }
}

/**
 * qc_evaluator_describe:
 * @self: an evaluator
 *
 * Returns: (transfer full): JSON with `decoder`, `samples`, `labelled`, each measure, and
 * `classes`. Each of those has its `class`, `label`, `count` of true images, objects or pixels, and
 * measures.
 */
char *
qc_evaluator_describe(QcEvaluator *self)
{
  g_autoptr(JsonBuilder) json = json_builder_new();
  QcTally *tally = self->n_labelled > 0 ? self->labelled : self->compared;

  json_builder_begin_object(json);
  qc_json_set_text(json, "decoder", qc_tensor_decoder_get_name(self->decoder));
  qc_json_set_int(json, "samples", self->n_samples);
  qc_json_set_int(json, "labelled", self->n_labelled);
  set_measures(self, json, QC_NO_CLASS);
  qc_json_begin_array(json, "classes");
  for (int class_id = qc_tally_next_class(tally, QC_NO_CLASS); class_id != QC_NO_CLASS;
       class_id = qc_tally_next_class(tally, class_id)) {
    if (qc_tally_count_truths(tally, class_id) == 0 && self->task != QC_TASK_SEGMENT)
      continue;
    json_builder_begin_object(json);
    qc_json_set_int(json, "class", class_id);
    qc_json_set_text(json, "label", qc_tensor_decoder_get_label(self->decoder, class_id));
    qc_json_set_int(json, "count", qc_tally_count_truths(tally, class_id));
    set_measures(self, json, class_id);
    json_builder_end_object(json);
  }
  json_builder_end_array(json);
  json_builder_end_object(json);
  return qc_json_to_text(json, TRUE);
}

/**
 * qc_evaluator_get_comparison:
 * @self: an evaluator
 *
 * Returns: the task's measure against the reference: "flips", "agreement" or "cosine". A detector's
 * is "cosine" while the reference has found nothing.
 */
const char *
qc_evaluator_get_comparison(QcEvaluator *self)
{
  if (self->task == QC_TASK_CLASSIFY)
    return "flips";
  return isnan(qc_evaluator_get_value(self, "agreement")) ? "cosine" : "agreement";
}

/**
 * qc_evaluator_get_loss:
 * @self: an evaluator
 *
 * Returns: how many points of 100 that measure is from perfect; NaN without a reference
 */
double
qc_evaluator_get_loss(QcEvaluator *self)
{
  const char *measure = qc_evaluator_get_comparison(self);
  double value = qc_evaluator_get_value(self, measure);

  if (g_str_equal(measure, "flips"))
    return value;
  return 100 - (g_str_equal(measure, "cosine") ? 100 * value : value);
}

static QcGrade
grade_loss(double loss, double good, double fair)
{
  if (loss <= good)
    return QC_GRADE_GOOD;
  return loss <= fair ? QC_GRADE_FAIR : QC_GRADE_POOR;
}

/* One flip in a dozen samples may be chance, so this takes the low end of Wilson's 95% interval.
 * The probability that moved shows damage that so few samples would miss. Many flips in too few
 * samples prove no damage, but are not good either. */
static QcGrade
judge_classifier(QcEvaluator *self)
{
  double count = (double)self->n_compared, share = qc_evaluator_get_loss(self) / 100, z = 1.96;
  double margin = z * sqrt(share * (1 - share) / count + z * z / (4 * count * count));
  double least_flips = 100 * (share + z * z / (2 * count) - margin) / (1 + z * z / count);

  QcGrade verdict = MAX(grade_loss(least_flips, 10, 20),
                        grade_loss(100 * self->moved_probability / count, 5, 15));
  return MAX(verdict, grade_loss(100 * share, 25, 100));
}

/**
 * qc_evaluator_get_verdict:
 * @self: an evaluator
 *
 * Returns: how well the model agrees with the reference, by limits that suit even a dozen samples
 */
QcGrade
qc_evaluator_get_verdict(QcEvaluator *self)
{
  double loss = qc_evaluator_get_loss(self);

  if (isnan(loss))
    return QC_GRADE_NONE;
  if (self->n_with_nan > 0)
    return QC_GRADE_POOR;
  if (self->task == QC_TASK_CLASSIFY)
    return judge_classifier(self);
  if (self->task == QC_TASK_SEGMENT)
    return grade_loss(loss, 5, 20);
  if (g_str_equal(qc_evaluator_get_comparison(self), "agreement"))
    return grade_loss(100 - qc_tally_get_pooled_map(self->compared), 25, 42);

  /* These cosines are SQNRs of 17 and 10 dB. A detector that found nothing has shown little. */
  QcGrade verdict = grade_loss(loss, 1, 5);
  return self->task == QC_TASK_DETECT ? MAX(verdict, QC_GRADE_FAIR) : verdict;
}

/**
 * qc_grade_name:
 * @grade: a grade
 *
 * Returns: "none", "good", "fair" or "poor"
 */
const char *
qc_grade_name(QcGrade grade)
{
  static const char *const names[] = {"none", "good", "fair", "poor"};

  g_return_val_if_fail(grade < G_N_ELEMENTS(names), NULL);
  return names[grade];
}
