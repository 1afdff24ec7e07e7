/**
 * SECTION:element-qimagedec
 * @title: qimagedec
 *
 * Decodes image files of mixed types and sizes to RGB, in order, several at once. For each that it
 * skips, it posts a warning, and `qcore-skipped` with the `cause`, a #GError.
 *
 * ## Example launch line
 * |[
 * gst-launch-1.0 qimagesrc location=photos ! qimagedec threads=0 on-error=fail ! fakesink
 * ]|
 */
#include "qc-elements.h"

#include "common/qc-transform.h"
#include "image/qc-image.h"
#include "threads/qc-job-queue.h"
#include "threads/qc-processors.h"

GST_DEBUG_CATEGORY_STATIC(qimagedec_debug);
#define GST_CAT_DEFAULT qimagedec_debug

/* Each thread holds a whole decoded photo, and more of them rarely help. */
#define MAX_AUTOMATIC_THREADS 8

typedef enum {
  ON_ERROR_SKIP,
  ON_ERROR_FAIL,
} OnError;

typedef struct {
  GstBuffer *file;
  QcImage *image;
  GError *damage; /* why the file gave no image */
} Job;

G_DECLARE_FINAL_TYPE(QcImageDec, qc_image_dec, QC, IMAGE_DEC, QcTransform)

struct _QcImageDec {
  QcTransform parent;
  gboolean autorotate;
  OnError on_error;
  guint threads;

  QcJobQueue *jobs;
  guint max_jobs;
  guint64 decoded, skipped;
  gboolean warned_of_bits;
  GError *first_damage; /* held back while the file that it is about may be the only one */
};

G_DEFINE_FINAL_TYPE(QcImageDec, qc_image_dec, QC_TYPE_TRANSFORM)
GST_ELEMENT_REGISTER_DEFINE(qimagedec, "qimagedec", GST_RANK_NONE, qc_image_dec_get_type())

static void
job_free(Job *job)
{
  gst_buffer_unref(job->file);
  g_clear_pointer(&job->image, qc_image_unref);
  g_clear_error(&job->damage);
  g_free(job);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Job, job_free)

/* Fails only if the image must not be skipped. */
static gboolean
decode(gpointer data, gpointer element, GError **error)
{
  QcImageDec *self = element;
  Job *job = data;
  const GError *unreadable = qc_gst_buffer_get_read_error(job->file);

  if (unreadable) {
    job->damage = g_error_copy(unreadable);
  } else {
    g_autoptr(GBytes) bytes =
        qc_gst_buffer_get_bytes(job->file, 0, gst_buffer_get_size(job->file), &job->damage);
    if (bytes)
      job->image = qc_image_decode(bytes, self->autorotate, &job->damage);
    qc_error_name_sample(&job->damage, job->file);
  }
  /* Skipping a good image would make the result depend on the memory that is free. */
  gboolean out_of_memory = g_error_matches(job->damage, G_FILE_ERROR, G_FILE_ERROR_NOMEM);
  if (job->image || (self->on_error == ON_ERROR_SKIP && !out_of_memory))
    return TRUE;
  g_propagate_error(error, g_steal_pointer(&job->damage));
  return FALSE;
}

static GstFlowReturn
queue_input(QcTransform *transform, GstBuffer *buffer)
{
  Job *job = g_new0(Job, 1);

  job->file = gst_buffer_ref(buffer);
  qc_job_queue_push(QC_IMAGE_DEC(transform)->jobs, job);
  return GST_FLOW_OK;
}

static void
report_skipped(QcImageDec *self, const GError *cause)
{
  qc_element_post_warning(self, "skipped %s", cause->message);
  qc_element_post(self, "qcore-skipped", "cause", G_TYPE_ERROR, cause, NULL);
}

/* A dataset's images are all alike in this, so one warning is enough. */
static void
warn_of_lost_bits(QcImageDec *self, const Job *job)
{
  int bits = qc_image_get_file_bits(job->image);

  if (bits <= 8 || self->warned_of_bits)
    return;
  g_autofree char *name = qc_gst_buffer_name_sample(job->file);
  qc_element_post_warning(
      self,
      "%s: has %d bits in each channel, and only the top 8 are used, here and in "
      "any others like it; to keep them all, give the data as .npy",
      name ? name : "an image", bits);
  self->warned_of_bits = TRUE;
}

static GstBuffer *
new_frame(QcImageDec *self, const Job *job)
{
  GstBuffer *frame = gst_buffer_new_wrapped_bytes(qc_image_get_pixels(job->image));
  g_autoptr(GstCaps) caps = gst_caps_new_simple(
      "video/x-raw", "format", G_TYPE_STRING, "RGB", "width", G_TYPE_INT,
      qc_image_get_width(job->image), "height", G_TYPE_INT, qc_image_get_height(job->image),
      "framerate", GST_TYPE_FRACTION, 0, 1, "pixel-aspect-ratio", GST_TYPE_FRACTION, 1, 1, NULL);

  GST_DEBUG_OBJECT(self, "decoded %" GST_PTR_FORMAT, caps);
  warn_of_lost_bits(self, job);
  self->decoded++;
  qc_transform_set_output_caps(QC_TRANSFORM(self), caps);
  qc_buffer_copy_sample(frame, job->file);
  return frame;
}

static GstFlowReturn
generate_output(GstBaseTransform *base, GstBuffer **output)
{
  QcImageDec *self = QC_IMAGE_DEC(base);
  guint least = qc_transform_is_draining(QC_TRANSFORM(self)) ? 1 : self->max_jobs;

  while (!*output && qc_job_queue_get_length(self->jobs) >= least) {
    g_autoptr(Job) job = NULL;
    g_autoptr(GError) error = NULL;

    if (!qc_job_queue_pop(self->jobs, (gpointer *)&job, &error))
      return qc_transform_fail(self, error);
    if (self->first_damage)
      report_skipped(self, self->first_damage);
    g_clear_error(&self->first_damage);

    if (job->image)
      *output = new_frame(self, job);
    else if (self->skipped == 0 && self->decoded == 0)
      self->first_damage = g_steal_pointer(&job->damage);
    else
      report_skipped(self, job->damage);
    self->skipped += job->image == NULL;
  }
  return GST_FLOW_OK;
}

static GstFlowReturn
finish(QcTransform *transform)
{
  QcImageDec *self = QC_IMAGE_DEC(transform);
  g_autoptr(GError) error = g_steal_pointer(&self->first_damage);

  if (!error && self->decoded == 0 && self->skipped > 0)
    error = g_error_new(QC_ERROR, QC_ERROR_INVALID_DATA,
                        "none of the %" G_GUINT64_FORMAT " images could be read", self->skipped);
  return error ? qc_transform_fail(self, error) : GST_FLOW_OK;
}

static gboolean
start(QcTransform *transform, GError **error)
{
  QcImageDec *self = QC_IMAGE_DEC(transform);

  self->max_jobs = qc_resolve_threads(self->threads ? self->threads : MAX_AUTOMATIC_THREADS);
  self->jobs = qc_job_queue_new(self->max_jobs, decode, (GDestroyNotify)job_free, self);
  self->decoded = self->skipped = 0;
  self->warned_of_bits = FALSE;
  return TRUE;
}

static void
stop(QcTransform *transform)
{
  QcImageDec *self = QC_IMAGE_DEC(transform);

  g_clear_pointer(&self->jobs, qc_job_queue_free);
  g_clear_error(&self->first_damage);
}

static void
qc_image_dec_class_init(QcImageDecClass *klass)
{
  static const GEnumValue on_error[] = {
      {ON_ERROR_SKIP, "Warn, and go on to the next image", "skip"},
      {ON_ERROR_FAIL, "Stop with an error", "fail"},
      {0, NULL, NULL},
  };

  GST_DEBUG_CATEGORY_INIT(qimagedec_debug, "qimagedec", 0, "qimagedec");
  qc_element_class_describe(klass, "Image decoder", "Codec/Decoder/Image",
                            "Decodes JPEG, PNG, BMP, TIFF and WebP files, one to a buffer");
  qc_element_class_add_pad(klass, GST_PAD_SINK,
                           QC_GST_IMAGE_CAPS
                           "; image/jpeg; image/png; image/bmp; image/tiff; image/webp");
  qc_element_class_add_pad(klass, GST_PAD_SRC,
                           "video/x-raw, format=RGB, width=[1,MAX], height=[1,MAX], framerate=0/1");
  qc_element_class_add_field(klass, offsetof(QcImageDec, on_error),
                             g_param_spec_enum("on-error", "On error",
                                               "What to do about an unreadable image",
                                               g_enum_register_static("QcOnError", on_error),
                                               ON_ERROR_SKIP, QC_PARAM_READY));
  qc_element_class_add_field(klass, offsetof(QcImageDec, autorotate),
                             g_param_spec_boolean("autorotate", "Autorotate",
                                                  "Applies the EXIF orientation", TRUE,
                                                  QC_PARAM_READY));
  qc_element_class_add_field(
      klass, offsetof(QcImageDec, threads),
      g_param_spec_uint("threads", "Threads",
                        "Images to decode at once, which delays the output by as many; 0 is "
                        "one for each processor, up to " G_STRINGIFY(MAX_AUTOMATIC_THREADS),
                        0, QC_MAX_THREADS, 1, QC_PARAM_READY));
  GST_BASE_TRANSFORM_CLASS(klass)->transform_caps = qc_transform_caps_to_template;
  GST_BASE_TRANSFORM_CLASS(klass)->generate_output = generate_output;
  QC_TRANSFORM_CLASS(klass)->start = start;
  QC_TRANSFORM_CLASS(klass)->stop = stop;
  QC_TRANSFORM_CLASS(klass)->queue_input = queue_input;
  QC_TRANSFORM_CLASS(klass)->finish = finish;
}

static void
qc_image_dec_init(QcImageDec *self)
{
}
