#include "image/qc-preprocess-private.h"

#include "base/qc-error.h"
#include "base/qc-properties.h"

#include <math.h>

/**
 * QcPreprocess:
 *
 * Settings that say how pixels become a model's input. Each is set or unset.
 */
G_DEFINE_BOXED_TYPE(QcPreprocess, qc_preprocess, qc_preprocess_ref, qc_preprocess_unref)

/**
 * qc_preprocess_new:
 *
 * Returns: (transfer full): a description with every setting unset
 */
QcPreprocess *
qc_preprocess_new(void)
{
  return g_atomic_rc_box_new0(QcPreprocess);
}

/**
 * qc_preprocess_copy:
 * @self: a description
 *
 * Returns: (transfer full): the same settings, which can be changed without changing @self
 */
QcPreprocess *
qc_preprocess_copy(const QcPreprocess *self)
{
  return g_atomic_rc_box_dup(sizeof *self, (QcPreprocess *)self);
}

/**
 * qc_preprocess_ref:
 * @self: a description
 *
 * Returns: (transfer full): @self
 */
QcPreprocess *
qc_preprocess_ref(QcPreprocess *self)
{
  return g_atomic_rc_box_acquire(self);
}

void
qc_preprocess_unref(QcPreprocess *self)
{
  g_atomic_rc_box_release(self);
}

static int
find_setting(const char *key)
{
  for (int setting = 0; setting < QC_N_SETTINGS; setting++)
    if (g_str_equal(key, qc_settings[setting].key))
      return setting;
  return -1;
}

static gboolean
parse_per_channel(QcSetting setting, const char *text, float values[3], GError **error)
{
  const char *key = qc_settings[setting].key;
  g_autofree char *bare = g_strstrip(g_strdelimit(g_strdup(text), "[]()", ' '));
  g_auto(GStrv) parts = g_strsplit(bare, ",", -1);
  guint count = g_strv_length(parts);

  if (count != 1 && count != 3)
    return qc_fail(error, QC_ERROR_INVALID_OPTION,
                   "%s is '%s', which has %u values; give one, or three with commas between them, "
                   "and write decimals with a point",
                   key, text, count);
  for (guint channel = 0; channel < 3; channel++) {
    char *part = g_strstrip(parts[channel % count]), *end;

    values[channel] = (float)g_ascii_strtod(part, &end) + 0.0F; /* -0 becomes 0 */
    if (end == part || *end || !isfinite(values[channel]))
      return qc_fail(error, QC_ERROR_INVALID_OPTION,
                     "%s is '%s', and '%s' is not a number; give one, or three with commas", key,
                     text, part);
    if (setting == QC_SETTING_STD && values[channel] < 1e-20F)
      return qc_fail(error, QC_ERROR_INVALID_OPTION,
                     "std is '%s'; pixels are divided by it, so it must be above 0", text);
  }
  return TRUE;
}

static gboolean
parse_quantization(const char *text, QcSettingValue *value, GError **error)
{
  char *comma;
  float scale = (float)g_ascii_strtod(text, &comma);
  gint64 zero_point;

  if (!isnormal(scale) || scale < 0 || *comma != ',' ||
      !g_ascii_string_to_signed(g_strchug(comma + 1), 10, G_MININT8, G_MAXUINT8, &zero_point, NULL))
    return qc_fail(error, QC_ERROR_INVALID_OPTION,
                   "quantization is '%s'; give a scale above 0, a comma, and a zero point", text);
  value->per_channel[0] = value->per_channel[1] = value->per_channel[2] = scale;
  value->number = (int)zero_point;
  return TRUE;
}

static gboolean
parse_value(QcSetting setting, const char *text, QcSettingValue *value, GError **error)
{
  const QcSettingInfo *info = &qc_settings[setting];
  g_auto(GValue) parsed = G_VALUE_INIT;

  if (setting == QC_SETTING_MEAN || setting == QC_SETTING_STD)
    return parse_per_channel(setting, text, value->per_channel, error);
  if (setting == QC_SETTING_QUANTIZATION)
    return parse_quantization(text, value, error);

  g_autoptr(GParamSpec) spec = g_param_spec_ref_sink(qc_setting_new_spec(setting));
  if (!qc_param_spec_parse(spec, info->key, text, &parsed, error))
    return FALSE;
  if (info->names)
    value->number = qc_setting_find_name(info->names, g_value_get_string(&parsed));
  else
    value->number =
        setting == QC_SETTING_BGR ? g_value_get_boolean(&parsed) : g_value_get_int(&parsed);
  return TRUE;
}

/**
 * qc_preprocess_set:
 * @self: a description that is not shared yet
 * @key: a setting, such as "preset" or "mean"
 * @value: (nullable): its text, or %NULL to unset it
 * @error: set when @key or @value is wrong, which leaves @self as it was
 *
 * Returns: whether the setting was changed
 */
gboolean
qc_preprocess_set(QcPreprocess *self, const char *key, const char *value, GError **error)
{
  int setting = find_setting(key);
  QcSettingValue parsed = {.set = value != NULL};
  g_autofree char *text = g_strdup(value);

  if (setting < 0)
    return qc_fail(error, QC_ERROR_INVALID_OPTION, "'%s' is not a preprocessing setting", key);
  if (text && !parse_value(setting, g_strstrip(text), &parsed, error))
    return FALSE;
  self->values[setting] = parsed;
  return TRUE;
}

/* Few digits, but enough to give the same float back. */
static void
append_float(GString *text, float value)
{
  static const char *const formats[] = {"%.6g", "%.7g", "%.8g", "%.9g"};
  char digits[G_ASCII_DTOSTR_BUF_SIZE];

  for (guint i = 0; i < G_N_ELEMENTS(formats); i++)
    if ((float)g_ascii_strtod(g_ascii_formatd(digits, sizeof digits, formats[i], value), NULL) ==
        value)
      break;
  g_string_append(text, digits);
}

static char *
format_value(QcSetting setting, const QcSettingValue *value)
{
  if (setting == QC_SETTING_BGR)
    return g_strdup(value->number ? "true" : "false");
  if (qc_settings[setting].names)
    return g_strdup(qc_settings[setting].names[value->number]);
  if (qc_settings[setting].max > 0)
    return g_strdup_printf("%d", value->number);

  const float *values = value->per_channel;
  int count = values[0] == values[1] && values[1] == values[2] ? 1 : 3;
  GString *text = g_string_new(NULL);
  for (int channel = 0; channel < count; channel++) {
    if (channel > 0)
      g_string_append_c(text, ',');
    append_float(text, values[channel]);
  }
  if (setting == QC_SETTING_QUANTIZATION)
    g_string_append_printf(text, ",%d", value->number);
  return g_string_free(text, FALSE);
}

/**
 * qc_preprocess_get:
 * @self: a description
 * @key: a setting
 *
 * Returns: (transfer full) (nullable): its text, or %NULL if it is unset or unknown
 */
char *
qc_preprocess_get(const QcPreprocess *self, const char *key)
{
  int setting = find_setting(key);

  if (setting < 0 || !self->values[setting].set)
    return NULL;
  return format_value(setting, &self->values[setting]);
}

/**
 * qc_preprocess_to_string:
 * @self: a description
 *
 * Returns: (transfer full): the settings that are set, as key=value words
 */
char *
qc_preprocess_to_string(const QcPreprocess *self)
{
  GString *text = g_string_new(NULL);

  for (int setting = 0; setting < QC_N_SETTINGS; setting++) {
    if (!self->values[setting].set)
      continue;
    g_autofree char *value = format_value(setting, &self->values[setting]);
    g_string_append_printf(text, "%s%s=%s", text->len ? " " : "", qc_settings[setting].key, value);
  }
  return g_string_free(text, FALSE);
}

static gboolean
parse_word(QcPreprocess *self, char *word, GError **error)
{
  char *sign = strchr(word, '=');

  if (!sign)
    return qc_fail(error, QC_ERROR_INVALID_OPTION,
                   "'%s' is not a preprocessing setting of the form key=value", word);
  *sign = '\0';
  return qc_preprocess_set(self, word, sign + 1, error);
}

/**
 * qc_preprocess_parse:
 * @text: key=value words, as qc_preprocess_to_string() gives them
 * @error: set when a word is wrong
 *
 * Returns: (transfer full): a description
 */
QcPreprocess *
qc_preprocess_parse(const char *text, GError **error)
{
  g_autoptr(QcPreprocess) self = qc_preprocess_new();
  g_auto(GStrv) words = g_strsplit_set(text, " \t\r\n", -1);

  for (char **word = words; *word; word++)
    if (**word && !parse_word(self, *word, error))
      return NULL;
  return g_steal_pointer(&self);
}

/**
 * qc_preprocess_equal:
 * @a: (nullable): a description
 * @b: (nullable): another
 *
 * Returns: whether they have the same settings, or are both %NULL
 */
gboolean
qc_preprocess_equal(const QcPreprocess *a, const QcPreprocess *b)
{
  g_autofree char *text_a = a ? qc_preprocess_to_string(a) : NULL;
  g_autofree char *text_b = b ? qc_preprocess_to_string(b) : NULL;

  return g_strcmp0(text_a, text_b) == 0;
}
