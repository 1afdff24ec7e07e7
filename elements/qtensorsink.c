/**
 * SECTION:element-qtensorsink
 * @title: qtensorsink
 *
 * Writes each tensor of the stream to an `.npy` file. The files appear at the end of the stream,
 * each with a message `qcore-written` that has its `location`.
 *
 * ## Example launch line
 * |[
 * gst-launch-1.0 qimagesrc location=photos ! qimagedec ! qpreprocess model=net.onnx \
 *     ! qtensorsink location=x.npy
 * ]|
 */
#include "qc-elements.h"

#include <errno.h>
#include <glib/gstdio.h>

#include "base/qc-file.h"
#include "common/qc-sink.h"
#include "image/qc-npy.h"

GST_DEBUG_CATEGORY_STATIC(qtensorsink_debug);
#define GST_CAT_DEFAULT qtensorsink_debug

G_DECLARE_FINAL_TYPE(QcTensorSink, qc_tensor_sink, QC, TENSOR_SINK, QcSink)

struct _QcTensorSink {
  QcSink parent;
  char *location_property;

  char *location; /* as it was at the start */
  GStrv paths;
  GPtrArray *writers;
  GSList *new_folders; /* innermost first */
};

G_DEFINE_FINAL_TYPE(QcTensorSink, qc_tensor_sink, QC_TYPE_SINK)
GST_ELEMENT_REGISTER_DEFINE(qtensorsink, "qtensorsink", GST_RANK_NONE, qc_tensor_sink_get_type())

static gboolean
is_folder(const char *location)
{
  return g_str_has_suffix(location, G_DIR_SEPARATOR_S) || g_file_test(location, G_FILE_TEST_IS_DIR);
}

/* A folder takes any number of tensors; a list of files gives its own number. */
static GStrv
list_files(const char *location, guint n_tensors)
{
  if (!is_folder(location))
    return qc_gst_paths_split(location);

  GStrv paths = g_new0(char *, n_tensors + 1);
  for (guint i = 0; i < n_tensors; i++) {
    g_autofree char *name = g_strdup_printf("output_%u.npy", i);
    paths[i] = g_build_filename(location, name, NULL);
  }
  return paths;
}

static gboolean
make_folder(QcTensorSink *self, const char *folder, GError **error)
{
  g_autofree char *parent = g_path_get_dirname(folder);

  if (!g_file_test(parent, G_FILE_TEST_EXISTS) && !make_folder(self, parent, error))
    return FALSE;
  if (g_mkdir(folder, 0777) == 0)
    self->new_folders = g_slist_prepend(self->new_folders, g_strdup(folder));

  int code = errno;
  if (g_file_test(folder, G_FILE_TEST_IS_DIR))
    return TRUE;
  g_set_error(error, G_FILE_ERROR, g_file_error_from_errno(code),
              "%s: the folder cannot be made: %s", folder, g_strerror(code));
  return FALSE;
}

/* Those that hold finished files stay. */
static void
remove_new_folders(QcTensorSink *self)
{
  for (GSList *folder = self->new_folders; folder; folder = folder->next)
    g_rmdir(folder->data);
  g_clear_slist(&self->new_folders, g_free);
}

static gboolean
prepare_place(QcTensorSink *self, GError **error)
{
  return !is_folder(self->location) || make_folder(self, self->location, error);
}

/* Nothing is left on disk until data comes, so a program that is killed early leaves no trace. */
static gboolean
start(QcSink *sink, GError **error)
{
  QcTensorSink *self = QC_TENSOR_SINK(sink);

  self->location = qc_element_dup_string(self, &self->location_property);
  if (!qc_element_require(self, "location", self->location, error) || !prepare_place(self, error))
    return FALSE;

  g_auto(GStrv) paths = list_files(self->location, 1);
  for (guint i = 0; paths[i]; i++)
    if (!qc_file_check_writable(paths[i], error))
      return FALSE;
  remove_new_folders(self);
  return TRUE;
}

static void
stop(QcSink *sink)
{
  QcTensorSink *self = QC_TENSOR_SINK(sink);

  g_clear_pointer(&self->location, g_free);
  g_clear_pointer(&self->paths, g_strfreev);
  g_clear_pointer(&self->writers, g_ptr_array_unref);
  remove_new_folders(self);
}

static gboolean
open_files(QcTensorSink *self, guint n_tensors, GError **error)
{
  self->paths = list_files(self->location, n_tensors);
  self->writers = g_ptr_array_new_with_free_func((GDestroyNotify)qc_npy_writer_free);
  if (!prepare_place(self, error))
    return FALSE;
  for (guint i = 0; self->paths[i]; i++) {
    QcNpyWriter *writer = qc_npy_writer_open(self->paths[i], error);
    if (!writer)
      return FALSE;
    qc_npy_writer_allow_ragged(writer);
    GST_DEBUG_OBJECT(self, "writing %s", self->paths[i]);
    g_ptr_array_add(self->writers, writer);
  }
  return TRUE;
}

static gboolean
write_sample(QcSink *sink, GstBuffer *buffer, GError **error)
{
  QcTensorSink *self = QC_TENSOR_SINK(sink);
  g_autoptr(GstCaps) caps = gst_pad_get_current_caps(GST_BASE_SINK_PAD(sink));
  g_autoptr(GPtrArray) tensors = qc_gst_buffer_get_tensors(buffer, caps, error);

  if (!tensors || (!self->writers && !open_files(self, tensors->len, error)))
    return FALSE;
  if (tensors->len != self->writers->len)
    return qc_fail(error, QC_ERROR_MISMATCH,
                   "%s: the stream has %u tensors; name a file for each, or a folder ending in '/'",
                   self->location, tensors->len);
  for (guint i = 0; i < tensors->len; i++) {
    QcArray samples = qc_tensor_array(tensors->pdata[i]);
    if (!qc_npy_writer_append(self->writers->pdata[i], &samples, error))
      return FALSE;
  }
  return TRUE;
}

static gboolean
finish(QcSink *sink, GError **error)
{
  QcTensorSink *self = QC_TENSOR_SINK(sink);

  if (!self->writers)
    return qc_fail(error, QC_ERROR_INVALID_DATA, "%s: was not written: there were no samples",
                   self->location);
  for (guint i = 0; i < self->writers->len; i++) {
    if (!qc_npy_writer_commit(self->writers->pdata[i], error))
      return FALSE;
    qc_sink_post_written(sink, self->paths[i], NULL);
  }
  /* After a seek, the files start afresh. */
  g_clear_pointer(&self->writers, g_ptr_array_unref);
  g_clear_pointer(&self->paths, g_strfreev);
  return TRUE;
}

static void
answer(QcSink *sink, GstQuery *query)
{
  g_autofree char *location = qc_element_dup_string(sink, &QC_TENSOR_SINK(sink)->location_property);

  if (!location || !qc_gst_query_is_inputs(query))
    return;
  g_auto(GStrv) paths = list_files(location, QC_GST_MAX_TENSORS);
  for (guint i = 0; paths[i]; i++)
    qc_gst_query_declare_output(query, paths[i]);
}

static void
qc_tensor_sink_class_init(QcTensorSinkClass *klass)
{
  GST_DEBUG_CATEGORY_INIT(qtensorsink_debug, "qtensorsink", 0, "qtensorsink");
  qc_element_class_describe(klass, "Tensor sink", "Sink/File",
                            "Writes .npy files, with the samples joined along axis 0");
  qc_element_class_add_pad(klass, GST_PAD_SINK, QC_GST_TENSORS_CAPS);
  qc_element_class_add_string(klass, offsetof(QcTensorSink, location_property), "location",
                              "Location",
                              "One .npy file for each tensor, with commas; or a folder, which "
                              "exists or ends in '/', for output_0.npy, output_1.npy and so on");
  QC_SINK_CLASS(klass)->start = start;
  QC_SINK_CLASS(klass)->stop = stop;
  QC_SINK_CLASS(klass)->write = write_sample;
  QC_SINK_CLASS(klass)->finish = finish;
  QC_SINK_CLASS(klass)->answer = answer;
}

static void
qc_tensor_sink_init(QcTensorSink *self)
{
}
