#pragma once

#include "model/qc-model.h"

G_BEGIN_DECLS

/**
 * QcWeightsOnly:
 * @QC_WEIGHTS_ONLY_NONE: activations are quantized too, which needs calibration
 * @QC_WEIGHTS_ONLY_INT8: only weights are, to 8 bits
 * @QC_WEIGHTS_ONLY_INT16: only weights are, to 16 bits
 */
typedef enum {
  QC_WEIGHTS_ONLY_NONE,
  QC_WEIGHTS_ONLY_INT8,
  QC_WEIGHTS_ONLY_INT16,
} QcWeightsOnly;

/**
 * QcEffort:
 * @QC_EFFORT_FAST: from the statistics alone
 * @QC_EFFORT_HIGH: tuned on the samples that calibration kept
 */
typedef enum {
  QC_EFFORT_FAST,
  QC_EFFORT_HIGH,
} QcEffort;

/**
 * QcTokenScales:
 * @QC_TOKEN_SCALES_OFF: every tensor has the scale that calibration gave it
 * @QC_TOKEN_SCALES_ON: each row of a MatMul's input has a scale that is found at run time
 */
typedef enum {
  QC_TOKEN_SCALES_OFF,
  QC_TOKEN_SCALES_ON,
} QcTokenScales;

#define QC_TYPE_TOKEN_SCALES (qc_token_scales_get_type())
#define QC_TYPE_EFFORT (qc_effort_get_type())
#define QC_TYPE_WEIGHTS_ONLY (qc_weights_only_get_type())
QC_API GType qc_effort_get_type(void);
QC_API GType qc_token_scales_get_type(void);
QC_API GType qc_weights_only_get_type(void);

#define QC_TYPE_QUANTIZER (qc_quantizer_get_type())
QC_API
G_DECLARE_FINAL_TYPE(QcQuantizer, qc_quantizer, QC, QUANTIZER, GObject)

QC_API QcQuantizer *qc_quantizer_new(void);
QC_API gboolean qc_quantizer_check(QcQuantizer *self, QcModel *model, GError **error);
QC_API QcNeeds qc_quantizer_get_needs(QcQuantizer *self);
QC_API QcModel *qc_quantizer_run(QcQuantizer *self, QcModel *model, GError **error);

G_END_DECLS
