#include "qc-tflite-metadata.h"

#include "file/qc-tflite-archive.h"
#include "model/qc-model-graph.h"
#include "model/qc-model-metadata.h"
#include "qc-flatbuffer.h"

/* The slots of the task libraries' description, as far as it leads to an input's normalisation. */
/* clang-format off */
enum { DESCRIPTION_SUBGRAPHS = 3 };
enum { SUBGRAPH_INPUTS = 2 };
enum { INPUT_STEPS = 4 };
enum { STEP_TAG, STEP_OPTIONS };
enum { NORMALIZATION_MEAN, NORMALIZATION_STD };
enum { NORMALIZATION_TAG = 1 };
/* clang-format on */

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

static gsize
find_first(QcFlat *flat, gsize table, guint slot)
{
  gsize count, list = qc_flat_list(flat, table, slot, 4, &count);

  return count > 0 ? qc_flat_item(flat, list, 0) : 0;
}

static gboolean
read_numbers(QcFlat *flat, gsize table, guint slot, QcPreprocess *preprocess, const char *key)
{
  gsize count, list = qc_flat_list(flat, table, slot, 4, &count);
  g_autoptr(GString) text = g_string_new(NULL);
  char digits[G_ASCII_DTOSTR_BUF_SIZE];

  for (gsize i = 0; i < count && count <= 3; i++) {
    float number = tfl_word_to_float((gint32)qc_flat_read(flat, list + 4 * i, 4));
    g_string_append_printf(text, "%s%s", i ? "," : "",
                           g_ascii_dtostr(digits, sizeof digits, number));
  }
  return qc_preprocess_set(preprocess, key, text->str, NULL);
}

static QcPreprocess *
read_normalization(GBytes *description)
{
  /* Those libraries stretch an image, with bilinear sampling. */
  g_autoptr(QcPreprocess) preprocess = qc_preprocess_parse("preset=unit", NULL);
  QcFlat flat = {0};

  flat.data = g_bytes_get_data(description, &flat.size);
  gsize subgraph = find_first(&flat, qc_flat_root(&flat), DESCRIPTION_SUBGRAPHS);
  gsize step = find_first(&flat, find_first(&flat, subgraph, SUBGRAPH_INPUTS), INPUT_STEPS);
  gsize options = qc_flat_child(&flat, step, STEP_OPTIONS);
  if (qc_flat_number(&flat, step, STEP_TAG, 1) != NORMALIZATION_TAG ||
      !read_numbers(&flat, options, NORMALIZATION_MEAN, preprocess, "mean") ||
      !read_numbers(&flat, options, NORMALIZATION_STD, preprocess, "std") || flat.damaged)
    return NULL;
  return g_steal_pointer(&preprocess);
}

QcModel *
tfl_metadata_add_normalization(const TflFile *file, QcModel *model)
{
  GBytes *description = g_tree_lookup(file->metadata, TFL_KEY_DESCRIPTION);

  if (!description || qc_model_get_preprocess(model) || qc_model_get_n_inputs(model) != 1)
    return g_object_ref(model);

  g_autoptr(QcPreprocess) stated = read_normalization(description);
  g_autoptr(QcPreprocess) complete =
      stated ? qc_preprocess_resolve(NULL, stated, qc_model_get_input(model, 0), NULL, NULL) : NULL;
  return qc_model_with_preprocess(model, complete);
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
