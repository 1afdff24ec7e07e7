#pragma once

#include "calibrate/qc-statistics.h"
#include "quantize/qc-platform.h"

#define QC_DEFAULT_PLATFORM "onnxruntime"
/* In a list of operators: any function of one tensor, however many nodes it is written with. */
#define QC_ANY_ACTIVATION "activations"

/* The platform's properties. */
typedef struct {
  char *name, *operators, *fusable;
  QcSharing add_scales, concat_scales;
  QcChannelGains channel_gains;
  gboolean bias_correction, float_outputs, fuse_residuals, float_weights;
  gboolean exact_additions, scales_only, slow_float_results, float_results, fixed_scales;
} QcPlatformRules;

const QcPlatformRules *qc_platform_get_rules(QcPlatform *self);
QcNeeds qc_platform_get_needs(QcPlatform *self);
/* Whether a comma-separated list has the word. */
gboolean qc_list_has(const char *list, const char *word);

/* A platform that a key file describes. Each built-in one is named like its file. */
G_DECLARE_FINAL_TYPE(QcKeyFilePlatform, qc_key_file_platform, QC, KEY_FILE_PLATFORM, QcPlatform)
QcPlatform *qc_key_file_platform_load(const char *path, GError **error);
GStrv qc_key_file_platform_list_builtins(void);
