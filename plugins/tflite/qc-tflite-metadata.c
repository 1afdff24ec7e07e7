#include "qc-tflite-metadata.h"

#include "file/qc-tflite-archive.h"
#include "file/qc-tflite-description.h"
#include "model/qc-model-graph.h"
#include "model/qc-model-metadata.h"

static void
set_default(QcGraph *graph, const char *key, const char *text)
{
  if (text && !g_hash_table_contains(graph->metadata, key))
    g_hash_table_insert(graph->metadata, g_strdup(key), g_strdup(text));
}

static void
import_entries(const TflFile *file, QcGraph *graph)
{
  for (GTreeNode *entry = g_tree_node_first(file->metadata); entry;
       entry = g_tree_node_next(entry)) {
    gsize size;
    const char *data = g_bytes_get_data(g_tree_node_value(entry), &size);
    g_autofree char *text =
        size > 0 && g_utf8_validate_len(data, size, NULL) ? g_strndup(data, size) : NULL;
    set_default(graph, g_tree_node_key(entry), text);
  }
}

/* A member of a Python dictionary or of a JSON object: a string, or a flat list or dictionary. */
static char *
find_member(const char *text, const char *key)
{
  g_autofree char *pattern =
      g_strdup_printf("['\"]%s['\"]: *+(?|['\"]([^'\"]*+)|(\\[[^][]*+\\])|(\\{[^{}]*+\\}))", key);
  g_autoptr(GRegex) regex = g_regex_new(pattern, 0, 0, NULL);
  g_autoptr(GMatchInfo) match = NULL;

  return g_regex_match(regex, text, 0, &match) ? g_match_info_fetch(match, 1) : NULL;
}

static const char *
choose_ultralytics_decoder(const char *task, const QcShape *output)
{
  static const char *const decoders[][2] = {{"detect", "yolov8"},
                                            {"segment", "yolov8-seg"},
                                            {"pose", "yolov8-pose"},
                                            {"obb", "yolov8-obb"}};

  if (g_strcmp0(task, "detect") == 0 && output->rank == 3 && output->dims[2] == 6)
    return "end2end units=fractions";
  for (gsize i = 0; i < G_N_ELEMENTS(decoders); i++)
    if (g_strcmp0(task, decoders[i][0]) == 0)
      return decoders[i][1];
  return NULL;
}

/* Its .tflite files give boxes in fractions, while a stored task would mean the pixels of its ONNX
 * files. So the task is kept only where it names no decoder. */
static void
import_ultralytics(const TflFile *file, const char *text, QcGraph *graph)
{
  static const char *const keys[] = {"author", "imgsz", "kpt_shape", "names"};
  const TflTensor *output = file->outputs->pdata[0];
  g_autofree char *task = find_member(text, "task");
  const char *decoder = choose_ultralytics_decoder(task, &output->shape);

  for (gsize i = 0; i < G_N_ELEMENTS(keys); i++) {
    g_autofree char *member = find_member(text, keys[i]);
    set_default(graph, keys[i], member);
  }
  set_default(graph, decoder ? QC_METADATA_DECODER : "task", decoder ? decoder : task);
}

static void
import_labels(const char *text, QcGraph *graph)
{
  g_autoptr(GString) lines = g_string_new(NULL);

  for (const char *letter = text; *letter; letter++)
    if (*letter != '\r')
      g_string_append_c(lines, *letter);
  set_default(graph, QC_METADATA_LABELS, g_strchomp(lines->str));
}

void
tfl_metadata_import(const TflFile *file, GBytes *bytes, QcGraph *graph)
{
  g_autofree char *json = tfl_archive_read_text(bytes, ".json");
  g_autofree char *text = tfl_archive_read_text(bytes, ".txt");

  import_entries(file, graph);
  if (json || (text && *text == '{'))
    import_ultralytics(file, json ? json : text, graph);
  if (text && *text != '{')
    import_labels(text, graph);
}

static gboolean
set_channels(QcPreprocess *preprocess, const char *key, const float *numbers)
{
  char digits[3][G_ASCII_DTOSTR_BUF_SIZE];

  for (int i = 0; i < 3; i++)
    g_ascii_dtostr(digits[i], sizeof digits[i], numbers[i]);
  g_autofree char *text = g_strjoin(",", digits[0], digits[1], digits[2], NULL);
  return qc_preprocess_set(preprocess, key, text, NULL);
}

static gboolean
get_channels(const QcPreprocess *preprocess, const char *key, float *numbers)
{
  g_autofree char *text = qc_preprocess_get(preprocess, key);
  g_auto(GStrv) parts = text ? g_strsplit(text, ",", 3) : NULL;

  for (guint i = 0; parts && i < 3; i++)
    numbers[i] = (float)g_ascii_strtod(parts[parts[1] ? i : 0], NULL);
  return parts != NULL;
}

QcModel *
tfl_metadata_add_normalization(const TflFile *file, QcModel *model)
{
  /* The libraries that read the description stretch an image, with bilinear sampling. */
  g_autoptr(QcPreprocess) stated = qc_preprocess_parse("preset=unit", NULL);
  TflNormalization normalization;

  if (qc_model_get_preprocess(model) || qc_model_get_n_inputs(model) != 1 ||
      !tfl_description_read(file, &normalization) ||
      !set_channels(stated, "mean", normalization.mean) ||
      !set_channels(stated, "std", normalization.std))
    return g_object_ref(model);

  g_autoptr(QcPreprocess) complete =
      qc_preprocess_resolve(NULL, stated, qc_model_get_input(model, 0), NULL, NULL);
  return qc_model_with_preprocess(model, complete);
}

/* Its readers would feed an integer input raw pixels, and they know no other order of colours. */
static void
store_description(TflFile *file, const QcPreprocess *preprocess)
{
  const TflTensor *input = file->inputs->pdata[0];
  g_autofree char *bgr = qc_preprocess_get(preprocess, "bgr");
  TflNormalization normalization;

  if (file->inputs->len == 1 && input->dtype == QC_DTYPE_FLOAT32 && input->shape.rank == 4 &&
      input->shape.dims[3] == 3 && g_strcmp0(bgr, "true") != 0 &&
      get_channels(preprocess, "mean", normalization.mean) &&
      get_channels(preprocess, "std", normalization.std))
    tfl_description_write(file, &normalization);
}

static void
store_text(TflFile *file, const char *key, const char *text)
{
  tfl_file_set_metadata(file, key, g_bytes_new(text, strlen(text)));
}

/* The mean and std stay the network's. An integer input adds how their result is quantized. */
static void
store_preprocess(TflFile *file, QcModel *model, gboolean input_is_reordered)
{
  g_autoptr(QcPreprocess) preprocess = qc_preprocess_copy(qc_model_get_preprocess(model));
  const TflTensor *input = file->inputs->pdata[0];
  char digits[G_ASCII_DTOSTR_BUF_SIZE];

  if (input_is_reordered)
    qc_preprocess_set(preprocess, "layout", "nhwc", NULL);
  if (input->dtype != qc_tensor_info_get_dtype(qc_model_get_input(model, 0))) {
    g_autofree char *quantization = g_strdup_printf(
        "%s,%d", g_ascii_dtostr(digits, sizeof digits, input->quantization->scales[0]),
        input->quantization->zero_points[0]);
    qc_preprocess_set(preprocess, "dtype", qc_dtype_name(input->dtype), NULL);
    qc_preprocess_set(preprocess, "quantization", quantization, NULL);
  }

  g_autofree char *text = qc_preprocess_to_string(preprocess);
  store_text(file, QC_KEY_PREPROCESS, text);
  store_description(file, preprocess);
}

void
tfl_metadata_export(TflFile *file, QcModel *model, gboolean input_is_reordered)
{
  g_autofree char *samples = g_strdup_printf("%" G_GUINT64_FORMAT, qc_model_get_n_samples(model));
  GHashTableIter entries;
  gpointer key, text;

  g_hash_table_iter_init(&entries, qc_model_get_graph(model)->metadata);
  while (g_hash_table_iter_next(&entries, &key, &text))
    if (!g_str_equal(key, QC_KEY_PREPROCESS) && !g_str_equal(key, TFL_KEY_DECODING) &&
        !g_str_equal(key, TFL_KEY_DESCRIPTION))
      store_text(file, key, text);
  if (qc_model_get_n_samples(model) > 0)
    store_text(file, QC_KEY_SAMPLES, samples);
  if (qc_model_get_preprocess(model))
    store_preprocess(file, model, input_is_reordered);
}
