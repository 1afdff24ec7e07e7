/* The commands that give tensors: run and preprocess. */
#include "qc-commands.h"

#include <math.h>

#include "base/qc-file.h"
#include "qc-job.h"
#include "results/qc-class-names.h"
#include "results/qc-scores.h"

typedef struct {
  QcModel *model;
  int top;
  const char *labels_file;
  GStrv names;
  JsonBuilder *json; /* NULL when the results are printed as they come */
} Printer;

static void
show_classes(const Printer *self, const QcTensor *scores)
{
  g_autofree gint64 *classes = g_new(gint64, self->top);
  guint count = qc_scores_rank(scores, self->top, classes);

  for (guint i = 0; i < count; i++) {
    double score = qc_tensor_value_at(scores, classes[i]);
    const char *label = self->names ? self->names[classes[i]] : NULL;

    if (!self->json) {
      qc_print("  %6" G_GINT64_FORMAT "  %10.4f%s%s", classes[i], score, label ? "  " : "",
               label ? label : "");
      continue;
    }
    json_builder_begin_object(self->json);
    qc_json_set_int(self->json, "class", classes[i]);
    qc_json_set_number(self->json, "score", score);
    if (label)
      qc_json_set_text(self->json, "label", label);
    json_builder_end_object(self->json);
  }
}

static void
show_outputs(const Printer *self, const GPtrArray *outputs)
{
  for (guint i = 0; i < outputs->len; i++) {
    const QcShape *shape = qc_tensor_shape(outputs->pdata[i]);
    const char *name = qc_tensor_info_get_name(qc_model_get_output(self->model, i));
    g_autofree char *sizes = qc_shape_to_string(shape);
    double min = NAN, max = NAN;

    for (gint64 at = qc_shape_count(shape) - 1; at >= 0; at--) {
      double value = qc_tensor_value_at(outputs->pdata[i], at);
      min = fmin(min, value);
      max = fmax(max, value);
    }
    if (!self->json) {
      qc_print("  %s: %s, from %.4g to %.4g", name, sizes, min, max);
      continue;
    }
    json_builder_begin_object(self->json);
    qc_json_set_text(self->json, "name", name);
    qc_json_set_text(self->json, "shape", sizes);
    qc_json_set_number(self->json, "min", min);
    qc_json_set_number(self->json, "max", max);
    json_builder_end_object(self->json);
  }
}

static gboolean
show_result(GstBuffer *buffer, GPtrArray *outputs, gpointer data, GError **error)
{
  Printer *self = data;
  const QcTensor *scores = qc_scores_find(outputs);
  gint64 n_classes = scores ? qc_shape_count(qc_tensor_shape(scores)) : 0;
  g_autofree char *name = qc_gst_buffer_name_sample(buffer);

  if (self->labels_file && !self->names) {
    self->names = qc_class_names_load_for(self->labels_file, n_classes, error);
    if (!self->names)
      return FALSE;
  }
  if (self->json) {
    json_builder_begin_object(self->json);
    qc_json_set_text(self->json, "sample", name);
    qc_json_begin_array(self->json, scores ? "top" : "outputs");
  } else {
    qc_print("%s", name);
  }
  if (scores)
    show_classes(self, scores);
  else
    show_outputs(self, outputs);
  if (self->json)
    json_builder_end_object(json_builder_end_array(self->json));
  return TRUE;
}

static gboolean
run_and_print(QcJob *job, QcModel *model, GError **error)
{
  g_autoptr(JsonBuilder) json =
      qc_options_get_flag(job->options, "json") ? qc_json_new_object() : NULL;
  Printer printer = {
      .model = model, .labels_file = qc_options_get(job->options, "labels-file"), .json = json};

  qc_options_get_number(job->options, "top", &printer.top, NULL);
  if (json)
    qc_json_begin_array(json, "results");
  job->prints_results = !json;
  qc_job_add_handler(job, show_result, &printer);
  gboolean ran = qc_job_run(job, error);
  g_strfreev(printer.names);
  if (!ran)
    return FALSE;

  if (json) {
    qc_job_describe(job, json_builder_end_array(json));
    qc_json_print(json);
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
    g_autoptr(JsonBuilder) json = qc_json_new_object();
    qc_job_describe(job, json);
    qc_json_print(json);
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
