#include "base/qc-file.h"
#include "base/qc-protobuf.h"
#include "graph/qc-opaque.h"
#include "onnx/qc-onnx-reader.h"

static void
note_data_files(QcGraph *graph, GHashTable *files)
{
  g_autofree gpointer *paths = g_hash_table_get_keys_as_array(files, NULL);

  for (gpointer *path = paths; *path; path++)
    g_ptr_array_add(graph->files, g_strdup(*path));
}

static void
free_subgraph(gpointer message)
{
  qc_onnx__graph__free_unpacked(message, NULL);
}

static gboolean
read_main_graph(const QcOnnx__Model *model, const char *path, gsize file_size, QcGraph *graph,
                GError **error)
{
  g_autoptr(GHashTable) files = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
  g_autoptr(GHashTable) functions = qc_onnx_index_functions(model);
  g_autoptr(GHashTable) prefixes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
  g_autoptr(GHashTable) tensors =
      g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)qc_tensor_unref);
  g_autoptr(GHashTable) subgraphs = g_hash_table_new_full(NULL, NULL, NULL, free_subgraph);
  QcOnnxReader reader = {
      .path = path,
      .model = model,
      .opset = graph->opset,
      .files = files,
      .functions = functions,
      .prefixes = prefixes,
      .tensors = tensors,
      .subgraphs = subgraphs,
      .parse_budget = QC_PROTOBUF_SPARE + QC_PROTOBUF_GROWTH * (gint64)file_size,
  };
  g_auto(QcOnnxScope) scope = {.reader = &reader, .graph = graph};

  qc_onnx_scope_open(&scope);
  if (!qc_onnx_read_graph(&scope, model->graph, error)) {
    qc_graph_blame_operators(graph, error);
    return FALSE;
  }
  note_data_files(graph, files);
  return qc_graph_tidy(graph, error);
}

static QcGraph *
read_model(const QcOnnx__Model *model, const char *path, gsize file_size, GError **error)
{
  int opset;

  if (!qc_onnx_read_opset(model, &opset, error) || !qc_onnx_check_limits(model->graph, error))
    return NULL;

  g_autofree char *name = g_utf8_make_valid(model->graph->name, -1);
  g_autoptr(QcGraph) graph = qc_graph_new(name, opset);
  for (gsize i = 0; i < model->n_metadata; i++)
    g_hash_table_insert(graph->metadata, g_utf8_make_valid(model->metadata[i]->key, -1),
                        g_utf8_make_valid(model->metadata[i]->value, -1));
  return read_main_graph(model, path, file_size, graph, error) ? g_steal_pointer(&graph) : NULL;
}

static QcOnnx__Model *
parse(GBytes *bytes, GError **error)
{
  QcOnnx__Model *model = qc_protobuf_unpack(&qc_onnx__model__descriptor, bytes, error);

  if (model && model->graph)
    return model;
  qc_onnx__model__free_unpacked(model, NULL);
  if (!*error)
    g_set_error(error, QC_ERROR, QC_ERROR_INVALID_MODEL,
                g_bytes_get_size(bytes) == 0 ? "the file is empty"
                                             : "it is not an ONNX model, or is cut short");
  return NULL;
}

QcGraph *
qc_onnx_read(const char *path, GError **error)
{
  g_autofree char *name = g_filename_display_name(path);

  /* A pipe would wait for a writer. */
  if (g_file_test(path, G_FILE_TEST_EXISTS) &&
      !g_file_test(path, G_FILE_TEST_IS_REGULAR | G_FILE_TEST_IS_DIR)) {
    g_set_error(error, G_FILE_ERROR, G_FILE_ERROR_INVAL,
                "%s: cannot be read: it is not a regular file", name);
    return NULL;
  }
  GBytes *bytes = qc_file_read_up_to(path, QC_MAX_PROTOBUF_BYTES, error);
  if (!bytes)
    return NULL;

  g_autoptr(GError) cause = NULL;
  QcOnnx__Model *model = parse(bytes, &cause);
  gsize size = g_bytes_get_size(bytes);
  g_bytes_unref(bytes);
  QcGraph *graph = model ? read_model(model, path, size, &cause) : NULL;
  qc_onnx__model__free_unpacked(model, NULL);
  if (cause) {
    g_autofree char *text = g_utf8_make_valid(cause->message, -1);
    g_set_error(error, cause->domain, cause->code, "%s: %s", name, text);
  }
  return graph;
}
