/* Drives the graph library for the Python tests. Its arguments are steps, taken in order:
 *
 *     read FILE | optimize | upgrade OPSET | specialize SHAPE | unbatch | write FILE
 *     run FOLDER   evaluates input_0 ... into output_0 ...
 *     describe     prints each value, and what the checkers miss, as tab-separated lines
 *     operators    prints the operators' names */
#define QC_NO_DEPRECATION_WARNINGS
#include "base/qc-file.h"
#include "graph/qc-edit.h"
#include "graph/qc-passes.h"
#include "onnx/qc-onnx.h"

#include <stdio.h>

/* A type and a shape in text, as "float32 2 3\n", and then the elements. */
static QcTensor *
load_tensor(const char *path, GError **error)
{
  g_autoptr(GBytes) file = qc_file_read(path, error);

  if (!file)
    return NULL;

  const char *text = g_bytes_get_data(file, NULL);
  gsize length = strcspn(text, "\n");
  g_autofree char *header = g_strndup(text, length);
  g_auto(GStrv) words = g_strsplit(header, " ", QC_MAX_RANK + 1);
  g_autoptr(GBytes) elements =
      g_bytes_new_from_bytes(file, length + 1, g_bytes_get_size(file) - length - 1);
  QcShape shape = {0};
  for (; words[shape.rank + 1]; shape.rank++)
    shape.dims[shape.rank] = g_ascii_strtoll(words[shape.rank + 1], NULL, 10);
  return qc_tensor_new(qc_dtype_from_name(words[0]), shape.dims, shape.rank, elements, error);
}

static gboolean
save_tensor(const char *path, const QcTensor *tensor, GError **error)
{
  QcArray array = qc_tensor_array(tensor);
  g_autoptr(GString) text = g_string_new(qc_dtype_name(array.dtype));
  gsize size = g_bytes_get_size(qc_tensor_get_bytes(tensor));

  for (int axis = 0; axis < array.shape.rank; axis++)
    g_string_append_printf(text, " %" G_GINT64_FORMAT, array.shape.dims[axis]);
  g_string_append_c(text, '\n');
  g_string_append_len(text, array.data, size);
  return g_file_set_contents(path, text->str, text->len, error);
}

static gboolean
run(const QcGraph *graph, const char *folder, GError **error)
{
  g_autoptr(GPtrArray) inputs = g_ptr_array_new_with_free_func((GDestroyNotify)qc_tensor_unref);

  for (guint i = 0; i < graph->inputs->len; i++) {
    g_autofree char *path = g_strdup_printf("%s/input_%u", folder, i);
    QcTensor *tensor = load_tensor(path, error);
    if (!tensor)
      return FALSE;
    g_ptr_array_add(inputs, tensor);
  }
  g_autoptr(GPtrArray) outputs = qc_graph_evaluate(graph, (QcTensor **)inputs->pdata, error);
  for (guint i = 0; outputs && i < outputs->len; i++) {
    g_autofree char *path = g_strdup_printf("%s/output_%u", folder, i);
    if (!save_tensor(path, outputs->pdata[i], error))
      return FALSE;
  }
  return outputs != NULL;
}

static void
print_list(const char *label, const char *const *lines)
{
  for (; *lines; lines++)
    printf("%s\t%s\n", label, *lines);
}

static void
describe(const QcGraph *graph)
{
  g_auto(GStrv) names = qc_graph_list_missing_names(graph);
  g_auto(GStrv) layouts = qc_graph_list_missing_layouts(graph);

  for (guint i = 0; i < graph->values->len; i++) {
    const QcValue *value = graph->values->pdata[i];
    g_autofree char *shape = qc_shape_to_string(&value->shape);
    printf("value\t%s\t%s\t%s\n", value->name, shape, value->layout);
  }
  print_list("no name", (const char *const *)names);
  print_list("no layout", (const char *const *)layouts);
}

static gboolean
write_model(const QcGraph *graph, const char *path, GError **error)
{
  g_autoptr(GBytes) bytes = qc_onnx_serialize(graph, error);

  return bytes &&
         qc_file_write(path, g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes), error);
}

static gboolean
replace(QcGraph **graph, QcGraph *next)
{
  g_clear_pointer(graph, qc_graph_unref);
  *graph = next;
  return next != NULL;
}

static gboolean
take_step(QcGraph **graph, char ***words, GError **error)
{
  const char *step = *(*words)++;
  QcShape shape;

  if (g_str_equal(step, "operators")) {
    g_autofree const char **names = qc_op_list();
    print_list("operator", names);
    return TRUE;
  }
  if (g_str_equal(step, "read"))
    return replace(graph, qc_onnx_read(*(*words)++, error));
  if (!*graph)
    return qc_fail(error, QC_ERROR_INVALID_OPTION, "no model has been read");
  if (g_str_equal(step, "optimize"))
    return qc_graph_optimize(*graph, error);
  if (g_str_equal(step, "upgrade"))
    return qc_graph_upgrade(*graph, g_ascii_strtoll(*(*words)++, NULL, 10), error);
  if (g_str_equal(step, "specialize"))
    return qc_shape_parse(&shape, *(*words)++, error) &&
           replace(graph, qc_graph_specialize(*graph, &shape, error));
  if (g_str_equal(step, "unbatch"))
    return replace(graph, qc_graph_unbatch(*graph)) ||
           qc_fail(error, QC_ERROR_UNSUPPORTED, "the samples are not independent");
  if (g_str_equal(step, "write"))
    return write_model(*graph, *(*words)++, error);
  if (g_str_equal(step, "run"))
    return run(*graph, *(*words)++, error);
  if (!g_str_equal(step, "describe"))
    return qc_fail(error, QC_ERROR_INVALID_OPTION, "there is no step '%s'", step);
  describe(*graph);
  return TRUE;
}

int
main(int argc, char **argv)
{
  g_autoptr(QcGraph) graph = NULL;
  g_autoptr(GError) error = NULL;

  for (char **words = argv + 1; words < argv + argc;) {
    if (!take_step(&graph, &words, &error)) {
      fprintf(stderr, "%s\n", error->message);
      return 1;
    }
  }
  return 0;
}
