/* onnx2ncnn keeps the nodes' names, but pnnx makes up its own. So a layer that has no node's name
 * is the first node of the same size that follows the same layer. */
#include "model/formats/qc-ncnn-param.h"

#include "base/qc-file.h"
#include "base/qc-limits.h"
#include "runtime/qc-layer.h"

#define MAGIC "7767517"

/* The words of a layer's line. The blobs' names follow, and then settings such as 0=32. */
enum {
  TYPE,
  NAME,
  N_INPUTS,
  N_OUTPUTS,
  BLOBS
};

typedef struct {
  const char *name;
  gint64 n_outputs, n_weights, groups;
  guint follows; /* the turn of the last matched layer that it depends on, or 0 */
} Layer;

typedef struct {
  const QcGraph *graph;
  GHashTable *names; /* the result */
  guint *turns;      /* by node id: when it was matched, from 1; or 0 */
  GHashTable *blobs; /* a blob's name to the last turn that it depends on */
} Matcher;

static GStrv
split_words(const char *line)
{
  g_auto(GStrv) pieces = g_strsplit_set(line, " \t\r", -1);
  g_autoptr(GStrvBuilder) words = g_strv_builder_new();

  for (char **piece = pieces; *piece; piece++)
    if (**piece)
      g_strv_builder_add(words, *piece);
  return g_strv_builder_end(words);
}

static gint64
read_setting(char **settings, const char *prefix, gint64 fallback)
{
  for (char **setting = settings; *setting; setting++)
    if (g_str_has_prefix(*setting, prefix))
      return g_ascii_strtoll(*setting + strlen(prefix), NULL, 10);
  return fallback;
}

/* FALSE for a type that ncnn2int8 leaves alone. */
static gboolean
read_size(const char *type, char **settings, Layer *layer)
{
  gboolean dense = g_str_equal(type, "InnerProduct");
  gboolean grouped = g_str_equal(type, "ConvolutionDepthWise");

  layer->n_outputs = read_setting(settings, "0=", 0);
  layer->n_weights = read_setting(settings, dense ? "2=" : "6=", 0);
  layer->groups = grouped ? read_setting(settings, "7=", 1) : 1;
  return dense || grouped || g_str_equal(type, "Convolution");
}

static gboolean
is_free_and_alike(const Matcher *matcher, const QcNode *node, const Layer *layer)
{
  QcLayer form;

  return !matcher->turns[node->id] && node->op->kind != QC_OP_CONV_TRANSPOSE &&
         qc_layer_describe(node, &form) && form.n_outputs == layer->n_outputs &&
         form.groups == layer->groups &&
         qc_shape_count(&node->inputs[1]->shape) == layer->n_weights;
}

static const QcNode *
find_by_name(const Matcher *matcher, const Layer *layer)
{
  for (guint i = 0; i < matcher->graph->nodes->len; i++) {
    const QcNode *node = matcher->graph->nodes->pdata[i];
    if (g_str_equal(node->name, layer->name) && is_free_and_alike(matcher, node, layer))
      return node;
  }
  return NULL;
}

static const QcNode *
find_by_place(const Matcher *matcher, const Layer *layer)
{
  g_autofree guint *last_turns = g_new0(guint, matcher->graph->nodes->len);

  for (guint i = 0; i < matcher->graph->nodes->len; i++) {
    const QcNode *node = matcher->graph->nodes->pdata[i];
    guint follows = 0;
    for (guint port = 0; port < node->n_inputs; port++) {
      const QcValue *input = node->inputs[port];
      /* Converters fold shape arithmetic away. */
      if (input && input->producer && input->dtype == QC_DTYPE_FLOAT32)
        follows = MAX(follows, last_turns[input->producer->id]);
    }
    if (follows == layer->follows && is_free_and_alike(matcher, node, layer))
      return node;
    last_turns[i] = MAX(follows, matcher->turns[i]);
  }
  return NULL;
}

/* Returns the turn that the layer's outputs depend on. */
static guint
match_layer(Matcher *matcher, const Layer *layer)
{
  const QcNode *node = find_by_name(matcher, layer);

  if (!node && !(node = find_by_place(matcher, layer)))
    return layer->follows;
  g_hash_table_insert(matcher->names, (gpointer)node, g_strdup(layer->name));
  return matcher->turns[node->id] = g_hash_table_size(matcher->names);
}

static gboolean
match_line(Matcher *matcher, char **words)
{
  guint n_words = g_strv_length(words);
  guint64 n_inputs, n_outputs;

  if (n_words < BLOBS ||
      !g_ascii_string_to_unsigned(words[N_INPUTS], 10, 0, n_words - BLOBS, &n_inputs, NULL) ||
      !g_ascii_string_to_unsigned(words[N_OUTPUTS], 10, 0, n_words - BLOBS - n_inputs, &n_outputs,
                                  NULL))
    return FALSE;

  char **inputs = words + BLOBS, **outputs = inputs + n_inputs;
  Layer layer = {.name = words[NAME]};
  for (guint i = 0; i < n_inputs; i++)
    layer.follows =
        MAX(layer.follows, GPOINTER_TO_UINT(g_hash_table_lookup(matcher->blobs, inputs[i])));
  guint turn = read_size(words[TYPE], outputs + n_outputs, &layer) ? match_layer(matcher, &layer)
                                                                   : layer.follows;
  for (guint i = 0; i < n_outputs; i++)
    g_hash_table_insert(matcher->blobs, g_strdup(outputs[i]), GUINT_TO_POINTER(turn));
  return TRUE;
}

static gboolean
match_text(Matcher *matcher, const char *text, GError **error)
{
  g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
  guint n_read = 0;

  for (guint i = 0; lines[i]; i++) {
    g_auto(GStrv) words = split_words(lines[i]);
    if (!words[0])
      continue;
    if (n_read == 0 && (!g_str_equal(words[0], MAGIC) || words[1]))
      break;
    /* The second line only counts the layers and blobs. */
    if (++n_read > 2 && !match_line(matcher, words))
      return qc_fail(error, QC_ERROR_INVALID_DATA, "line %u is not a whole layer", i + 1);
  }
  return n_read > 0 || qc_fail(error, QC_ERROR_INVALID_DATA,
                               "is not an ncnn .param file, whose first line is " MAGIC);
}

GHashTable *
qc_ncnn_param_match(const char *path, const QcGraph *graph, GError **error)
{
  g_autofree char *text = qc_file_read_text_up_to(path, QC_MAX_SETTINGS_BYTES, error);
  g_autoptr(GHashTable) names = g_hash_table_new_full(NULL, NULL, NULL, g_free);
  g_autoptr(GHashTable) blobs = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
  g_autofree guint *turns = g_new0(guint, graph->nodes->len);

  if (!text)
    return NULL;
  if (match_text(&(Matcher){graph, names, turns, blobs}, text, error))
    return g_steal_pointer(&names);
  g_prefix_error(error, "%s: ", path);
  return NULL;
}
