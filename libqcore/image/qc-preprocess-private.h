#pragma once

#include "image/qc-preprocess.h"

/* Settings, in the order of the text form. */
typedef enum {
  QC_SETTING_PRESET,
  QC_SETTING_WIDTH,
  QC_SETTING_HEIGHT,
  QC_SETTING_CHANNELS,
  QC_SETTING_RESIZE,
  QC_SETTING_CROP_FROM,
  QC_SETTING_PAD,
  QC_SETTING_FILTER,
  QC_SETTING_BGR,
  QC_SETTING_MEAN,
  QC_SETTING_STD,
  QC_SETTING_LAYOUT,
  QC_SETTING_DTYPE,
  QC_SETTING_QUANTIZATION,
  QC_N_SETTINGS,
} QcSetting;

typedef enum {
  QC_PRESET_DEFAULT,
  QC_PRESET_IMAGENET,
  QC_PRESET_INCEPTION,
  QC_PRESET_UNIT,
  QC_PRESET_YOLO,
  QC_PRESET_YOLOX,
} QcPreset;

typedef enum {
  QC_FIT_STRETCH,
  QC_FIT_CROP,
  QC_FIT_LETTERBOX,
  QC_FIT_LETTERBOX_TOP_LEFT,
  QC_FIT_NONE,
} QcImageFit;

typedef enum {
  QC_FILTER_NEAREST,
  QC_FILTER_BILINEAR,
  QC_FILTER_BICUBIC,
  QC_FILTER_LANCZOS,
  QC_FILTER_LINEAR_CV,
} QcImageFilter;

#define QC_MAX_SAMPLE_SIDE 32768

/* The names of layouts and of element types, ending in NULL; a setting holds an index. */
extern const char *const qc_preprocess_layouts[];
extern const char *const qc_preprocess_dtypes[];

/* A setting has names, or a range of whole numbers; or it is bgr, or holds floats. */
typedef struct {
  const char *key, *blurb;
  const char *const *names;
  int min, max;
} QcSettingInfo;

extern const QcSettingInfo qc_settings[QC_N_SETTINGS];

/* What a setting takes once it is set. */
GParamSpec *qc_setting_new_spec(QcSetting setting);

/* The index of `name` in any case, or -1. `name` may be NULL. */
int qc_setting_find_name(const char *const *names, const char *name);

typedef struct {
  gboolean set;
  int number;           /* a size, the index of a name, or a zero point */
  float per_channel[3]; /* mean, std and a scale; one value is held three times */
} QcSettingValue;

struct _QcPreprocess {
  QcSettingValue values[QC_N_SETTINGS];
};

/* The complete description that another tool's `metadata` implies for `input`, or NULL. */
QcPreprocess *qc_preprocess_from_metadata(GHashTable *metadata, const QcTensorInfo *input);
