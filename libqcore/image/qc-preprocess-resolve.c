/* Completes a description from a preset, what a model stores, and the model's input. */
#include "image/qc-preprocess-private.h"

#include "base/qc-error.h"
#include "base/qc-shape.h"
#include "base/qc-text.h"

#define LETTERBOX_GREY 114

/* A preset's crop-from is for an input of this size. */
#define PRESET_SIDE 224

#define LETTERBOX " pad=114 crop-from=224 filter=linear-cv"

static const char *const presets[] = {
    [QC_PRESET_DEFAULT] = "resize=stretch crop-from=224 filter=lanczos mean=128 std=128",
    [QC_PRESET_IMAGENET] = "resize=crop crop-from=256 filter=bilinear mean=123.675,116.28,103.53 "
                           "std=58.395,57.12,57.375",
    [QC_PRESET_INCEPTION] = "resize=crop crop-from=256 filter=bilinear mean=127.5 std=127.5",
    [QC_PRESET_UNIT] = "resize=stretch crop-from=224 filter=bilinear mean=0 std=255",
    [QC_PRESET_YOLO] = "resize=letterbox" LETTERBOX " bgr=false mean=0 std=255",
    [QC_PRESET_YOLOX] = "resize=letterbox-top-left" LETTERBOX " bgr=true mean=0 std=1",
};

/* Where settings come from, strongest first. */
enum {
  FROM_CALLER,
  FROM_PRESET,
  FROM_MODEL,
  FROM_MODEL_PRESET,
  FROM_DEFAULT,
  N_SOURCES,
};

typedef struct {
  QcPreprocess sources[N_SOURCES];
  QcSettingValue *result;
  gboolean used_default;
  QcShape shape; /* of the model's input; of unknown rank without one */
  char *subject; /* that input, for messages */
} Resolver;

static QcSettingValue
number(int value)
{
  return (QcSettingValue){.set = TRUE, .number = value};
}

static QcSettingValue
per_channel(float a, float b, float c)
{
  return (QcSettingValue){.set = TRUE, .per_channel = {a, b, c}};
}

static void
expand_preset(QcSettingValue name, QcPreprocess *source)
{
  if (!name.set)
    return;

  g_autoptr(QcPreprocess) settings = qc_preprocess_parse(presets[name.number], NULL);
  *source = *settings;
}

/* Takes the strongest value of a setting, and returns its source, or N_SOURCES if none has one. */
static int
inherit(Resolver *self, QcSetting setting)
{
  int source = 0;

  while (source < N_SOURCES && !self->sources[source].values[setting].set)
    source++;
  if (source < N_SOURCES)
    self->result[setting] = self->sources[source].values[setting];
  self->used_default |= source == FROM_DEFAULT && setting != QC_SETTING_CROP_FROM;
  return source;
}

static void
inherit_or(Resolver *self, QcSetting setting, int fallback)
{
  if (inherit(self, setting) == N_SOURCES)
    self->result[setting] = number(fallback);
}

static const QcSettingValue *
asked(const Resolver *self, QcSetting setting)
{
  return &self->sources[FROM_CALLER].values[setting];
}

/* The input's size on one axis of a layout that has its rank; 1 if the layout lacks that axis. */
static gint64
axis_size(const Resolver *self, int layout, char letter)
{
  const char *letters = qc_preprocess_layouts[layout], *found = strchr(letters, letter);

  if (!found)
    return 1;
  return self->shape.rank < 0 ? QC_DYNAMIC : self->shape.dims[found - letters];
}

static gboolean
layout_fits(const Resolver *self, int layout)
{
  if (layout < 0)
    return FALSE;
  if (self->shape.rank < 0)
    return TRUE;
  if (self->shape.rank != (int)strlen(qc_preprocess_layouts[layout]))
    return FALSE;

  gint64 channels = axis_size(self, layout, 'c');
  return channels == 1 || channels == 3 || channels < 0;
}

/* People say "chw" and "nchw" for the same order, whether or not there is a batch axis. */
static int
adapt_layout(const Resolver *self, int layout)
{
  const char *letters = qc_preprocess_layouts[layout];

  if (letters[0] == 'n' && self->shape.rank == (int)strlen(letters) - 1)
    return qc_setting_find_name(qc_preprocess_layouts, letters + 1);
  if (letters[0] != 'n' && self->shape.rank != (int)strlen(letters)) {
    g_autofree char *batched = g_strconcat("n", letters, NULL);
    return qc_setting_find_name(qc_preprocess_layouts, batched);
  }
  return layout;
}

/* 0 where a layout cannot be meant; otherwise higher for a likelier one. */
static int
rate_layout(const Resolver *self, int layout)
{
  const char *letters = qc_preprocess_layouts[layout];

  /* Two axes are nearly always a batch of vectors. */
  if (!layout_fits(self, layout) || strlen(letters) == 2)
    return 0;
  if (!strchr(letters, 'c'))
    return axis_size(self, layout, 'n') <= 1 ? 2 : 0;
  return axis_size(self, layout, 'c') > 0 ? 3 : 1;
}

static gboolean
infer_layout(const Resolver *self, int *layout, GError **error)
{
  int best = 0, rival = -1;

  *layout = 0;
  if (self->shape.rank < 0)
    return TRUE;
  for (int candidate = 0; qc_preprocess_layouts[candidate]; candidate++) {
    int rating = rate_layout(self, candidate);
    if (rating > best) {
      best = rating;
      *layout = candidate;
      rival = -1;
    } else if (rating == best) {
      rival = candidate;
    }
  }
  if (best == 0)
    return qc_fail(error, QC_ERROR_UNSUPPORTED,
                   "%s is not an image with 1 or 3 channels; feed it from a .npy file",
                   self->subject);
  if (rival >= 0)
    return qc_fail(error, QC_ERROR_INVALID_OPTION, "%s could be %s or %s; set layout",
                   self->subject, qc_preprocess_layouts[*layout], qc_preprocess_layouts[rival]);
  return TRUE;
}

static gboolean
resolve_layout(Resolver *self, const char *shown_by_graph, GError **error)
{
  int source = inherit(self, QC_SETTING_LAYOUT);
  int given = self->result[QC_SETTING_LAYOUT].number;
  int layout = source < N_SOURCES ? adapt_layout(self, given) : -1;

  if (source == FROM_CALLER && !layout_fits(self, layout))
    return qc_fail(error, QC_ERROR_MISMATCH,
                   "layout is %s, but %s is not an image with 1 or 3 channels in that layout",
                   qc_preprocess_layouts[given], self->subject);
  if (!layout_fits(self, layout))
    layout = qc_setting_find_name(qc_preprocess_layouts, shown_by_graph);
  if (!layout_fits(self, layout) && !infer_layout(self, &layout, error))
    return FALSE;
  self->result[QC_SETTING_LAYOUT] = number(layout);
  return TRUE;
}

/* A size that the model fixes is taken from it; a free one is inherited, and may stay unset. */
static gboolean
resolve_axis(Resolver *self, QcSetting setting, const char *key, GError **error)
{
  gint64 size = axis_size(self, self->result[QC_SETTING_LAYOUT].number, key[0]);
  int source = inherit(self, setting);

  if (size < 0)
    return TRUE;
  if (size == 0 || size > QC_MAX_SAMPLE_SIDE)
    return qc_fail(error, QC_ERROR_LIMIT, "%s must have a %s from 1 to %d", self->subject, key,
                   QC_MAX_SAMPLE_SIDE);
  if (source == FROM_CALLER && self->result[setting].number != size)
    return qc_fail(error, QC_ERROR_MISMATCH, "%s is %d, but %s takes %d", key,
                   self->result[setting].number, self->subject, (int)size);
  self->result[setting] = number(size);
  return TRUE;
}

static gboolean
resolve_channels(Resolver *self, GError **error)
{
  if (!resolve_axis(self, QC_SETTING_CHANNELS, "channels", error))
    return FALSE;
  if (!self->result[QC_SETTING_CHANNELS].set)
    self->result[QC_SETTING_CHANNELS] = number(3);
  if (self->result[QC_SETTING_CHANNELS].number == 2)
    return qc_fail(error, QC_ERROR_INVALID_OPTION, "channels is 2; it can be 1 or 3");
  if (self->result[QC_SETTING_CHANNELS].number == 3)
    inherit_or(self, QC_SETTING_BGR, FALSE);
  return TRUE;
}

static int
short_side(const QcSettingValue *values)
{
  return MIN(values[QC_SETTING_WIDTH].number, values[QC_SETTING_HEIGHT].number);
}

/* An inherited crop-from keeps its proportion to the size that it was meant for. */
static gboolean
resolve_crop(Resolver *self, GError **error)
{
  const QcSettingValue *source = self->sources[inherit(self, QC_SETTING_CROP_FROM)].values;
  gboolean preset =
      !asked(self, QC_SETTING_CROP_FROM)->set && source != self->sources[FROM_MODEL].values;
  int *crop_from = &self->result[QC_SETTING_CROP_FROM].number;
  gint64 side = short_side(self->result), meant_for = preset ? PRESET_SIDE : short_side(source);

  if (!asked(self, QC_SETTING_CROP_FROM)->set && meant_for > 0)
    *crop_from = MIN((*crop_from * side + meant_for / 2) / meant_for, 2 * QC_MAX_SAMPLE_SIDE);
  if (*crop_from < side)
    return qc_fail(error, QC_ERROR_INVALID_OPTION,
                   "crop-from is %d, which is less than the %d pixels to be cut from it",
                   *crop_from, (int)side);
  return TRUE;
}

static gboolean
resolve_resize(Resolver *self, GError **error)
{
  QcSettingValue *result = self->result;
  gboolean crop_asked = asked(self, QC_SETTING_CROP_FROM)->set;

  if (crop_asked && !asked(self, QC_SETTING_RESIZE)->set)
    result[QC_SETTING_RESIZE] = number(QC_FIT_CROP);
  else
    inherit(self, QC_SETTING_RESIZE);

  QcImageFit resize = result[QC_SETTING_RESIZE].number;
  if (crop_asked && resize != QC_FIT_CROP)
    return qc_fail(error, QC_ERROR_INVALID_OPTION,
                   "crop-from has no meaning unless resize is crop");
  if (resize == QC_FIT_NONE) /* the size that a model once resized to no longer binds */
    self->sources[FROM_MODEL].values[QC_SETTING_WIDTH].set =
        self->sources[FROM_MODEL].values[QC_SETTING_HEIGHT].set = FALSE;
  if (!resolve_axis(self, QC_SETTING_WIDTH, "width", error) ||
      !resolve_axis(self, QC_SETTING_HEIGHT, "height", error))
    return FALSE;
  if (resize == QC_FIT_NONE)
    return TRUE;
  if (!result[QC_SETTING_WIDTH].set || !result[QC_SETTING_HEIGHT].set)
    return qc_fail(error, QC_ERROR_INVALID_OPTION,
                   "%s has no fixed size; set width and height, or resize=none", self->subject);

  inherit(self, QC_SETTING_FILTER);
  if (resize == QC_FIT_LETTERBOX || resize == QC_FIT_LETTERBOX_TOP_LEFT)
    inherit_or(self, QC_SETTING_PAD, LETTERBOX_GREY);
  return resize != QC_FIT_CROP || resolve_crop(self, error);
}

static gboolean
resolve_dtype(Resolver *self, QcDType dtype, GError **error)
{
  int index = qc_setting_find_name(qc_preprocess_dtypes, qc_dtype_name(dtype));

  if (dtype == QC_DTYPE_UNKNOWN) {
    inherit_or(self, QC_SETTING_DTYPE, 0);
    return TRUE;
  }
  if (index < 0)
    return qc_fail(error, QC_ERROR_UNSUPPORTED,
                   "%s is %s, and images give float32, uint8 or int8; feed it from a .npy file",
                   self->subject, qc_dtype_name(dtype));
  self->result[QC_SETTING_DTYPE] = number(index);
  return TRUE;
}

static gboolean
all_equal(const float values[3], float value)
{
  return values[0] == value && values[1] == value && values[2] == value;
}

/* `neutral` is the value that leaves pixels as they are. */
static gboolean
resolve_normalisation(Resolver *self, QcSetting setting, const char *key, float neutral,
                      GError **error)
{
  QcSettingValue *result = self->result;
  const char *dtype = qc_preprocess_dtypes[result[QC_SETTING_DTYPE].number];
  gboolean is_integer = qc_dtype_from_name(dtype) != QC_DTYPE_FLOAT32;

  if (is_integer && inherit(self, QC_SETTING_QUANTIZATION) == N_SOURCES) {
    if (asked(self, setting)->set && !all_equal(asked(self, setting)->per_channel, neutral))
      return qc_fail(error, QC_ERROR_MISMATCH, "%s is set, but %s is %s and takes raw pixels", key,
                     self->subject, dtype);
    return TRUE;
  }

  int source = inherit(self, setting);
  const float *v = result[setting].per_channel;
  if (all_equal(v, v[0]))
    return TRUE;
  if (result[QC_SETTING_CHANNELS].number == 1) {
    if (source == FROM_CALLER)
      return qc_fail(error, QC_ERROR_MISMATCH, "%s has three values, but %s has one channel", key,
                     self->subject);
    float average = (v[0] + v[1] + v[2]) / 3;
    result[setting] = per_channel(average, average, average);
  } else if (source != FROM_CALLER &&
             self->sources[source].values[QC_SETTING_BGR].number != result[QC_SETTING_BGR].number) {
    result[setting] = per_channel(v[2], v[1], v[0]); /* inherited values follow their colours */
  }
  return TRUE;
}

static char *
describe_input(const QcTensorInfo *input, QcShape *shape)
{
  gsize rank = 0;
  const gint64 *dims = input ? qc_tensor_info_get_dims(input, &rank) : NULL;

  shape->rank = rank > 0 ? (int)rank : QC_DYNAMIC;
  for (gsize axis = 0; axis < rank; axis++)
    shape->dims[axis] = dims[axis];
  if (!input)
    return g_strdup("without a model, the tensor");

  g_autofree char *text = qc_shape_to_string(shape);
  return g_strdup_printf("input '%s' (%s)", qc_tensor_info_get_name(input), text);
}

/**
 * qc_preprocess_resolve:
 * @self: the caller's settings
 * @stored: (nullable): the description that the model stores
 * @input: (nullable): the model's input
 * @used_default: (out) (optional): whether some setting fell back on the preset "default"
 * @error: set when a setting is missing, or contradicts another or the model
 *
 * A setting of @self wins, then its preset, then @stored, then the preset "default". The result
 * has every setting that has an effect and no other, so equal effects give equal text.
 *
 * Returns: (transfer full): a complete description
 */
QcPreprocess *
qc_preprocess_resolve(const QcPreprocess *self, const QcPreprocess *stored,
                      const QcTensorInfo *input, gboolean *used_default, GError **error)
{
  g_autoptr(QcPreprocess) result = qc_preprocess_new();
  Resolver resolver = {.result = result->values};
  g_autofree char *subject = describe_input(input, &resolver.shape);
  QcPreprocess *sources = resolver.sources;

  resolver.subject = subject;
  if (self)
    sources[FROM_CALLER] = *self;
  if (stored)
    sources[FROM_MODEL] = *stored;
  expand_preset(sources[FROM_CALLER].values[QC_SETTING_PRESET], &sources[FROM_PRESET]);
  expand_preset(sources[FROM_MODEL].values[QC_SETTING_PRESET], &sources[FROM_MODEL_PRESET]);
  expand_preset(number(QC_PRESET_DEFAULT), &sources[FROM_DEFAULT]);

  if (!resolve_layout(&resolver, input ? qc_tensor_info_get_layout(input) : NULL, error) ||
      !resolve_channels(&resolver, error) || !resolve_resize(&resolver, error) ||
      !resolve_dtype(&resolver, input ? qc_tensor_info_get_dtype(input) : QC_DTYPE_UNKNOWN,
                     error) ||
      !resolve_normalisation(&resolver, QC_SETTING_MEAN, "mean", 0, error) ||
      !resolve_normalisation(&resolver, QC_SETTING_STD, "std", 1, error))
    return NULL;
  if (used_default)
    *used_default = resolver.used_default;
  return g_steal_pointer(&result);
}

/* Ultralytics' package feeds a classifier a centre crop, and every other task a letterbox. It
 * records the size, as "[height, width]", which matters where the export left that free. */
QcPreprocess *
qc_preprocess_from_metadata(GHashTable *metadata, const QcTensorInfo *input)
{
  const char *size = g_hash_table_lookup(metadata, "imgsz");
  gboolean classifies = g_strcmp0(g_hash_table_lookup(metadata, "task"), "classify") == 0;

  if (g_strcmp0(g_hash_table_lookup(metadata, "author"), "Ultralytics") != 0)
    return NULL;

  g_autoptr(QcPreprocess) implied =
      qc_preprocess_parse(classifies ? "preset=unit resize=crop" : "preset=yolo", NULL);
  g_autofree char *numbers = g_strdelimit(g_strdup(size ? size : ""), "[]()", ' ');
  g_auto(GStrv) sides = qc_split_list(numbers);
  if (g_strv_length(sides) == 2) {
    qc_preprocess_set(implied, "height", sides[0], NULL);
    qc_preprocess_set(implied, "width", sides[1], NULL);
  }
  return qc_preprocess_resolve(NULL, implied, input, NULL, NULL);
}
