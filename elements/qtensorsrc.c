/**
 * SECTION:element-qtensorsrc
 * @title: qtensorsrc
 *
 * Reads `.npy` files, one for each input of the model downstream, and gives one sample to a buffer.
 *
 * ## Example launch line
 * |[
 * gst-launch-1.0 qtensorsrc location=x.npy ! qexec model=net.onnx ! qtensorsink location=y.npy
 * ]|
 */
#include "qc-elements.h"

#include "common/qc-model-support.h"
#include "common/qc-preprocess-support.h"
#include "common/qc-source.h"
#include "image/qc-npy.h"

GST_DEBUG_CATEGORY_STATIC(qtensorsrc_debug);
#define GST_CAT_DEFAULT qtensorsrc_debug

G_DECLARE_FINAL_TYPE(QcTensorSrc, qc_tensor_src, QC, TENSOR_SRC, QcSource)

struct _QcTensorSrc {
  QcSource parent;
  char *location;
  QcPreprocessOptions *options;

  GStrv paths;
  GPtrArray *readers;
  QcPreprocess *description; /* how the files were made, if the properties say */
};

G_DEFINE_FINAL_TYPE(QcTensorSrc, qc_tensor_src, QC_TYPE_SOURCE)
GST_ELEMENT_REGISTER_DEFINE(qtensorsrc, "qtensorsrc", GST_RANK_NONE, qc_tensor_src_get_type())

static gboolean
check_one_file_per_input(QcModel *model, guint n_files, GError **error)
{
  guint n_inputs = qc_model_get_n_inputs(model);
  g_autoptr(GString) names = g_string_new(NULL);

  if (n_files == n_inputs)
    return TRUE;
  for (guint i = 0; i < n_inputs; i++)
    g_string_append_printf(names, "%s'%s'", i ? ", " : "",
                           qc_tensor_info_get_name(qc_model_get_input(model, i)));
  return qc_fail(error, QC_ERROR_MISMATCH,
                 "%s: takes one .npy file for each input (%s), but got %u",
                 qc_model_get_name(model), names->str, n_files);
}

/* `model` may be NULL. */
static gboolean
open_files(QcTensorSrc *self, QcModel *model, guint64 *length, GError **error)
{
  guint n_files = g_strv_length(self->paths);

  if (n_files > QC_GST_MAX_TENSORS)
    return qc_fail(error, QC_ERROR_LIMIT, "%u .npy files are given; the limit is %d", n_files,
                   QC_GST_MAX_TENSORS);
  if (model && !check_one_file_per_input(model, n_files, error))
    return FALSE;
  self->readers = g_ptr_array_new_with_free_func((GDestroyNotify)qc_npy_reader_free);
  for (guint i = 0; i < n_files; i++) {
    QcNpyReader *reader = qc_npy_reader_open(self->paths[i], error);
    if (!reader)
      return FALSE;
    g_ptr_array_add(self->readers, reader);
    if (model)
      qc_npy_reader_fit(reader, qc_model_get_input(model, i));

    guint64 count = qc_npy_reader_get_n_samples(reader);
    GST_DEBUG_OBJECT(self, "%s has %" G_GUINT64_FORMAT " samples", self->paths[i], count);
    if (i > 0 && count != *length)
      return qc_fail(error, QC_ERROR_MISMATCH,
                     "%s: has %" G_GUINT64_FORMAT " samples, but %s has %" G_GUINT64_FORMAT,
                     self->paths[i], count, self->paths[0], *length);
    *length = count;
  }
  return TRUE;
}

static gboolean
describe_origin(QcTensorSrc *self, GPtrArray *models, GError **error)
{
  g_autoptr(QcPreprocess) settings = qc_element_read_preprocess(self, self->options, error);

  if (!settings || qc_preprocess_is_empty(settings))
    return settings != NULL;
  self->description =
      qc_preprocess_resolve_for(settings, (QcModel **)models->pdata, models->len, NULL, error);
  if (self->description)
    qc_element_post_warning(self, "%s is fed as it is; the preprocessing is recorded, not applied",
                            self->paths[0]);
  return self->description != NULL;
}

static gboolean
start(QcSource *source, guint64 *length, GError **error)
{
  QcTensorSrc *self = QC_TENSOR_SRC(source);
  g_autoptr(GPtrArray) models = qc_pad_ask_consumers(GST_BASE_SRC_PAD(self));

  if (!qc_element_require(self, "location", self->location, error))
    return FALSE;
  self->paths = qc_gst_paths_split(self->location);
  return qc_gst_pad_protect_inputs(GST_BASE_SRC_PAD(self), (const char **)self->paths, error) &&
         open_files(self, models->len > 0 ? models->pdata[0] : NULL, length, error) &&
         describe_origin(self, models, error);
}

static void
stop(QcSource *source)
{
  QcTensorSrc *self = QC_TENSOR_SRC(source);

  g_clear_pointer(&self->paths, g_strfreev);
  g_clear_pointer(&self->readers, g_ptr_array_unref);
  g_clear_pointer(&self->description, qc_preprocess_unref);
}

static GstBuffer *
read_sample(QcSource *source, guint64 index, GError **error)
{
  QcTensorSrc *self = QC_TENSOR_SRC(source);
  g_autoptr(GPtrArray) tensors = g_ptr_array_new_with_free_func((GDestroyNotify)qc_tensor_unref);

  for (guint i = 0; i < self->readers->len; i++) {
    QcTensor *tensor = qc_npy_reader_read(self->readers->pdata[i], index, error);
    if (!tensor)
      return NULL;
    g_ptr_array_add(tensors, tensor);
  }
  if (index == 0) {
    g_autoptr(GstCaps) caps = qc_gst_caps_new_tensors((QcTensor **)tensors->pdata, tensors->len);
    gst_base_src_set_caps(GST_BASE_SRC(self), caps);
    if (self->description)
      gst_pad_push_event(GST_BASE_SRC_PAD(self), qc_gst_event_new_preprocess(self->description));
  }

  GstBuffer *buffer = qc_gst_buffer_new_tensors((QcTensor **)tensors->pdata, tensors->len);
  qc_gst_buffer_set_sample(buffer, self->paths[0], index, -1);
  return buffer;
}

/* The files decide the caps, which go out with the first sample. */
static gboolean
negotiate(GstBaseSrc *source)
{
  return TRUE;
}

static void
qc_tensor_src_class_init(QcTensorSrcClass *klass)
{
  GST_DEBUG_CATEGORY_INIT(qtensorsrc_debug, "qtensorsrc", 0, "qtensorsrc");
  qc_element_class_describe(klass, "Tensor source", "Source/File",
                            "Reads samples from .npy files. The preprocessing properties say how "
                            "the files were made, and change no value");
  qc_element_class_add_pad(klass, GST_PAD_SRC, QC_GST_TENSORS_CAPS);
  qc_element_class_add_string(klass, offsetof(QcTensorSrc, location), "location", "Location",
                              "One .npy file for each input of the model, with commas");
  qc_element_class_mirror(klass, offsetof(QcTensorSrc, options), QC_TYPE_PREPROCESS_OPTIONS);
  GST_BASE_SRC_CLASS(klass)->negotiate = negotiate;
  QC_SOURCE_CLASS(klass)->start = start;
  QC_SOURCE_CLASS(klass)->stop = stop;
  QC_SOURCE_CLASS(klass)->read = read_sample;
}

static void
qc_tensor_src_init(QcTensorSrc *self)
{
  self->options = g_object_new(QC_TYPE_PREPROCESS_OPTIONS, NULL);
}
