#include "results/qc-tensor-ids.h"

#include "model/qc-model-private.h"
#include "results/decoders/qc-head.h"

#define ULTRAFACE "ultra-lightweight-face-detection-rfb-320-v1-variant-1-out"
#define YOLO_SEGMENTATION "yolo-v8-segmentation-out"

static const QcValue *
output_of(const QcModel *model, guint index)
{
  return model->graph->outputs->pdata[index];
}

static gint64
count_columns(const QcValue *output)
{
  return output->shape.rank == 3 ? output->shape.dims[2] : 0;
}

/* Its scores are for the background and for a face. */
static gboolean
is_like_ultraface(const QcModel *model)
{
  return count_columns(output_of(model, 0)) == 2 || count_columns(output_of(model, 1)) == 2;
}

QcTensorId
qc_model_find_tensor_id(QcModel *model, const char *decoder, guint output)
{
  const QcValue *value = output_of(model, output);
  guint n_outputs = model->graph->outputs->len;
  int rank = value->shape.rank;

  if (n_outputs == 1 && (rank == 1 || rank == 2) && !g_str_equal(decoder, "embedding")) {
    const char *id = qc_head_classify(model, 0) == QC_HEAD_SOFTMAX
                         ? "classification-generic-softmaxed-out"
                         : "classification-generic-out";
    return (QcTensorId){.group = id, .id = id};
  }
  if (n_outputs == 1 && g_str_equal(decoder, "yolov8"))
    return (QcTensorId){.group = "yolo-v8-out", .id = "yolo-v8-out", .column_major = TRUE};
  if (n_outputs == 2 && g_str_equal(decoder, "yolov8-seg")) {
    const char *id = rank == 4 ? YOLO_SEGMENTATION "-protos" : YOLO_SEGMENTATION "-detections";
    return (QcTensorId){.group = YOLO_SEGMENTATION, .id = id, .column_major = TRUE};
  }
  if (n_outputs == 2 && g_str_equal(decoder, "boxes") && is_like_ultraface(model)) {
    const char *id =
        count_columns(value) == 2 ? ULTRAFACE "-scores" : "ssd-mobilenet-v1-variant-1-out-boxes";
    return (QcTensorId){.group = ULTRAFACE, .id = id};
  }
  return (QcTensorId){.group = "qcore-model-out", .id = value->name};
}
