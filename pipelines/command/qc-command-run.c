/* The commands that give tensors: run and preprocess. */
#include "qc-commands.h"

#include <math.h>

#include "base/qc-file.h"
#include "image/qc-dataset.h"
#include "image/qc-scores.h"
#include "qc-job.h"

#define MAX_TOP 100000

typedef struct {
  QcModel *model;
  int top;
  const char *labels_file;
  GStrv names;
  JsonArray *results; /* NULL when they are printed as they come */
} Printer;

static JsonArray *
list_classes(const Printer *self, const QcTensor *scores)
{
  g_autofree gint64 *classes = g_new(gint64, self->top);
  guint count = qc_scores_rank(scores, self->top, classes);
  JsonArray *list = json_array_new();

  for (guint i = 0; i < count; i++) {
    JsonObject *entry = json_object_new();
    json_object_set_int_member(entry, "class", classes[i]);
    qc_json_set_number(entry, "score", qc_tensor_value_at(scores, classes[i]));
    if (self->names)
      qc_json_set_text(entry, "label", self->names[classes[i]]);
    json_array_add_object_element(list, entry);
  }
  return list;
}

static JsonArray *
list_outputs(const Printer *self, const GPtrArray *outputs)
{
  JsonArray *list = json_array_new();

  for (guint i = 0; i < outputs->len; i++) {
    const QcShape *shape = qc_tensor_shape(outputs->pdata[i]);
    g_autofree char *sizes = qc_shape_to_string(shape);
    JsonObject *entry = json_object_new();
    double min = NAN, max = NAN;

    for (gint64 at = qc_shape_count(shape) - 1; at >= 0; at--) {
      double value = qc_tensor_value_at(outputs->pdata[i], at);
      min = fmin(min, value);
      max = fmax(max, value);
    }
    qc_json_set_text(entry, "name", qc_tensor_info_get_name(qc_model_get_output(self->model, i)));
    qc_json_set_text(entry, "shape", sizes);
    qc_json_set_number(entry, "min", min);
    qc_json_set_number(entry, "max", max);
    json_array_add_object_element(list, entry);
  }
  return list;
}

static double
number_of(JsonObject *entry, const char *name)
{
  return json_object_get_null_member(entry, name) ? NAN
                                                  : json_object_get_double_member(entry, name);
}

static void
print_entry(JsonArray *list, guint index, JsonNode *node, gpointer unused)
{
  JsonObject *entry = json_node_get_object(node);
  const char *label = json_object_get_string_member_with_default(entry, "label", "");

  if (json_object_has_member(entry, "class"))
    qc_print("  %6" G_GINT64_FORMAT "  %10.4f%s%s", json_object_get_int_member(entry, "class"),
             number_of(entry, "score"), *label ? "  " : "", label);
  else
    qc_print("  %s: %s, from %.4g to %.4g", json_object_get_string_member(entry, "name"),
             json_object_get_string_member(entry, "shape"), number_of(entry, "min"),
             number_of(entry, "max"));
}

static gboolean
print_result(GstBuffer *buffer, GPtrArray *outputs, gpointer data, GError **error)
{
  Printer *self = data;
  const QcTensor *scores = qc_scores_find(outputs);
  gint64 n_classes = scores ? qc_shape_count(qc_tensor_shape(scores)) : 0;

  if (self->names && g_strv_length(self->names) != n_classes)
    return qc_fail(error, QC_ERROR_MISMATCH,
                   "%s: has %u names, but the model has %" G_GINT64_FORMAT
                   " classes; give one on each line",
                   self->labels_file, g_strv_length(self->names), n_classes);

  g_autofree char *name = qc_gst_buffer_name_sample(buffer);
  g_autoptr(JsonArray) list = scores ? list_classes(self, scores) : list_outputs(self, outputs);
  if (self->results) {
    JsonObject *result = json_object_new();
    qc_json_set_text(result, "sample", name);
    json_object_set_array_member(result, scores ? "top" : "outputs", g_steal_pointer(&list));
    json_array_add_object_element(self->results, result);
  } else {
    qc_print("%s", name);
    json_array_foreach_element(list, print_entry, NULL);
  }
  return TRUE;
}

static gboolean
run_and_print(QcJob *job, QcModel *model, GError **error)
{
  gboolean json = qc_options_get_flag(job->options, "json");
  const char *labels_file = qc_options_get(job->options, "labels-file");
  g_auto(GStrv) names = labels_file ? qc_class_names_load(labels_file, error) : NULL;
  g_autoptr(JsonArray) results = json ? json_array_new() : NULL;
  Printer printer = {model, 5, labels_file, names, results};

  if ((labels_file && !names) ||
      !qc_options_get_number(job->options, "top", 1, MAX_TOP, &printer.top, error))
    return FALSE;
  job->prints_results = !json;
  qc_job_add_handler(job, print_result, &printer);
  if (!qc_job_run(job, error))
    return FALSE;

  if (json) {
    g_autoptr(JsonObject) report = qc_job_new_report(job);
    json_object_set_array_member(report, "results", g_steal_pointer(&results));
    qc_json_print(report);
  } else if (job->default_preprocess) {
    qc_print_problem("note", "the model stores no preprocessing, so the default preset was used");
  }
  return TRUE;
}

/* Only some of a video's frames may be taken, so the rows need an index. */
static gboolean
write_frame_index(QcJob *job, const char *folder, GError **error)
{
  g_autofree char *path = g_build_filename(folder, "frames.txt", NULL);
  g_autoptr(GString) text = g_string_new(NULL);

  for (guint i = 0; i < job->frames->len; i++)
    g_string_append_printf(text, "%" G_GUINT64_FORMAT "\n", g_array_index(job->frames, guint64, i));
  g_ptr_array_add(job->written, g_utf8_make_valid(path, -1));
  return qc_file_write(path, text->str, text->len, error);
}

static void
print_written_json(const QcJob *job)
{
  g_autoptr(JsonObject) report = qc_job_new_report(job);

  if (job->frames) {
    JsonArray *frames = json_array_new();
    for (guint i = 0; i < job->frames->len; i++)
      json_array_add_int_element(frames, g_array_index(job->frames, guint64, i));
    json_object_set_array_member(report, "frames", frames);
  }
  qc_json_print(report);
}

static gboolean
run_and_write(QcJob *job, const char *location, GError **error)
{
  if (job->video)
    job->frames = g_array_new(FALSE, FALSE, sizeof(guint64));
  qc_job_add(job, "qtensorsink", "location", location);
  if (!qc_job_run(job, error))
    return FALSE;
  if (job->video && g_str_has_suffix(location, G_DIR_SEPARATOR_S) &&
      !write_frame_index(job, location, error))
    return FALSE;

  if (qc_options_get_flag(job->options, "json")) {
    print_written_json(job);
    return TRUE;
  }
  for (guint i = 0; i < job->written->len; i++)
    qc_print("Wrote %s", (char *)job->written->pdata[i]);
  qc_job_print_samples(job, job->samples);
  if (job->video && g_array_index(job->frames, guint64, job->samples - 1) >= job->samples)
    qc_print_field("", "They are spread over the video; --frames 0 takes every one.");
  qc_job_print_preprocess(job);
  if (job->device)
    qc_print_field("Device", "%s", job->device);
  return TRUE;
}

gboolean
qc_command_run(const QcOptions *options, QcModel *model, GError **error)
{
  const char *output = qc_options_get(options, "output");
  g_autoptr(QcJob) job = qc_job_new_for_data(options, NULL, error);

  if (!job)
    return FALSE;
  qc_job_add_with_model(job, "qexec", "model", model);
  if (!output)
    return run_and_print(job, model, error);

  g_autofree char *folder = g_build_filename(output, G_DIR_SEPARATOR_S, NULL);
  return run_and_write(job, folder, error);
}

gboolean
qc_command_preprocess(const QcOptions *options, QcModel *model, GError **error)
{
  const char *output = qc_options_get(options, "output");
  g_autoptr(QcJob) job = qc_job_new_for_data(options, model, error);
  g_autofree char *location = qc_gst_paths_join((const char *[]){output, NULL});

  if (job && !job->reads_images && !job->video)
    return qc_misuse(error, "%s: holds tensors already; preprocess takes images or video",
                     (char *)options->data->pdata[0]);
  return job && run_and_write(job, location, error);
}
