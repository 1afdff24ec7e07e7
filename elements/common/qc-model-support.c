#include "common/qc-model-support.h"

void
qc_element_class_add_model(gpointer klass, gsize offset, const char *path_property,
                           const char *blurb, GParamFlags flags)
{
  qc_element_class_add_field(klass, offset + offsetof(QcModelProperties, path),
                             g_param_spec_string(path_property, "Model file", blurb, NULL, flags));
  qc_element_class_add_field(
      klass, offset + offsetof(QcModelProperties, object),
      g_param_spec_object("model-object", "Model object",
                          "A model that is already loaded, used in place of the file",
                          QC_TYPE_MODEL, flags));
  qc_element_class_add_string(klass, offset + offsetof(QcModelProperties, input_shape),
                              "input-shape", "Input shape",
                              "Fixes a dynamic input, as in 1x3x48x192; for several inputs, with "
                              "commas between, in order or as name:shape");
  qc_element_class_add_string(klass, offset + offsetof(QcModelProperties, outputs), "outputs",
                              "Outputs",
                              "Cuts the model at these tensors, named with commas between");
}

QcModel *
qc_element_load_model(gpointer element, const QcModelProperties *source, const char *path_property,
                      GError **error)
{
  g_autoptr(QcModel) model = qc_element_dup_object(element, &source->object);
  g_autofree char *path = qc_element_dup_string(element, &source->path);
  g_autofree char *shape = qc_element_dup_string(element, &source->input_shape);
  g_autofree char *outputs = qc_element_dup_string(element, &source->outputs);
  g_autoptr(GstPad) src_pad = gst_element_get_static_pad(element, "src");

  if (!model && qc_element_require(element, path_property, path, error))
    model = qc_model_load(path, error);
  if (!model || (src_pad && !qc_gst_pad_protect_inputs(src_pad, qc_model_get_files(model), error)))
    return NULL;
  if (outputs) {
    g_autoptr(QcModel) whole = g_steal_pointer(&model);
    model = qc_model_with_outputs(whole, outputs, error);
    if (!model)
      return NULL;
  }
  return shape ? qc_model_with_input_shape(model, shape, error) : g_steal_pointer(&model);
}

void
qc_element_class_add_backend(gpointer klass, gsize offset)
{
  qc_element_class_add_field(
      klass, offset + offsetof(QcBackendProperties, backend),
      g_param_spec_string(
          "backend", "Backend",
          "What runs the model: auto, cpu, vulkan or cuda; cuda:1 is a second device", "auto",
          QC_PARAM_READY));
  qc_element_class_add_field(klass, offset + offsetof(QcBackendProperties, threads),
                             g_param_spec_uint("threads", "Threads",
                                               "Threads to use; 0 is one for each processor", 0,
                                               QC_MAX_THREADS, 0, QC_PARAM_READY));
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

GPtrArray *
qc_pad_read_inputs(GstPad *sink_pad, GstBuffer *buffer, QcModel *model, GError **error)
{
  g_autoptr(GstCaps) caps = gst_pad_get_current_caps(sink_pad);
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
