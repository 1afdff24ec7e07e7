#include "common/qc-decoder-support.h"

void
qc_element_class_add_decoder(gpointer klass, gsize offset)
{
  qc_element_class_add_string(klass, offset + offsetof(QcDecoderProperties, decoder), "decoder",
                              "Decoder",
                              "What the outputs mean: a decoder that `qcore list` shows, perhaps "
                              "with options; by default, what the model stores or its shapes show");
  qc_element_class_add_string(klass, offset + offsetof(QcDecoderProperties, labels_file),
                              "labels-file", "Labels file",
                              "The names of the classes, one on a line");
}

static gboolean
load_labels(gpointer element, QcTensorDecoder *decoder, const char *path, GError **error)
{
  g_autoptr(GstPad) src_pad = gst_element_get_static_pad(element, "src");

  if (src_pad && !qc_gst_pad_protect_inputs(src_pad, (const char *[]){path, NULL}, error))
    return FALSE;
  return qc_tensor_decoder_load_labels(decoder, path, error);
}

QcModel *
qc_element_store_decoder(gpointer element, const QcDecoderProperties *source, QcModel *model,
                         GError **error)
{
  g_autofree char *name = qc_element_dup_string(element, &source->decoder);
  g_autofree char *labels_file = qc_element_dup_string(element, &source->labels_file);

  if (!name && !labels_file)
    return g_object_ref(model);

  g_autoptr(QcTensorDecoder) decoder = qc_tensor_decoder_new(model, name, error);
  if (!decoder || (labels_file && !load_labels(element, decoder, labels_file, error)))
    return NULL;
  return qc_model_with_decoder(model, decoder);
}

gboolean
qc_decoder_adopt_class_names(QcTensorDecoder *decoder, QcDataset *dataset)
{
  g_auto(GStrv) names = dataset ? qc_dataset_get_class_names(dataset) : NULL;
  int first = (int)qc_tensor_decoder_get_first_class(decoder);

  if (!names || qc_tensor_decoder_get_n_classes(decoder) == 0 ||
      qc_tensor_decoder_get_label(decoder, first))
    return FALSE;
  return qc_tensor_decoder_set_labels(decoder, (const char *const *)names, NULL);
}

GstBuffer *
qc_buffer_with_mapping(GstBuffer *sample, QcModel *model, const GPtrArray *inputs)
{
  if (qc_gst_buffer_get_mapping(sample))
    return gst_buffer_ref(sample);

  const QcTensorInfo *input = qc_model_get_input(model, 0);
  g_autoptr(QcImageMapping) mapping = input && inputs->len > 0
                                          ? qc_image_mapping_new_for_tensor(input, inputs->pdata[0])
                                          : qc_image_mapping_new_identity(1, 1);
  GstBuffer *copy = gst_buffer_copy(sample);
  qc_gst_buffer_set_mapping(copy, mapping);
  return copy;
}
