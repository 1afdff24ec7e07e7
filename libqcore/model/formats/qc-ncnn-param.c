/* onnx2ncnn keeps the nodes' names, but pnnx makes up its own. So a layer that has no node's name
 * is the first node of the same size that follows the same layer. */
#include "model/formats/qc-ncnn-param.h"

#include "base/qc-file.h"
#include "base/qc-limits.h"
#include "qgraph/qc-layer.h"

#define MAGIC "7767517"

/* BinaryOp's setting 0. */
enum {
  BINARY_ADD = 0,
  BINARY_SUB = 1,
  BINARY_MUL = 2,
  BINARY_DIV = 3,
  BINARY_REVERSE_SUB = 7,
};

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
  guint follows; /* the number of the last match that it depends on, or 0 */
} Layer;

/* What is known of a tensor of the file. */
typedef struct {
  guint follows; /* as a layer's */
  gboolean is_constant;
  /* The node whose output this is, but for constant factors and offsets; or NULL. */
  const QcNode *node;
  guint n_factors;
} Blob;

typedef struct {
  const QcGraph *graph;
  QcNcnnParam *result;
  guint *match_numbers; /* by node id, counting from 1; 0 for a node without a layer so far */
  GHashTable *blobs;    /* Blob by name */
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

  return !matcher->match_numbers[node->id] && node->op->kind != QC_OP_CONV_TRANSPOSE &&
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
  g_autofree guint *last_matches = g_new0(guint, matcher->graph->nodes->len);

  for (guint i = 0; i < matcher->graph->nodes->len; i++) {
    const QcNode *node = matcher->graph->nodes->pdata[i];
    guint follows = 0;
    for (guint port = 0; port < node->n_inputs; port++) {
      const QcValue *input = node->inputs[port];
      /* Converters fold shape arithmetic away. */
      if (input && input->producer && input->dtype == QC_DTYPE_FLOAT32)
        follows = MAX(follows, last_matches[input->producer->id]);
    }
    if (follows == layer->follows && is_free_and_alike(matcher, node, layer))
      return node;
    last_matches[i] = MAX(follows, matcher->match_numbers[i]);
  }
  return NULL;
}

static Blob
match_layer(Matcher *matcher, const Layer *layer)
{
  const QcNode *node = find_by_name(matcher, layer);

  if (!node)
    node = find_by_place(matcher, layer);
  if (!node)
    return (Blob){.follows = layer->follows};
  g_hash_table_insert(matcher->result->names, (gpointer)node, g_strdup(layer->name));
  matcher->match_numbers[node->id] = g_hash_table_size(matcher->result->names);
  return (Blob){.follows = matcher->match_numbers[node->id], .node = node};
}

/* How many constant factors the graph still applies to the output of `node`. */
static guint
count_unfolded_factors(const QcNode *node)
{
  guint count = 0;

  while (node->outputs[0]->consumers->len == 1) {
    node = node->outputs[0]->consumers->pdata[0];
    gboolean scales = node->op->kind == QC_OP_MUL || g_str_equal(node->op->name, "Div");
    gboolean shifts = node->op->kind == QC_OP_ADD || g_str_equal(node->op->name, "Sub");
    if (!(scales || shifts) || !(node->inputs[0]->constant || node->inputs[1]->constant))
      break;
    count += scales;
  }
  return count;
}

/* For a layer with one input that is not constant: what becomes of that. */
static Blob
follow_factors(const char *type, char **settings, const Blob *input)
{
  gint64 operation = g_str_equal(type, "BinaryOp") ? read_setting(settings, "0=", BINARY_ADD) : -1;
  Blob output = *input;

  if (operation == BINARY_MUL || operation == BINARY_DIV || g_str_equal(type, "BatchNorm") ||
      g_str_equal(type, "Scale"))
    output.n_factors++;
  else if (operation != BINARY_ADD && operation != BINARY_SUB && operation != BINARY_REVERSE_SUB)
    output.node = NULL;
  return output;
}

static Blob
read_layer(Matcher *matcher, char **words, guint n_inputs, char **settings)
{
  static const char *const always_quantized[] = {
      "Embed", "GRU", "Gemm", "LSTM", "MultiHeadAttention", "RNN", NULL};
  static const Blob unknown = {0};
  const Blob *variable = NULL;
  Layer layer = {.name = words[NAME]};
  guint n_variables = 0;

  for (guint i = 0; i < n_inputs; i++) {
    const Blob *input = g_hash_table_lookup(matcher->blobs, words[BLOBS + i]);
    if (input && input->is_constant)
      continue;
    variable = input ? input : &unknown;
    n_variables++;
    layer.follows = MAX(layer.follows, variable->follows);
  }
  if (!matcher->result->always_quantized && g_strv_contains(always_quantized, words[TYPE]))
    matcher->result->always_quantized = g_strdup_printf("%s '%s'", words[TYPE], words[NAME]);

  if (read_size(words[TYPE], settings, &layer)) {
    Blob output = match_layer(matcher, &layer);
    /* No factor is folded through an activation, which is setting 9. */
    if (read_setting(settings, "9=", 0) != 0)
      output.node = NULL;
    return output;
  }
  if (n_variables == 1)
    return follow_factors(words[TYPE], settings, variable);
  return (Blob){.follows = layer.follows,
                .is_constant = n_variables == 0 && !g_str_equal(words[TYPE], "Input")};
}

static gboolean
match_line(Matcher *matcher, char **words, guint line, GError **error)
{
  guint n_words = g_strv_length(words);
  guint64 n_inputs, n_outputs;

  if (n_words < BLOBS ||
      !g_ascii_string_to_unsigned(words[N_INPUTS], 10, 0, n_words - BLOBS, &n_inputs, NULL) ||
      !g_ascii_string_to_unsigned(words[N_OUTPUTS], 10, 0, n_words - BLOBS - n_inputs, &n_outputs,
                                  NULL))
    return qc_fail(error, QC_ERROR_INVALID_DATA, "line %u is not a whole layer", line);

  char **outputs = words + BLOBS + n_inputs;
  Blob output = read_layer(matcher, words, n_inputs, outputs + n_outputs);
  /* The table's scales are for the folded weights, and would saturate the file's own. */
  if (output.node && output.n_factors > count_unfolded_factors(output.node))
    return qc_fail(error, QC_ERROR_MISMATCH,
                   "layer '%s' applies a factor that qcore has folded into the weights of node "
                   "'%s'; write the float model with 'qcore convert', and give that to pnnx",
                   words[NAME], output.node->name);
  for (guint i = 0; i < n_outputs; i++)
    g_hash_table_insert(matcher->blobs, g_strdup(outputs[i]), g_memdup2(&output, sizeof output));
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
    n_read++;
    /* The second line only counts the layers and blobs. */
    if (n_read > 2 && !match_line(matcher, words, i + 1, error))
      return FALSE;
  }
  if (n_read == 0)
    return qc_fail(error, QC_ERROR_INVALID_DATA,
                   "is not an ncnn .param file, whose first line is " MAGIC);
  return TRUE;
}

void
qc_ncnn_param_free(QcNcnnParam *self)
{
  g_hash_table_unref(self->names);
  g_free(self->always_quantized);
  g_free(self);
}

QcNcnnParam *
qc_ncnn_param_match(const char *path, const QcGraph *graph, GError **error)
{
  g_autofree char *text = qc_file_read_text_up_to(path, QC_MAX_SETTINGS_BYTES, error);
  g_autoptr(QcNcnnParam) result = g_new0(QcNcnnParam, 1);
  g_autoptr(GHashTable) blobs = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
  g_autofree guint *match_numbers = g_new0(guint, graph->nodes->len);
  Matcher matcher = {
      .graph = graph, .result = result, .match_numbers = match_numbers, .blobs = blobs};

  result->names = g_hash_table_new_full(NULL, NULL, NULL, g_free);
  if (!text)
    return NULL;
  if (match_text(&matcher, text, error))
    return g_steal_pointer(&result);
  g_prefix_error(error, "%s: ", path);
  return NULL;
}
