#include "qc-paddle-config.h"

#include "base/qc-file-parse.h"
#include "base/qc-limits.h"
#include "model/qc-model-graph.h"
#include "model/qc-model-metadata.h"

#define MAX_TRANSFORMS 64
#define N_CHANNELS 3

typedef struct {
  yaml_document_t *document;
  QcPreprocess *preprocess;
} Reader;

/* These take any node, or NULL, and give NULL where it does not hold what is asked for. */

static const char *
get_text(const yaml_node_t *node)
{
  return node && node->type == YAML_SCALAR_NODE ? (const char *)node->data.scalar.value : NULL;
}

static const yaml_node_t *
get_member(const Reader *self, const yaml_node_t *node, const char *key)
{
  if (!node || node->type != YAML_MAPPING_NODE)
    return NULL;
  for (const yaml_node_pair_t *pair = node->data.mapping.pairs.start;
       pair < node->data.mapping.pairs.top; pair++)
    if (g_strcmp0(get_text(yaml_document_get_node(self->document, pair->key)), key) == 0)
      return yaml_document_get_node(self->document, pair->value);
  return NULL;
}

static const yaml_node_t *
get_element(const Reader *self, const yaml_node_t *node, guint index)
{
  if (!node || node->type != YAML_SEQUENCE_NODE ||
      index >= node->data.sequence.items.top - node->data.sequence.items.start)
    return NULL;
  return yaml_document_get_node(self->document, node->data.sequence.items.start[index]);
}

/* A lone value stands for every element. */
static const char *
get_element_text(const Reader *self, const yaml_node_t *node, guint index)
{
  return get_text(node) ? get_text(node) : get_text(get_element(self, node, index));
}

static gboolean
set(Reader *self, const char *key, const char *text, GError **error)
{
  return qc_preprocess_set(self->preprocess, key, text ? text : "", error);
}

/* PaddleX evaluates a scale as Python, and its files have "1./255." as well as plain numbers. */
static gboolean
parse_number(const char *text, double *number)
{
  char *end = NULL;

  if (!text)
    return FALSE;
  *number = g_ascii_strtod(text, &end);
  if (end != text && *end == '/')
    *number /= g_ascii_strtod(end + 1, &end);
  return end != text && *end == '\0';
}

/* Paddle's mean and std apply to pixels that have been scaled, and qcore's to those of 0 to 255. */
static gboolean
set_channels(Reader *self, const yaml_node_t *transform, const char *key, double scale,
             GError **error)
{
  g_autoptr(GString) text = g_string_new(NULL);

  for (guint channel = 0; channel < N_CHANNELS; channel++) {
    char buffer[G_ASCII_DTOSTR_BUF_SIZE];
    double number;
    if (!parse_number(get_element_text(self, get_member(self, transform, key), channel), &number))
      return qc_fail(error, QC_ERROR_INVALID_DATA, "its %s is not three numbers", key);
    g_string_append_printf(text, "%s%s", channel ? "," : "",
                           g_ascii_formatd(buffer, sizeof buffer, "%.7g", number / scale));
  }
  return set(self, key, text->str, error);
}

static gboolean
read_normalization(Reader *self, const yaml_node_t *transform, GError **error)
{
  const char *stated = get_text(get_member(self, transform, "scale"));
  double scale = 1.0 / 255;

  if (stated && (!parse_number(stated, &scale) || !(scale > 0)))
    return qc_fail(error, QC_ERROR_INVALID_DATA, "its scale is not a positive number");
  if (!get_member(self, transform, "mean") && !get_member(self, transform, "std"))
    return set(self, "mean", "123.675,116.28,103.53", error) &&
           set(self, "std", "58.395,57.12,57.375", error);
  return set_channels(self, transform, "mean", scale, error) &&
         set_channels(self, transform, "std", scale, error);
}

static gboolean
read_size(Reader *self, const yaml_node_t *transform, GError **error)
{
  const yaml_node_t *size = get_member(self, transform, "size");

  return set(self, "width", get_element_text(self, size, 0), error) &&
         set(self, "height", get_element_text(self, size, 1), error);
}

static gboolean
read_resize(Reader *self, const yaml_node_t *transform, GError **error)
{
  const char *short_side = get_text(get_member(self, transform, "resize_short"));
  const char *interpolation = get_text(get_member(self, transform, "interpolation"));
  gboolean is_pillow = g_strcmp0(get_text(get_member(self, transform, "backend")), "pil") == 0;

  if (interpolation && g_str_has_suffix(interpolation, "linear"))
    interpolation = NULL;
  if ((interpolation || is_pillow) &&
      !set(self, "filter", interpolation ? interpolation : "bilinear", error))
    return FALSE;
  if (!short_side)
    return read_size(self, transform, error);
  return set(self, "resize", "crop", error) && set(self, "crop-from", short_side, error);
}

static gboolean
read_crop(Reader *self, const yaml_node_t *transform, GError **error)
{
  g_autofree char *resize = qc_preprocess_get(self->preprocess, "resize");

  if (g_strcmp0(resize, "crop") != 0)
    return qc_fail(error, QC_ERROR_UNSUPPORTED, "it must follow a ResizeImage with resize_short");
  return read_size(self, transform, error);
}

static gboolean
read_decoding(Reader *self, const yaml_node_t *transform, GError **error)
{
  gboolean is_bgr = g_strcmp0(get_text(get_member(self, transform, "img_mode")), "BGR") == 0;

  return set(self, "bgr", is_bgr ? "true" : "false", error);
}

/* PaddleOCR keeps a line's shape and pads it on the right, which stretching only comes close to. */
static gboolean
read_text_line(Reader *self, const yaml_node_t *transform, GError **error)
{
  const yaml_node_t *shape = get_member(self, transform, "image_shape");

  return set(self, "height", get_element_text(self, shape, 1), error) &&
         set(self, "width", get_element_text(self, shape, 2), error) &&
         set(self, "mean", "127.5", error) && set(self, "std", "127.5", error);
}

static gboolean
read_transform(Reader *self, const yaml_node_t *transform, GError **error)
{
  static const struct {
    const char *name;
    gboolean (*read)(Reader *self, const yaml_node_t *settings, GError **error);
  } transforms[] = {
      {"CropImage", read_crop},
      {"DecodeImage", read_decoding},
      {"NormalizeImage", read_normalization},
      {"RecResizeImg", read_text_line},
      {"ResizeImage", read_resize},
  };
  /* A text detector's size follows each photo's, so it is left to the user. */
  static const char *const without_settings[] = {"DetResizeForTest", "KeepKeys", "ToCHWImage",
                                                 NULL};
  gboolean has_key = transform->type == YAML_MAPPING_NODE &&
                     transform->data.mapping.pairs.top > transform->data.mapping.pairs.start;
  const char *name = get_text(
      has_key ? yaml_document_get_node(self->document, transform->data.mapping.pairs.start->key)
              : transform);

  if (!name)
    return qc_fail(error, QC_ERROR_INVALID_DATA, "a transform has no name");
  if (g_strv_contains(without_settings, name) || g_str_has_suffix(name, "LabelEncode"))
    return TRUE;
  for (guint i = 0; i < G_N_ELEMENTS(transforms); i++) {
    if (!g_str_equal(name, transforms[i].name))
      continue;
    if (transforms[i].read(self, get_member(self, transform, name), error))
      return TRUE;
    g_prefix_error(error, "%s: ", name);
    return FALSE;
  }
  return qc_fail(error, QC_ERROR_UNSUPPORTED, "transform %s is not supported", name);
}

static gboolean
read_preprocessing(Reader *self, const yaml_node_t *root, QcGraph *graph, GError **error)
{
  const yaml_node_t *transforms =
      get_member(self, get_member(self, root, "PreProcess"), "transform_ops");
  g_autoptr(QcPreprocess) preprocess =
      qc_preprocess_parse("resize=stretch filter=linear-cv mean=0 std=1", NULL);

  if (!root)
    return qc_fail(error, QC_ERROR_INVALID_DATA, "is empty");
  if (!get_element(self, transforms, 0))
    return TRUE;
  self->preprocess = preprocess;
  for (guint i = 0; get_element(self, transforms, i); i++) {
    if (i == MAX_TRANSFORMS)
      return qc_fail(error, QC_ERROR_LIMIT, "it has over %d transforms", MAX_TRANSFORMS);
    if (!read_transform(self, get_element(self, transforms, i), error))
      return FALSE;
  }
  g_hash_table_insert(graph->metadata, g_strdup(QC_KEY_PREPROCESS),
                      qc_preprocess_to_string(preprocess));
  return TRUE;
}

static gboolean
read_labels(const Reader *self, const yaml_node_t *root, QcGraph *graph, GError **error)
{
  const yaml_node_t *top = get_member(self, get_member(self, root, "PostProcess"), "Topk");
  const yaml_node_t *labels = get_member(self, top, "label_list");
  g_autoptr(GString) lines = g_string_new(NULL);

  for (guint i = 0; get_element(self, labels, i); i++) {
    const char *label = get_text(get_element(self, labels, i));
    if (!label || strchr(label, '\n'))
      return qc_fail(error, QC_ERROR_INVALID_DATA, "label %u is not one line of text", i);
    /* Aliases can repeat a long text at no cost to the file. */
    if (lines->len > QC_MAX_SETTINGS_BYTES)
      return qc_fail(error, QC_ERROR_LIMIT, "its labels have over 32 MiB");
    g_string_append_printf(lines, "%s%s", i ? "\n" : "", label);
  }
  if (lines->len > 0)
    g_hash_table_insert(graph->metadata, g_strdup(QC_METADATA_LABELS), g_strdup(lines->str));
  return TRUE;
}

gboolean
pd_config_read(const char *path, QcGraph *graph, GError **error)
{
  g_auto(yaml_document_t) document = {0};
  g_autoptr(GError) cause = NULL;
  Reader reader = {.document = &document};

  if (qc_file_read_yaml(path, &document, &cause)) {
    const yaml_node_t *root = yaml_document_get_root_node(&document);
    if (read_preprocessing(&reader, root, graph, &cause) &&
        read_labels(&reader, root, graph, &cause))
      return TRUE;
    g_prefix_error(&cause, "%s: ", path);
  }
  return qc_fail(error, QC_ERROR_INVALID_MODEL,
                 "%s; to give the preprocessing as options instead, rename this file",
                 cause->message);
}
