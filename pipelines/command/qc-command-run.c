/* The commands that give tensors: run and preprocess. */
#include "qc-commands.h"

#include "base/qc-file.h"
#include "qc-printer.h"

static QcTensorDecoder *
make_decoder(const QcOptions *options, QcModel *model, GError **error)
{
  const char *labels_file = qc_options_get(options, "labels-file");
  const char *shape = qc_options_get(options, "input-shape");
  g_autoptr(QcModel) fixed =
      shape ? qc_model_with_input_shape(model, shape, error) : g_object_ref(model);
  g_autoptr(QcTensorDecoder) decoder =
      fixed ? qc_tensor_decoder_new(fixed, qc_options_get(options, "decoder"), error) : NULL;

  if (!decoder || (labels_file && !qc_tensor_decoder_load_labels(decoder, labels_file, error)))
    return NULL;
  return g_steal_pointer(&decoder);
}

/* Ends the job with the branch that --draw asks for. */
static gboolean
add_drawing(QcJob *job, QcModel *model, GError **error)
{
  const char *location = qc_options_get(job->options, "draw");

  if (!location)
    return TRUE;
  if (!job->reads_images)
    return qc_misuse(error,
                     "--draw applies only to image files; for a video, see the recipe overlay.sh");
  if (!qc_load_overlay_plugin(error))
    return FALSE;
  qc_job_branch(job, job->pictures);
  qc_job_add_with_model(job, "qinfer", "model", model);
  qc_job_add_stock(job, "qoverlay");
  qc_job_add_stock(job, "qimagesink", "location", location);
  return TRUE;
}

static gboolean
run_and_print(QcJob *job, QcModel *model, GError **error)
{
  const QcOptions *options = job->options;
  g_autoptr(JsonBuilder) json = qc_options_get_flag(options, "json") ? qc_json_new_object() : NULL;
  g_autoptr(QcTensorDecoder) decoder = make_decoder(options, model, error);
  QcPrinter printer = {.model = model,
                       .decoder = decoder,
                       .guessed = !qc_options_get(options, "decoder"),
                       .json = json};
  double top;

  if (!decoder || !qc_options_get_number(options, "top", &top, error) ||
      !qc_options_get_number(options, "threshold", &printer.threshold, error) ||
      !qc_options_get_number(options, "iou-threshold", &printer.iou_threshold, error))
    return FALSE;
  printer.top = (guint)top;
  if (json)
    qc_json_begin_array(json, "results");
  job->prints_results = !json;
  qc_job_add_handler(job, qc_printer_show, &printer);
  if (!add_drawing(job, model, error) || !qc_job_run(job, error))
    return FALSE;

  if (json) {
    qc_job_describe(job, json_builder_end_array(json));
    qc_json_set_text(json, "decoder", qc_tensor_decoder_get_name(decoder));
    qc_json_print(json);
    return TRUE;
  }
  for (guint i = 0; i < job->written->len; i++)
    qc_print("Wrote %s", (char *)job->written->pdata[i]);
  if (job->default_preprocess)
    qc_print_problem("note", "the model stores no preprocessing, so the default preset was used");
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
run_and_write(QcJob *job, QcModel *model, const char *location, GError **error)
{
  if (job->video)
    job->frames = g_array_new(FALSE, FALSE, sizeof(guint64));
  qc_job_add(job, "qtensorsink", "location", location);
  if (!add_drawing(job, model, error) || !qc_job_run(job, error))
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
  return run_and_write(job, model, folder, error);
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
  return job && run_and_write(job, model, location, error);
}
