/* The front of a job: from DATA to tensors. */
#include "qc-job.h"

#include "data/qc-data-kind.h"

/* Enough to ride out uneven decoding times, and few enough to keep memory flat. */
#define QUEUE_LENGTH "4"

static gboolean
is_uri(const char *location)
{
  return g_uri_peek_scheme(location) && strstr(location, "://") &&
         !g_file_test(location, G_FILE_TEST_EXISTS);
}

static QcDataKind
classify(const char *location)
{
  return is_uri(location) ? QC_DATA_VIDEO : qc_data_kind_detect(location);
}

static gboolean
classify_all(const char *const *data, QcDataKind *kind, GError **error)
{
  *kind = classify(data[0]);
  for (guint i = 1; data[i]; i++)
    if (*kind == QC_DATA_VIDEO || classify(data[i]) != *kind)
      return qc_misuse(error,
                       "%s and %s cannot be read together; DATA is images, or .npy files, or one "
                       "video",
                       data[0], data[i]);
  return TRUE;
}

static void
add_video(QcJob *job, const char *location)
{
  g_autofree char *uri =
      is_uri(location) ? g_strdup(location) : gst_filename_to_uri(location, NULL);

  job->video = location;
  /* A decoder is used only if all that it can give is within the caps, and libav's list features.
   */
  job->source = qc_job_add_stock(job, "uridecodebin", "uri", uri, "caps", "video/x-raw(ANY)",
                                 "expose-all-streams", "false");
  qc_job_add_stock(job, "videoconvert");
  /* qpreprocess turns the samples upright by itself, but leaves results in the stored frame. */
  if (job->options->groups & QC_OPTIONS_RESULTS)
    qc_job_add_stock(job, "videoflip", "video-direction", "auto");
}

static void
add_images(QcJob *job, const char *location)
{
  gboolean measures =
      (job->options->groups & (QC_OPTIONS_RESULTS | QC_OPTIONS_EVAL | QC_OPTIONS_ANALYSIS)) != 0;

  job->reads_images = TRUE;
  job->source =
      qc_job_add(job, "qimagesrc", "location", location, measures ? "split" : NULL, "val");
  qc_job_add(job, "qimagedec", "threads", "0");
  if (qc_options_get(job->options, "draw"))
    job->pictures = qc_job_add_stock(job, "tee", "name", "pictures");
}

static void
add_preprocessor(QcJob *job, QcModel *model)
{
  gboolean spread = job->video && !qc_options_get(job->options, "num-buffers");
  const char *words[6] = {"qpreprocess"}, **next = words + 1;

  if (spread) {
    *next++ = "frames";
    *next++ = QC_DEFAULT_VIDEO_FRAMES;
  }
  if (model) {
    *next++ = "model";
    *next = qc_model_get_name(model);
  }

  GstElement *element = qc_job_add_element(job, TRUE, words);
  if (element && model)
    g_object_set(element, "model-object", model, NULL);
}

QcJob *
qc_job_new_for_data(const QcOptions *options, QcModel *model, GError **error)
{
  const char *const *data = (const char *const *)options->data->pdata;
  QcDataKind kind;

  if (!classify_all(data, &kind, error))
    return NULL;
  if (kind == QC_DATA_VIDEO && !qc_check_video_support(data[0], error))
    return NULL;
  if (kind != QC_DATA_VIDEO && qc_options_get(options, "frames")) {
    g_set_error(error, QC_ERROR, QC_ERROR_INVALID_OPTION, "--frames applies only to a video");
    return NULL;
  }

  QcJob *job = qc_job_new(options, kind == QC_DATA_VIDEO);
  g_autofree char *location = qc_gst_paths_join(data);
  if (kind == QC_DATA_TENSORS) {
    job->source = qc_job_add(job, "qtensorsrc", "location", location);
  } else if (kind == QC_DATA_VIDEO) {
    add_video(job, data[0]);
  } else {
    add_images(job, location);
  }
  if (kind != QC_DATA_TENSORS)
    add_preprocessor(job, model);

  GstElement *queue = qc_job_add_stock(job, "queue", "max-size-buffers", QUEUE_LENGTH);
  if (queue)
    job->sample_pad = gst_element_get_static_pad(queue, "src");
  return job;
}
