#include "qc-elements.h"

#include "image/qc-image.h"

/* Each thread holds a whole decoded photo, and more of them rarely help. */
#define MAX_AUTOMATIC_THREADS 8

typedef enum {
  ON_ERROR_SKIP,
  ON_ERROR_FAIL,
} OnError;

typedef struct {
  GstBuffer *file;
  QcImage *image;
  GError *error;
  GAsyncQueue *done;
} Task;

struct _QcImageDec {
  QcStage parent;
  gboolean autorotate;
  OnError on_error;
  guint threads;
  GThreadPool *pool; /* NULL with one thread */
  GQueue tasks;      /* oldest first */
  guint64 decoded, skipped;
  GError *first_error; /* held back while the file that it is about may be the only one */
};

G_DEFINE_FINAL_TYPE(QcImageDec, qc_image_dec, QC_TYPE_STAGE)

static void
task_free(Task *task)
{
  gst_buffer_unref(task->file);
  g_clear_pointer(&task->image, qc_image_unref);
  g_clear_error(&task->error);
  g_async_queue_unref(task->done);
  g_free(task);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(Task, task_free)

static void
decode(gpointer data, gpointer element)
{
  Task *task = data;
  const GError *unreadable = qc_gst_buffer_get_read_error(task->file);
  g_autoptr(GAsyncQueue) done = g_async_queue_ref(task->done);

  if (unreadable) {
    task->error = g_error_copy(unreadable);
  } else {
    g_autoptr(GBytes) bytes =
        qc_gst_buffer_get_bytes(task->file, 0, gst_buffer_get_size(task->file), &task->error);
    if (bytes)
      task->image = qc_image_decode(bytes, QC_IMAGE_DEC(element)->autorotate, &task->error);
    if (!task->image)
      qc_blame_sample(task->file, &task->error);
  }
  g_async_queue_push(done, task);
}

static void
report_skipped(QcImageDec *self, const GError *cause)
{
  qc_element_post_warning(self, "skipped %s", cause->message);
  qc_element_post(self, "qcore-skipped", "cause", G_TYPE_ERROR, cause, NULL);
}

static void
push_image(QcImageDec *self, const Task *task)
{
  g_autoptr(GstCaps) caps = gst_caps_new_simple(
      "video/x-raw", "format", G_TYPE_STRING, "RGB", "width", G_TYPE_INT,
      qc_image_get_width(task->image), "height", G_TYPE_INT, qc_image_get_height(task->image),
      "framerate", GST_TYPE_FRACTION, 0, 1, "pixel-aspect-ratio", GST_TYPE_FRACTION, 1, 1, NULL);

  self->decoded++;
  qc_stage_push(QC_STAGE(self), caps,
                gst_buffer_new_wrapped_bytes(qc_image_get_pixels(task->image)), task->file);
}

static gboolean
finish_oldest(QcImageDec *self, GError **error)
{
  g_autoptr(Task) task = g_queue_pop_head(&self->tasks);

  g_async_queue_pop(task->done);
  if (self->first_error)
    report_skipped(self, self->first_error);
  g_clear_error(&self->first_error);

  if (task->image) {
    push_image(self, task);
  } else if (self->on_error == ON_ERROR_FAIL) {
    g_propagate_error(error, g_steal_pointer(&task->error));
    return FALSE;
  } else if (self->skipped++ == 0 && self->decoded == 0) {
    self->first_error = g_steal_pointer(&task->error);
  } else {
    report_skipped(self, task->error);
  }
  return TRUE;
}

static gboolean
process(QcStage *stage, GstBuffer *buffer, GstCaps *caps, GError **error)
{
  QcImageDec *self = QC_IMAGE_DEC(stage);
  Task *task = g_new(Task, 1);

  *task = (Task){.file = gst_buffer_ref(buffer), .done = g_async_queue_new()};
  g_queue_push_tail(&self->tasks, task);
  if (self->pool)
    g_thread_pool_push(self->pool, task, NULL);
  else
    decode(task, self);
  return self->tasks.length < self->threads || finish_oldest(self, error);
}

static gboolean
drain(QcStage *stage, GError **error)
{
  QcImageDec *self = QC_IMAGE_DEC(stage);

  while (self->tasks.length > 0)
    if (!finish_oldest(self, error))
      return FALSE;
  return TRUE;
}

static gboolean
finish(QcStage *stage, GError **error)
{
  QcImageDec *self = QC_IMAGE_DEC(stage);

  if (self->first_error) {
    g_propagate_error(error, g_steal_pointer(&self->first_error));
    return FALSE;
  }
  if (self->decoded == 0 && self->skipped > 0)
    return qc_fail(error, QC_ERROR_INVALID_DATA,
                   "none of the %" G_GUINT64_FORMAT " images could be read", self->skipped);
  return TRUE;
}

static gboolean
start(QcStage *stage, GError **error)
{
  QcImageDec *self = QC_IMAGE_DEC(stage);

  g_object_get(self, "autorotate", &self->autorotate, "on-error", &self->on_error, "threads",
               &self->threads, NULL);
  if (self->threads == 0)
    self->threads = MIN(g_get_num_processors(), MAX_AUTOMATIC_THREADS);
  self->decoded = self->skipped = 0;
  if (self->threads == 1)
    return TRUE;
  self->pool = g_thread_pool_new(decode, self, self->threads, TRUE, error);
  return self->pool && !*error;
}

static void
stop(QcStage *stage)
{
  QcImageDec *self = QC_IMAGE_DEC(stage);

  if (self->pool)
    g_thread_pool_free(g_steal_pointer(&self->pool), TRUE, TRUE);
  g_queue_clear_full(&self->tasks, (GDestroyNotify)task_free);
  g_clear_error(&self->first_error);
}

static void
qc_image_dec_class_init(QcImageDecClass *klass)
{
  static const GEnumValue on_error[] = {
      {ON_ERROR_SKIP, "Warn, and go on to the next image", "skip"},
      {ON_ERROR_FAIL, "Stop with an error", "fail"},
      {0, NULL, NULL},
  };

  qc_element_class_describe(klass, "Image decoder", "Codec/Decoder/Image",
                            "Decodes JPEG, PNG, BMP, TIFF and WebP files, one to a buffer");
  qc_element_class_add_pad(klass, GST_PAD_SINK,
                           QC_GST_IMAGE_CAPS
                           "; image/jpeg; image/png; image/bmp; image/tiff; image/webp");
  qc_element_class_add_pad(klass, GST_PAD_SRC,
                           "video/x-raw, format=RGB, width=[1,MAX], height=[1,MAX], framerate=0/1");
  qc_element_class_add_property(
      klass, g_param_spec_enum("on-error", "On error", "What to do about an unreadable image",
                               g_enum_register_static("QcOnError", on_error), ON_ERROR_SKIP,
                               QC_PARAM_FLAGS));
  qc_element_class_add_property(klass, g_param_spec_boolean("autorotate", "Autorotate",
                                                            "Applies the EXIF orientation", TRUE,
                                                            QC_PARAM_FLAGS));
  qc_element_class_add_property(
      klass, g_param_spec_uint("threads", "Threads",
                               "Images to decode at once, which delays the output by as many; 0 is "
                               "one per core, up to " G_STRINGIFY(MAX_AUTOMATIC_THREADS),
                               0, QC_MAX_THREADS, 1, QC_PARAM_FLAGS));
  QC_STAGE_CLASS(klass)->start = start;
  QC_STAGE_CLASS(klass)->stop = stop;
  QC_STAGE_CLASS(klass)->process = process;
  QC_STAGE_CLASS(klass)->drain = drain;
  QC_STAGE_CLASS(klass)->finish = finish;
}

static void
qc_image_dec_init(QcImageDec *self)
{
}
