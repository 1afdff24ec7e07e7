#include "common/qc-tensor-meta.h"

#include "base/qc-error.h"
#include "qcore-gst.h"
#include "results/qc-tensor-ids.h"

#ifdef QC_HAVE_ANALYTICS
#include <gst/analytics/analytics.h>
#endif

gboolean
qc_region_add_tensors(QcRegion *region, const GPtrArray *outputs, GError **error)
{
  if (outputs->len > QC_GST_MAX_TENSORS)
    return qc_fail(error, QC_ERROR_LIMIT,
                   "the model has %u outputs; tensor-meta carries at most %d", outputs->len,
                   QC_GST_MAX_TENSORS);

  g_autoptr(GstCaps) caps = qc_gst_caps_new_tensors((QcTensor **)outputs->pdata, outputs->len);
  g_autoptr(GstBuffer) buffer =
      qc_gst_buffer_new_tensors((QcTensor **)outputs->pdata, outputs->len);
  g_autoptr(GstSample) sample = gst_sample_new(buffer, caps, NULL, NULL);
  gst_video_region_of_interest_meta_add_param(
      region, gst_structure_new("tensors", "sample", GST_TYPE_SAMPLE, sample, NULL));
  return TRUE;
}

#if defined(QC_HAVE_ANALYTICS) && GST_CHECK_VERSION(1, 26, 0)
static GstTensorDataType
convert_dtype(QcDType dtype)
{
  switch (dtype) {
  case QC_DTYPE_FLOAT16:
    return GST_TENSOR_DATA_TYPE_FLOAT16;
  case QC_DTYPE_FLOAT32:
    return GST_TENSOR_DATA_TYPE_FLOAT32;
  case QC_DTYPE_FLOAT64:
    return GST_TENSOR_DATA_TYPE_FLOAT64;
  case QC_DTYPE_INT8:
    return GST_TENSOR_DATA_TYPE_INT8;
  case QC_DTYPE_INT16:
    return GST_TENSOR_DATA_TYPE_INT16;
  case QC_DTYPE_UINT16:
    return GST_TENSOR_DATA_TYPE_UINT16;
  case QC_DTYPE_INT32:
    return GST_TENSOR_DATA_TYPE_INT32;
  case QC_DTYPE_UINT32:
    return GST_TENSOR_DATA_TYPE_UINT32;
  case QC_DTYPE_UINT64:
    return GST_TENSOR_DATA_TYPE_UINT64;
  case QC_DTYPE_INT64:
    return GST_TENSOR_DATA_TYPE_INT64;
  default:
    return GST_TENSOR_DATA_TYPE_UINT8;
  }
}

static GstTensor *
convert_tensor(QcTensor *tensor, QcTensorId id)
{
  gsize rank;
  const gint64 *dims = qc_tensor_get_dims(tensor, &rank);
  GstTensor *converted = gst_tensor_alloc(rank);

  converted->id = g_quark_from_string(id.id);
  converted->layout = GST_TENSOR_LAYOUT_CONTIGUOUS;
  converted->data_type = convert_dtype(qc_tensor_get_dtype(tensor));
  converted->data = qc_gst_buffer_new_tensors(&tensor, 1);
  converted->dims_order =
      id.column_major ? GST_TENSOR_DIM_ORDER_COL_MAJOR : GST_TENSOR_DIM_ORDER_ROW_MAJOR;
  for (gsize axis = 0; axis < rank; axis++)
    converted->dims[axis] = dims[axis];
  return converted;
}
#endif

void
qc_frame_add_tensor_meta(GstBuffer *frame, QcModel *model, const char *decoder,
                         const GPtrArray *outputs)
{
#if defined(QC_HAVE_ANALYTICS) && GST_CHECK_VERSION(1, 26, 0)
  GstTensor **tensors = g_new(GstTensor *, outputs->len);

  for (guint i = 0; i < outputs->len; i++)
    tensors[i] = convert_tensor(outputs->pdata[i], qc_model_find_tensor_id(model, decoder, i));
  gst_tensor_meta_set(gst_buffer_add_tensor_meta(frame), outputs->len, tensors);
#endif
}

#if defined(QC_HAVE_ANALYTICS) && GST_CHECK_VERSION(1, 28, 0)
/* A frame is a batch of one. GStreamer writes any other free size as 0. */
static GstCaps *
describe_output(const QcTensorInfo *output, QcTensorId id)
{
  g_auto(GValue) sizes = G_VALUE_INIT;
  gsize rank;
  const gint64 *dims = qc_tensor_info_get_dims(output, &rank);
  GstCaps *caps =
      gst_caps_new_simple("tensor/strided", "tensor-id", G_TYPE_STRING, id.id, "dims-order",
                          G_TYPE_STRING, id.column_major ? "col-major" : "row-major", "type",
                          G_TYPE_STRING, qc_dtype_name(qc_tensor_info_get_dtype(output)), NULL);

  gst_value_array_init(&sizes, rank);
  for (gsize axis = 0; axis < rank; axis++) {
    GValue size = G_VALUE_INIT;
    g_value_set_int(g_value_init(&size, G_TYPE_INT), dims[axis] < 0 ? axis == 0 : (int)dims[axis]);
    gst_value_array_append_and_take_value(&sizes, &size);
  }
  gst_caps_set_value(caps, "dims", &sizes);
  return caps;
}
#endif

void
qc_caps_add_tensor_group(GstCaps *caps, QcModel *model, const char *decoder)
{
#if defined(QC_HAVE_ANALYTICS) && GST_CHECK_VERSION(1, 28, 0)
  g_auto(GValue) tensors = G_VALUE_INIT;

  g_value_init(&tensors, GST_TYPE_UNIQUE_LIST);
  for (guint i = 0; i < qc_model_get_n_outputs(model); i++) {
    GValue tensor = G_VALUE_INIT;
    g_value_take_boxed(
        g_value_init(&tensor, GST_TYPE_CAPS),
        describe_output(qc_model_get_output(model, i), qc_model_find_tensor_id(model, decoder, i)));
    gst_value_unique_list_append_and_take_value(&tensors, &tensor);
  }
  for (guint i = 0; i < gst_caps_get_size(caps); i++) {
    GstStructure *video = gst_caps_get_structure(caps, i);
    g_autoptr(GstStructure) groups = NULL;

    if (!gst_structure_get(video, "tensors", GST_TYPE_STRUCTURE, &groups, NULL))
      groups = gst_structure_new_empty("tensorgroups");
    gst_structure_set_value(groups, qc_model_find_tensor_id(model, decoder, 0).group, &tensors);
    gst_structure_set(video, "tensors", GST_TYPE_STRUCTURE, groups, NULL);
  }
#endif
}
