#include "results/decoders/qc-decoders.h"

#include "base/qc-error.h"
#include "base/qc-properties.h"
#include "base/qc-registry.h"
#include "results/decoders/qc-probe.h"

void
qc_register_decoders(void)
{
  static const char *const yolos[] = {"yolov8",      "yolov5",     "yolox",     "end2end",
                                      "yolov8-pose", "yolov8-seg", "yolov8-obb"};

  qc_registry_add("classes", qc_classes_decoder_get_type(), NULL);
  qc_registry_add("boxes", qc_boxes_decoder_get_type(), NULL);
  for (guint i = 0; i < G_N_ELEMENTS(yolos); i++)
    qc_registry_add(yolos[i], qc_yolo_decoder_get_type(), NULL);
  qc_registry_add("detr", qc_detr_decoder_get_type(), NULL);
  qc_registry_add("detections", qc_detections_decoder_get_type(), NULL);
  qc_registry_add("mask", qc_mask_decoder_get_type(), NULL);
  qc_registry_add("embedding", qc_embedding_decoder_get_type(), NULL);
  qc_registry_add("none", qc_null_decoder_get_type(), NULL);
}

char *
qc_describe_outputs(QcModel *model)
{
  GString *shapes = g_string_new(NULL);

  for (guint i = 0; i < qc_model_get_n_outputs(model); i++) {
    QcShape shape = qc_probe_output_shape(model, i);
    g_autofree char *text = qc_shape_to_string(&shape);

    g_string_append_printf(shapes, "%s%s", i ? ", " : "", text);
  }
  return g_string_free(shapes, FALSE);
}

gboolean
qc_refuse_outputs(QcModel *model, const char *wanted, GError **error)
{
  g_autofree char *shapes = qc_describe_outputs(model);

  return qc_fail(error, QC_ERROR_UNSUPPORTED, "its outputs (%s) are not %s", shapes, wanted);
}

void
qc_install_units_option(GObjectClass *klass, gsize offset)
{
  static const char *const choices[] = {"auto", "pixels", "fractions", NULL};

  qc_install_field(klass,
                   qc_param_spec_choice("units", "Units", "What boxes are given in, of the input",
                                        choices, "auto", QC_FIELD_FLAGS),
                   offset);
}

void
qc_install_scores_option(GObjectClass *klass, gsize offset)
{
  static const char *const choices[] = {"auto", "logits", "probabilities", NULL};

  qc_install_field(klass,
                   qc_param_spec_choice("scores", "Scores", "What the scores are", choices, "auto",
                                        QC_FIELD_FLAGS),
                   offset);
}

G_DECLARE_FINAL_TYPE(QcNullDecoder, qc_null_decoder, QC, NULL_DECODER, QcTensorDecoder)

struct _QcNullDecoder {
  QcTensorDecoder parent;
};

G_DEFINE_FINAL_TYPE(QcNullDecoder, qc_null_decoder, QC_TYPE_TENSOR_DECODER)

static void
qc_null_decoder_class_init(QcNullDecoderClass *klass)
{
}

static void
qc_null_decoder_init(QcNullDecoder *self)
{
}
