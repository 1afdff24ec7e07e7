/**
 * SECTION:element-qimagesink
 * @title: qimagesink
 *
 * Writes pictures. A `location` that ends in .jpg, .jpeg or .png takes one, at the end of the
 * stream. Any other is a folder, in which each becomes a JPEG file with its source's name as it
 * arrives. It posts `qcore-written` with the `location`.
 *
 * ## Example launch line
 * |[
 * gst-launch-1.0 qimagesrc location=photos ! qimagedec ! qinfer model=detector.onnx ! qoverlay \
 *     ! qimagesink location=drawn
 * ]|
 */
#include "qc-elements.h"

#include <errno.h>
#include <gdk-pixbuf/gdk-pixbuf.h>
#include <gst/video/video.h>

#include "base/qc-file.h"
#include "common/qc-sink.h"

GST_DEBUG_CATEGORY_STATIC(qimagesink_debug);
#define GST_CAT_DEFAULT qimagesink_debug

#define JPEG_QUALITY "90"

G_DECLARE_FINAL_TYPE(QcImageSink, qc_image_sink, QC, IMAGE_SINK, QcSink)

struct _QcImageSink {
  QcSink parent;
  char *location_property;

  char *location;    /* as it was at the start */
  QcOutput *single;  /* the one picture, until the stream ends */
  GHashTable *names; /* of the files written into a folder */
};

G_DEFINE_FINAL_TYPE(QcImageSink, qc_image_sink, QC_TYPE_SINK)
GST_ELEMENT_REGISTER_DEFINE(qimagesink, "qimagesink", GST_RANK_NONE, qc_image_sink_get_type())

/* gdk-pixbuf's name for the type of file; NULL for a folder. */
static const char *
find_type(const char *location)
{
  g_autofree char *name = g_ascii_strdown(location, -1);

  if (g_str_has_suffix(name, ".png"))
    return "png";
  return g_str_has_suffix(name, ".jpg") || g_str_has_suffix(name, ".jpeg") ? "jpeg" : NULL;
}

static gboolean
start(QcSink *sink, GError **error)
{
  QcImageSink *self = QC_IMAGE_SINK(sink);

  self->location = qc_element_dup_string(self, &self->location_property);
  self->names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
  if (!qc_element_require(self, "location", self->location, error))
    return FALSE;
  return !find_type(self->location) || qc_file_check_writable(self->location, error);
}

static void
stop(QcSink *sink)
{
  QcImageSink *self = QC_IMAGE_SINK(sink);

  g_clear_pointer(&self->location, g_free);
  g_clear_pointer(&self->single, qc_output_free);
  g_clear_pointer(&self->names, g_hash_table_unref);
}

static gboolean
append(const char *data, gsize size, GError **error, gpointer output)
{
  return qc_output_append(output, data, size, error);
}

static QcOutput *
encode(QcImageSink *self, GstBuffer *buffer, const char *path, GError **error)
{
  g_autoptr(GstCaps) caps = gst_pad_get_current_caps(GST_BASE_SINK_PAD(self));
  g_autoptr(QcOutput) output = qc_output_open(path, error);
  const char *type = find_type(path);
  GstVideoInfo info;
  GstVideoFrame frame;

  if (!output)
    return NULL;
  if (!caps || !gst_video_info_from_caps(&info, caps) ||
      !gst_video_frame_map(&frame, &info, buffer, GST_MAP_READ)) {
    g_set_error(error, QC_ERROR, QC_ERROR_INVALID_DATA, "%s: the frame does not match its caps",
                path);
    return NULL;
  }

  g_autoptr(GdkPixbuf) pixbuf = gdk_pixbuf_new_from_data(
      GST_VIDEO_FRAME_PLANE_DATA(&frame, 0), GDK_COLORSPACE_RGB, FALSE, 8, info.width, info.height,
      GST_VIDEO_FRAME_PLANE_STRIDE(&frame, 0), NULL, NULL);
  gboolean saved =
      gdk_pixbuf_save_to_callback(pixbuf, append, output, type, error,
                                  g_str_equal(type, "jpeg") ? "quality" : NULL, JPEG_QUALITY, NULL);
  gst_video_frame_unmap(&frame);
  GST_DEBUG_OBJECT(self, "encoded %s", path);
  return saved ? g_steal_pointer(&output) : NULL;
}

/* The pictures take their sources' names, so they could replace them. */
static gboolean
prepare_folder(const QcImageSink *self, QcDataset *dataset, GError **error)
{
  for (guint i = 0; dataset && i < qc_dataset_get_length(dataset); i++) {
    g_autofree char *folder = g_path_get_dirname(qc_dataset_get_path(dataset, i));
    if (qc_file_is_same(folder, self->location))
      return qc_fail(error, QC_ERROR_MISMATCH, "%s: is also an input; choose another output",
                     self->location);
  }
  if (g_mkdir_with_parents(self->location, 0777) == 0)
    return TRUE;

  int code = errno;
  g_set_error(error, G_FILE_ERROR, g_file_error_from_errno(code),
              "%s: the folder cannot be made: %s", self->location, g_strerror(code));
  return FALSE;
}

/* Sources in different folders may share a name. */
static char *
choose_path(QcImageSink *self, GstBuffer *buffer)
{
  const char *source;

  qc_gst_buffer_get_sample(buffer, &source, NULL, NULL);
  g_autofree char *stem = source ? g_path_get_basename(source)
                                 : g_strdup_printf("%06u", g_hash_table_size(self->names));
  char *ending = strrchr(stem, '.');
  if (ending && ending > stem)
    *ending = '\0';

  char *name = g_strconcat(stem, ".jpg", NULL);
  for (guint copy = 2; g_hash_table_contains(self->names, name); copy++) {
    g_free(name);
    name = g_strdup_printf("%s-%u.jpg", stem, copy);
  }
  g_hash_table_add(self->names, name);
  return g_build_filename(self->location, name, NULL);
}

static gboolean
write_picture(QcSink *sink, GstBuffer *buffer, GError **error)
{
  QcImageSink *self = QC_IMAGE_SINK(sink);

  if (self->single)
    return qc_fail(error, QC_ERROR_MISMATCH, "%s: takes one picture; name a folder for several",
                   self->location);
  if (find_type(self->location)) {
    self->single = encode(self, buffer, self->location, error);
    return self->single != NULL;
  }
  if (g_hash_table_size(self->names) == 0 &&
      !prepare_folder(self, qc_gst_buffer_get_dataset(buffer), error))
    return FALSE;

  g_autofree char *path = choose_path(self, buffer);
  g_autoptr(QcOutput) output = encode(self, buffer, path, error);
  return output && qc_output_commit(output, error);
}

static gboolean
finish(QcSink *sink, GError **error)
{
  QcImageSink *self = QC_IMAGE_SINK(sink);
  g_autoptr(QcOutput) single = g_steal_pointer(&self->single);

  if (single && !qc_output_commit(single, error))
    return FALSE;
  if (single || g_hash_table_size(self->names) > 0)
    qc_sink_post_written(sink, self->location, NULL);
  return TRUE;
}

static void
answer(QcSink *sink, GstQuery *query)
{
  g_autofree char *location = qc_element_dup_string(sink, &QC_IMAGE_SINK(sink)->location_property);

  if (location && qc_gst_query_is_inputs(query))
    qc_gst_query_declare_output(query, location);
}

static void
qc_image_sink_class_init(QcImageSinkClass *klass)
{
  GST_DEBUG_CATEGORY_INIT(qimagesink_debug, "qimagesink", 0, "qimagesink");
  qc_element_class_describe(klass, "Picture sink", "Sink/File",
                            "Writes frames as JPEG or PNG files");
  qc_element_class_add_pad(klass, GST_PAD_SINK, GST_VIDEO_CAPS_MAKE("RGB"));
  qc_element_class_add_string(klass, offsetof(QcImageSink, location_property), "location",
                              "Location",
                              "A .jpg or .png file for one picture, or a folder for several");
  QC_SINK_CLASS(klass)->start = start;
  QC_SINK_CLASS(klass)->stop = stop;
  QC_SINK_CLASS(klass)->write = write_picture;
  QC_SINK_CLASS(klass)->finish = finish;
  QC_SINK_CLASS(klass)->answer = answer;
}

static void
qc_image_sink_init(QcImageSink *self)
{
}
