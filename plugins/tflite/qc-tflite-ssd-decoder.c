/* The outputs of TFLite_Detection_PostProcess: 1xKx4 boxes as top, left, bottom and right in
 * fractions of the input, 1xK classes and 1xK scores. */
#include "qc-tflite.h"

#include "base/qc-limits.h"
#include "base/qc-properties.h"
#include "results/qc-scores.h"

struct _TflSsdDecoder {
  QcTensorDecoder parent;
  guint boxes, classes, scores; /* the numbers of those outputs */
};

G_DEFINE_FINAL_TYPE(TflSsdDecoder, tfl_ssd_decoder, QC_TYPE_TENSOR_DECODER)

static gboolean
configure(QcTensorDecoder *decoder, QcModel *model, GError **error)
{
  const TflSsdDecoder *self = TFL_SSD_DECODER(decoder);

  if (MAX(self->boxes, MAX(self->classes, self->scores)) >= qc_model_get_n_outputs(model))
    return qc_fail(error, QC_ERROR_UNSUPPORTED,
                   "it lacks an output for the boxes, the classes or the scores");
  qc_tensor_decoder_set_task(decoder, QC_TASK_DETECT, 0, 0);
  return TRUE;
}

static gint64
count_elements(const QcTensor *tensor)
{
  return qc_shape_count(qc_tensor_shape(tensor));
}

static gboolean
decode(QcTensorDecoder *decoder, QcTensor **outputs, gsize n_outputs, QcResults *results,
       GError **error)
{
  const TflSsdDecoder *self = TFL_SSD_DECODER(decoder);
  const QcTensor *boxes = outputs[self->boxes], *classes = outputs[self->classes];
  gint64 count = count_elements(outputs[self->scores]);
  int width, height;

  if (count_elements(boxes) != 4 * count || count_elements(classes) != count)
    return qc_fail(error, QC_ERROR_MISMATCH,
                   "its outputs do not have a box and a class for each score");
  qc_results_get_size(results, &width, &height);
  for (gint64 i = 0; i < count; i++) {
    double score = qc_tensor_value_at(outputs[self->scores], i);
    double class_id = qc_tensor_value_at(classes, i);
    double top = qc_tensor_value_at(boxes, 4 * i), left = qc_tensor_value_at(boxes, 4 * i + 1);

    /* The rows that only fill up have a score of 0. */
    if (!(score > 0 && class_id >= 0 && class_id <= G_MAXINT))
      continue;
    qc_result_set_box(qc_results_add(results, (int)class_id, score), left * width, top * height,
                      (qc_tensor_value_at(boxes, 4 * i + 3) - left) * width,
                      (qc_tensor_value_at(boxes, 4 * i + 2) - top) * height);
  }
  return TRUE;
}

static void
install_output(GObjectClass *klass, const char *name, guint usual, gsize offset)
{
  qc_install_field(klass,
                   g_param_spec_uint(name, NULL, "The number of the output that has them", 0,
                                     QC_MAX_MODEL_PORTS, usual, QC_FIELD_FLAGS | G_PARAM_CONSTRUCT),
                   offset);
}

static void
tfl_ssd_decoder_class_init(TflSsdDecoderClass *klass)
{
  GObjectClass *object_class = G_OBJECT_CLASS(klass);

  QC_TENSOR_DECODER_CLASS(klass)->configure = configure;
  QC_TENSOR_DECODER_CLASS(klass)->decode = decode;
  qc_class_use_fields(object_class);
  install_output(object_class, "boxes", 0, offsetof(TflSsdDecoder, boxes));
  install_output(object_class, "classes", 1, offsetof(TflSsdDecoder, classes));
  install_output(object_class, "scores", 2, offsetof(TflSsdDecoder, scores));
}

static void
tfl_ssd_decoder_init(TflSsdDecoder *self)
{
}
