/* The one declaration of the preprocessing settings. */
#include "image/qc-preprocess-options.h"

#include "base/qc-properties.h"
#include "image/qc-preprocess-private.h"

static const char *const presets[] = {"default", "imagenet", "inception", "unit",
                                      "yolo",    "yolox",    NULL};
static const char *const resizes[] = {"stretch", "crop", "letterbox", "letterbox-top-left",
                                      "none",    NULL};
static const char *const filters[] = {"nearest", "bilinear",  "bicubic",
                                      "lanczos", "linear-cv", NULL};
const char *const qc_preprocess_layouts[] = {"nchw", "nhwc", "chw", "hwc", "nhw", "hw", NULL};
const char *const qc_preprocess_dtypes[] = {"float32", "uint8", "int8", NULL};

const QcSettingInfo qc_settings[QC_N_SETTINGS] = {
    [QC_SETTING_PRESET] = {"preset", "A set of preprocessing settings", .names = presets},
    [QC_SETTING_WIDTH] = {"width", "The tensor's width, where the model leaves it free", .min = 1,
                          .max = QC_MAX_SAMPLE_SIDE},
    [QC_SETTING_HEIGHT] = {"height", "The tensor's height, where the model leaves it free",
                           .min = 1, .max = QC_MAX_SAMPLE_SIDE},
    [QC_SETTING_CHANNELS] = {"channels", "1 or 3, where the model leaves it free", .min = 1,
                             .max = 3},
    [QC_SETTING_RESIZE] = {"resize", "How an image is fitted", .names = resizes},
    [QC_SETTING_CROP_FROM] = {"crop-from",
                              "The short side that an image is scaled to before the crop", .min = 1,
                              .max = 2 * QC_MAX_SAMPLE_SIDE},
    [QC_SETTING_PAD] = {"pad", "The grey level of a letterbox's border, 0 to 255", .min = 0,
                        .max = 255},
    [QC_SETTING_FILTER] = {"filter", "How an image is resampled", .names = filters},
    [QC_SETTING_BGR] = {.key = "bgr", .blurb = "Blue comes first in the tensor"},
    [QC_SETTING_MEAN] = {.key = "mean",
                         .blurb =
                             "Subtracted from pixels of 0 to 255: one value, or three with commas"},
    [QC_SETTING_STD] = {.key = "std",
                        .blurb =
                            "What pixels are then divided by: one value, or three with commas"},
    [QC_SETTING_LAYOUT] = {"layout", "The axes, where the model does not show them",
                           .names = qc_preprocess_layouts},
    [QC_SETTING_DTYPE] = {"dtype", "The tensor's type, where there is no model",
                          .names = qc_preprocess_dtypes},
    [QC_SETTING_QUANTIZATION] = {.key = "quantization",
                                 .blurb = "SCALE,ZERO_POINT of an integer input that takes "
                                          "normalised values, and not raw pixels"},
};

int
qc_setting_find_name(const char *const *names, const char *name)
{
  for (int index = 0; name && names[index]; index++)
    if (g_ascii_strcasecmp(names[index], name) == 0)
      return index;
  return -1;
}

GParamSpec *
qc_setting_new_spec(QcSetting setting)
{
  const QcSettingInfo *info = &qc_settings[setting];

  if (info->names)
    return qc_param_spec_choice(info->key, NULL, info->blurb, info->names, NULL, QC_FIELD_FLAGS);
  if (info->max > 0)
    return g_param_spec_int(info->key, NULL, info->blurb, info->min, info->max, info->min,
                            QC_FIELD_FLAGS);
  if (setting == QC_SETTING_BGR)
    return g_param_spec_boolean(info->key, NULL, info->blurb, FALSE, QC_FIELD_FLAGS);
  return g_param_spec_string(info->key, NULL, info->blurb, NULL, QC_FIELD_FLAGS);
}

struct _QcPreprocessOptions {
  GObject parent;
  char *texts[QC_N_SETTINGS]; /* NULL where unset; a property's id is its setting plus 1 */
};

G_DEFINE_FINAL_TYPE(QcPreprocessOptions, qc_preprocess_options, G_TYPE_OBJECT)

static void
set_property(GObject *object, guint id, const GValue *value, GParamSpec *spec)
{
  char **text = &QC_PREPROCESS_OPTIONS(object)->texts[id - 1];

  g_clear_pointer(text, g_free);
  if (G_VALUE_HOLDS_STRING(value))
    *text = g_value_dup_string(value);
  else if (G_VALUE_HOLDS_BOOLEAN(value) || !g_param_value_defaults(spec, value))
    *text = g_strdup_value_contents(value);
}

static void
get_property(GObject *object, guint id, GValue *value, GParamSpec *spec)
{
  const char *text = QC_PREPROCESS_OPTIONS(object)->texts[id - 1];

  if (!text) {
    g_param_value_set_default(spec, value);
  } else if (G_VALUE_HOLDS_STRING(value)) {
    g_value_set_string(value, text);
  } else {
    g_value_unset(value);
    qc_param_spec_parse(spec, spec->name, text, value, NULL);
  }
}

static void
finalize(GObject *object)
{
  for (int setting = 0; setting < QC_N_SETTINGS; setting++)
    g_free(QC_PREPROCESS_OPTIONS(object)->texts[setting]);
  G_OBJECT_CLASS(qc_preprocess_options_parent_class)->finalize(object);
}

static void
qc_preprocess_options_class_init(QcPreprocessOptionsClass *klass)
{
  GObjectClass *object_class = G_OBJECT_CLASS(klass);

  object_class->set_property = set_property;
  object_class->get_property = get_property;
  object_class->finalize = finalize;
  for (int setting = 0; setting < QC_N_SETTINGS; setting++) {
    const QcSettingInfo *info = &qc_settings[setting];
    GParamSpec *spec = info->max > 0 ? qc_param_spec_optional_int(info->key, NULL, info->blurb,
                                                                  info->max, QC_FIELD_FLAGS)
                                     : qc_setting_new_spec(setting);
    g_object_class_install_property(object_class, setting + 1, spec);
  }
}

static void
qc_preprocess_options_init(QcPreprocessOptions *self)
{
}

QcPreprocess *
qc_preprocess_options_get_settings(QcPreprocessOptions *self, GError **error)
{
  g_autoptr(QcPreprocess) settings = qc_preprocess_new();

  for (int setting = 0; setting < QC_N_SETTINGS; setting++)
    if (!qc_preprocess_set(settings, qc_settings[setting].key, self->texts[setting], error))
      return NULL;
  return g_steal_pointer(&settings);
}
