/* Finished detections, as torchvision's models give them: corners Kx4 in pixels, K scores and K
 * classes, for any K. */
#include "results/decoders/qc-decoders.h"

#include "base/qc-error.h"
#include "results/qc-scores.h"

gboolean
qc_find_detection_outputs(QcModel *model, QcDetectionOutputs *found)
{
  *found = (QcDetectionOutputs){-1, -1, -1};
  for (guint i = 0; i < MIN(qc_model_get_n_outputs(model), 3); i++) {
    const QcTensorInfo *output = qc_model_get_output(model, i);
    QcDType dtype = qc_tensor_info_get_dtype(output);
    gsize rank;
    const gint64 *dims = qc_tensor_info_get_dims(output, &rank);

    if (rank == 0 || rank > 3)
      return FALSE;
    if (dtype == QC_DTYPE_INT64 || dtype == QC_DTYPE_INT32)
      found->classes = i;
    else if (rank > 1 && dims[rank - 1] == 4 && found->boxes < 0)
      found->boxes = i;
    else
      found->scores = i;
  }
  return found->boxes >= 0 && found->scores >= 0 && found->classes >= 0;
}

G_DECLARE_FINAL_TYPE(QcDetectionsDecoder, qc_detections_decoder, QC, DETECTIONS_DECODER,
                     QcTensorDecoder)

struct _QcDetectionsDecoder {
  QcTensorDecoder parent;
  QcDetectionOutputs outputs;
};

G_DEFINE_FINAL_TYPE(QcDetectionsDecoder, qc_detections_decoder, QC_TYPE_TENSOR_DECODER)

static gboolean
configure(QcTensorDecoder *decoder, QcModel *model, GError **error)
{
  if (!qc_find_detection_outputs(model, &QC_DETECTIONS_DECODER(decoder)->outputs))
    return qc_refuse_outputs(model, "boxes Kx4, K scores and K integer classes", error);
  qc_tensor_decoder_set_task(decoder, QC_TASK_DETECT, 0, 0);
  return TRUE;
}

static gboolean
decode(QcTensorDecoder *decoder, QcTensor **outputs, gsize n_outputs, QcResults *results,
       GError **error)
{
  const QcDetectionOutputs *ports = &QC_DETECTIONS_DECODER(decoder)->outputs;
  const QcTensor *boxes = outputs[ports->boxes], *scores = outputs[ports->scores];
  const QcTensor *classes = outputs[ports->classes];
  gint64 count = qc_shape_count(qc_tensor_shape(scores));

  if (qc_shape_count(qc_tensor_shape(boxes)) != 4 * count ||
      qc_shape_count(qc_tensor_shape(classes)) != count)
    return qc_fail(error, QC_ERROR_MISMATCH,
                   "its outputs do not have a box and a class for each score");
  for (gint64 i = 0; i < count; i++) {
    double class_id = qc_tensor_value_at(classes, i);
    double left = qc_tensor_value_at(boxes, 4 * i), top = qc_tensor_value_at(boxes, 4 * i + 1);

    /* Models that always give the same number of rows fill up with class -1. */
    if (!(class_id >= 0 && class_id <= G_MAXINT))
      continue;
    qc_result_set_box(qc_results_add(results, (int)class_id, qc_tensor_value_at(scores, i)), left,
                      top, qc_tensor_value_at(boxes, 4 * i + 2) - left,
                      qc_tensor_value_at(boxes, 4 * i + 3) - top);
  }
  return TRUE;
}

static void
qc_detections_decoder_class_init(QcDetectionsDecoderClass *klass)
{
  QC_TENSOR_DECODER_CLASS(klass)->configure = configure;
  QC_TENSOR_DECODER_CLASS(klass)->decode = decode;
}

static void
qc_detections_decoder_init(QcDetectionsDecoder *self)
{
}
