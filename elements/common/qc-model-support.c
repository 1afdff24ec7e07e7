#include "common/qc-model-support.h"

void
qc_element_class_add_model(gpointer klass, const char *path_property, const char *blurb)
{
  qc_element_class_add_string(klass, path_property, "Model file", blurb);
  qc_element_class_add_property(
      klass, g_param_spec_object("model-object", "Model object",
                                 "A model that is already loaded, used in place of the file",
                                 QC_TYPE_MODEL, QC_PARAM_FLAGS));
  qc_element_class_add_string(klass, "input-shape", "Input shape",
                              "Fixes a dynamic input, as in 1x3x48x192; for several inputs, with "
                              "commas between, in order or as name:shape");
}

QcModel *
qc_element_load_model(gpointer element, const char *path_property, GError **error)
{
  g_autoptr(QcModel) model = NULL;
  g_autofree char *shape = NULL;
  g_autoptr(GstPad) src_pad = gst_element_get_static_pad(element, "src");

  g_object_get(element, "model-object", &model, "input-shape", &shape, NULL);
  if (!model) {
    g_autofree char *path = qc_element_require(element, path_property, error);
    model = path ? qc_model_load(path, error) : NULL;
  }
  if (!model || !qc_gst_pad_protect_inputs(src_pad, qc_model_get_files(model), error))
    return NULL;
  return shape ? qc_model_with_input_shape(model, shape, error) : g_steal_pointer(&model);
}

void
qc_element_class_add_backend(gpointer klass)
{
  qc_element_class_add_property(
      klass,
      g_param_spec_string("backend", "Backend", "What runs the model: auto, cpu, vulkan or cuda",
                          "auto", QC_PARAM_FLAGS));
  qc_element_class_add_property(klass, g_param_spec_uint("threads", "Threads",
                                                         "Threads to use; 0 is one per core", 0,
                                                         QC_MAX_THREADS, 0, QC_PARAM_FLAGS));
}

GPtrArray *
qc_pad_ask_consumers(GstPad *src_pad)
{
  g_autoptr(GstQuery) query = qc_gst_query_new_consumers();

  gst_pad_peer_query(src_pad, query);
  return g_ptr_array_ref(qc_gst_query_get_consumers(query));
}

gboolean
qc_pad_ask_needs(GstPad *src_pad, QcModel *model, QcNeeds *needs, GError **error)
{
  g_autoptr(GstQuery) query = qc_gst_query_new_needs(model);

  gst_pad_peer_query(src_pad, query);
  return qc_gst_query_get_needs(query, needs, error);
}

gboolean
qc_pad_answer_as_consumer(GstPad *sink_pad, GstQuery *query, QcModel *const *model)
{
  GstObject *element = GST_OBJECT_PARENT(sink_pad);

  if (!qc_gst_query_is_consumers(query))
    return gst_pad_query_default(sink_pad, element, query);

  g_autoptr(QcModel) held = qc_element_acquire(element, model);
  if (held)
    qc_gst_query_add_consumer(query, held);
  return FALSE;
}

GPtrArray *
qc_buffer_get_inputs(GstBuffer *buffer, GstCaps *caps, QcModel *model, GError **error)
{
  GPtrArray *tensors = qc_gst_buffer_get_tensors(buffer, caps, error);

  for (guint i = 0; tensors && i < MIN(tensors->len, qc_model_get_n_inputs(model)); i++) {
    QcTensor *tensor = tensors->pdata[i];
    gsize rank, wanted, padding = 0;
    const gint64 *dims = qc_tensor_get_dims(tensor, &rank);

    qc_tensor_info_get_dims(qc_model_get_input(model, i), &wanted);
    while (wanted > 0 && rank - padding > wanted && dims[padding] == 1)
      padding++;
    if (padding > 0) {
      tensors->pdata[i] = qc_tensor_new(qc_tensor_get_dtype(tensor), dims + padding, rank - padding,
                                        qc_tensor_get_bytes(tensor), NULL);
      qc_tensor_unref(tensor);
    }
  }
  return tensors;
}

QcModel *
qc_buffer_require_model(GstBuffer *buffer, GError **error)
{
  QcModel *model = qc_gst_buffer_get_model(buffer);

  if (!model)
    g_set_error(error, QC_ERROR, QC_ERROR_INVALID_DATA, "a buffer refers to no model");
  return model;
}
