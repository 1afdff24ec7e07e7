#include "qc-commands.h"

#include <math.h>

#include "qc-job.h"
#include "results/qc-scores.h"

#define TOP 5

typedef struct Tally Tally;

/* The tee has no queues after it, so both models see a sample before either sees the next. */
struct Tally {
  QcModel *model;
  const Tally *rival; /* NULL without a reference */
  int label_offset;
  guint64 samples, labelled, top1, top5;
  guint64 flips; /* counted by whichever of the two sees a sample last */
  gint64 latest_class, n_classes;
};

static gboolean
count_label(Tally *self, GstBuffer *buffer, const gint64 *classes, guint count, GError **error)
{
  const char *path;
  int label;

  qc_gst_buffer_get_sample(buffer, &path, NULL, &label);
  if (label < 0)
    return TRUE;

  gint64 truth = (gint64)label + self->label_offset;
  if (truth < 0 || truth >= self->n_classes)
    return qc_fail(error, QC_ERROR_MISMATCH,
                   "%s: its class is %" G_GINT64_FORMAT
                   ", but %s has classes 0 to %" G_GINT64_FORMAT "; see --label-offset",
                   path, truth, qc_model_get_name(self->model), self->n_classes - 1);
  self->labelled++;
  self->top1 += classes[0] == truth;
  for (guint i = 0; i < count; i++)
    self->top5 += classes[i] == truth;
  return TRUE;
}

static gboolean
check_scores(const Tally *self, GstBuffer *buffer, const QcTensor *scores, GError **error)
{
  for (gint64 i = qc_shape_count(qc_tensor_shape(scores)) - 1; i >= 0; i--) {
    if (isnan(qc_tensor_value_at(scores, i))) {
      g_autofree char *sample = qc_gst_buffer_name_sample(buffer);
      return qc_fail(error, QC_ERROR_INVALID_DATA, "%s: %s gives NaN, so it has no top class",
                     sample, qc_model_get_name(self->model));
    }
  }
  return TRUE;
}

static gboolean
count_result(GstBuffer *buffer, GPtrArray *outputs, gpointer data, GError **error)
{
  Tally *self = data;
  const Tally *rival = self->rival;
  const QcTensor *scores = qc_scores_find(outputs);
  gint64 classes[TOP];

  if (!scores)
    return qc_fail(error, QC_ERROR_UNSUPPORTED,
                   "%s: gives no scores of classes; 'qcore run -o' writes its outputs",
                   qc_model_get_name(self->model));
  if (!check_scores(self, buffer, scores, error))
    return FALSE;
  guint count = qc_scores_rank(scores, TOP, classes);
  self->samples++;
  self->latest_class = classes[0];
  self->n_classes = qc_shape_count(qc_tensor_shape(scores));
  if (rival && rival->samples == self->samples) {
    if (rival->n_classes != self->n_classes)
      return qc_fail(error, QC_ERROR_MISMATCH,
                     "%s has %" G_GINT64_FORMAT " classes, but %s has %" G_GINT64_FORMAT,
                     qc_model_get_name(rival->model), rival->n_classes,
                     qc_model_get_name(self->model), self->n_classes);
    self->flips += rival->latest_class != self->latest_class;
  }
  return count_label(self, buffer, classes, count, error);
}

static double
percent(guint64 part, guint64 whole)
{
  return whole > 0 ? 100.0 * part / whole : NAN;
}

static void
print_json(const QcJob *job, const Tally *tally)
{
  g_autoptr(JsonBuilder) report = qc_json_new_object();
  const Tally *reference = tally->rival;

  qc_job_describe(job, report);
  qc_json_set_int(report, "labelled", tally->labelled);
  qc_json_set_number(report, "top1", percent(tally->top1, tally->labelled));
  qc_json_set_number(report, "top5", percent(tally->top5, tally->labelled));
  if (reference) {
    qc_json_set_number(report, "reference_top1", percent(reference->top1, tally->labelled));
    qc_json_set_number(report, "reference_top5", percent(reference->top5, tally->labelled));
    qc_json_set_number(report, "flips", percent(tally->flips + reference->flips, tally->samples));
  }
  qc_json_print(report);
}

static void
print_accuracy(const char *title, const Tally *tally, guint64 right, guint64 reference_right)
{
  if (tally->rival)
    qc_print_field(title, "%.2f%% (reference %.2f%%)", percent(right, tally->labelled),
                   percent(reference_right, tally->labelled));
  else
    qc_print_field(title, "%.2f%%", percent(right, tally->labelled));
}

static void
print_text(const QcJob *job, const Tally *tally, const Tally *reference)
{
  guint64 flips = tally->flips + reference->flips;

  qc_print("Evaluated %s on %s in %.1f s", job->options->model, job->device, job->seconds);
  qc_job_print_samples(job, tally->samples);
  if (tally->labelled < tally->samples)
    qc_print_field("Labelled", "%" G_GUINT64_FORMAT, tally->labelled);
  qc_job_print_preprocess(job);
  if (tally->labelled > 0) {
    print_accuracy("Top-1", tally, tally->top1, reference->top1);
    print_accuracy("Top-5", tally, tally->top5, reference->top5);
  }
  if (tally->rival)
    qc_print_field("Flips",
                   "%.2f%% (%" G_GUINT64_FORMAT " with another top class than the reference)",
                   percent(flips, tally->samples), flips);
}

static void
add_model(QcJob *job, Tally *tally)
{
  qc_job_add_with_model(job, "qexec", "model", tally->model);
  qc_job_add_handler(job, count_result, tally);
}

static gboolean
run_with_labels(QcJob *job, const Tally *tally, GError **error)
{
  g_autoptr(GError) unlabelled =
      g_error_new(QC_ERROR, QC_ERROR_INVALID_DATA,
                  "%s: has no labels; give a list of path<TAB>class, class folders, or --reference",
                  (char *)job->options->data->pdata[0]);

  job->if_unlabelled = unlabelled;
  if (job->reads_images && !qc_job_run(job, error))
    return FALSE;
  if (tally->labelled == 0)
    g_propagate_error(error, g_steal_pointer(&unlabelled));
  return tally->labelled > 0;
}

gboolean
qc_command_eval(const QcOptions *options, QcModel *model, GError **error)
{
  const char *reference_path = qc_options_get(options, "reference");
  g_autoptr(QcModel) reference_model = reference_path ? qc_model_load(reference_path, error) : NULL;
  int offset;

  if (reference_path && !reference_model)
    return FALSE;
  qc_options_get_number(options, "label-offset", &offset, NULL);

  /* A model from another tool stores no preprocessing; its reference may. */
  gboolean reference_leads = reference_model && !qc_model_get_preprocess(model) &&
                             qc_model_get_preprocess(reference_model);
  g_autoptr(QcJob) job =
      qc_job_new_for_data(options, reference_leads ? reference_model : model, error);
  Tally tally = {.model = model, .label_offset = offset};
  Tally reference = {.model = reference_model, .rival = &tally, .label_offset = offset};
  if (!job)
    return FALSE;

  GstElement *tee = reference_model ? qc_job_add_stock(job, "tee", "name", "both") : NULL;
  add_model(job, &tally);
  if (reference_model) {
    tally.rival = &reference;
    qc_job_branch(job, tee);
    add_model(job, &reference);
  }
  if (!(reference_model ? qc_job_run(job, error) : run_with_labels(job, &tally, error)))
    return FALSE;

  if (qc_options_get_flag(options, "json"))
    print_json(job, &tally);
  else
    print_text(job, &tally, &reference);
  return TRUE;
}
