#pragma once

#include "image/qc-image-mapping.h"
#include "model/qc-model.h"
#include "results/qc-results.h"

G_BEGIN_DECLS

#define QC_TYPE_TENSOR_DECODER (qc_tensor_decoder_get_type())
QC_API
G_DECLARE_DERIVABLE_TYPE(QcTensorDecoder, qc_tensor_decoder, QC, TENSOR_DECODER, GObject)

/**
 * QcTensorDecoderClass:
 * @parent_class: the parent class
 * @configure: runs once. It checks the model's outputs, and calls qc_tensor_decoder_set_task().
 * @decode: adds one sample's results, in the pixels of the model's input. Threads may share it.
 */
struct _QcTensorDecoderClass {
  GObjectClass parent_class;

  gboolean (*configure)(QcTensorDecoder *self, QcModel *model, GError **error);

  /**
   * QcTensorDecoderClass::decode:
   * @self: a decoder
   * @outputs: (array length=n_outputs): the model's outputs for one sample
   * @n_outputs: their number
   * @results: what to add to
   * @error: return location for an error
   *
   * Returns: %FALSE on an error
   */
  gboolean (*decode)(QcTensorDecoder *self, QcTensor **outputs, gsize n_outputs, QcResults *results,
                     GError **error);

  /*< private >*/
  gpointer padding[8];
};

QC_API QcTensorDecoder *qc_tensor_decoder_new(QcModel *model, const char *description,
                                              GError **error);
QC_API gboolean qc_tensor_decoder_set_labels(QcTensorDecoder *self, const char *const *labels,
                                             GError **error);
QC_API gboolean qc_tensor_decoder_load_labels(QcTensorDecoder *self, const char *path,
                                              GError **error);
QC_API QcModel *qc_model_with_decoder(QcModel *self, QcTensorDecoder *decoder);

QC_API const char *qc_tensor_decoder_get_name(QcTensorDecoder *self);
QC_API QcTask qc_tensor_decoder_get_task(QcTensorDecoder *self);
QC_API guint qc_tensor_decoder_get_n_classes(QcTensorDecoder *self);
QC_API guint qc_tensor_decoder_get_first_class(QcTensorDecoder *self);
QC_API const char *qc_tensor_decoder_get_label(QcTensorDecoder *self, int class_id);

QC_API QcResults *qc_tensor_decoder_run(QcTensorDecoder *self, QcTensor **outputs, gsize n_outputs,
                                        const QcImageMapping *mapping, double threshold,
                                        double iou_threshold, guint max_results, GError **error);

/* For subclasses. */
QC_API void qc_tensor_decoder_set_task(QcTensorDecoder *self, QcTask task, guint n_classes,
                                       guint first_class);

G_END_DECLS
