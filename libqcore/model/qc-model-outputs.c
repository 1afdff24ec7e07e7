/* Cutting a model at named tensors, which is the way past operators that qcore lacks. */
#include "model/qc-model-outputs.h"
#include "base/qc-error.h"
#include "base/qc-text.h"
#include "graph/qc-opaque.h"
#include "model/qc-model-graph.h"
#include "model/qc-model-private.h"
#include "onnx/qc-onnx.h"

gboolean
qc_model_check_operators(QcModel *self, GError **error)
{
  if (qc_graph_check_operators(self->graph, error))
    return TRUE;
  g_prefix_error(error, "%s: ", self->name);
  return FALSE;
}

/* The first of the names that the graph lacks, or NULL. */
static const char *
find_missing(const QcGraph *graph, char *const *names)
{
  for (; *names; names++)
    if (!qc_graph_find_value(graph, *names))
      return *names;
  return NULL;
}

static gboolean
cut(QcGraph *graph, char *const *names, GError **error)
{
  const char *missing = find_missing(graph, names);

  if (!*names)
    return qc_fail(error, QC_ERROR_INVALID_OPTION, "no tensor is named");
  if (missing)
    return qc_fail(error, QC_ERROR_INVALID_OPTION, "there is no tensor named '%s'", missing);
  g_ptr_array_set_size(graph->outputs, 0);
  for (; *names; names++) {
    QcValue *value = qc_graph_find_value(graph, *names);
    if (!value->producer)
      return qc_fail(error, QC_ERROR_INVALID_OPTION, "'%s' is an input or a constant", *names);
    if (qc_graph_is_output(graph, value))
      return qc_fail(error, QC_ERROR_INVALID_OPTION, "'%s' is named twice", *names);
    g_ptr_array_add(graph->outputs, value);
  }
  if (!qc_graph_tidy(graph, error))
    return FALSE;
  for (guint port = graph->inputs->len; port-- > 0;)
    if (((const QcValue *)graph->inputs->pdata[port])->consumers->len == 0)
      g_ptr_array_remove_index(graph->inputs, port);
  return TRUE;
}

static gboolean
has_outputs(const QcGraph *graph, char **names)
{
  gboolean same = g_strv_length(names) == graph->outputs->len;

  for (guint port = 0; same && port < graph->outputs->len; port++)
    same = qc_graph_find_value(graph, names[port]) == graph->outputs->pdata[port];
  return same;
}

/* Import folds some tensors away, and users take their names from the file. */
static QcGraph *
copy_graph_with(QcModel *self, char *const *names)
{
  QcGraph *graph = NULL;

  if (find_missing(self->graph, names) && g_str_has_suffix(self->name, ".onnx") &&
      qc_model_check_float(self, NULL))
    graph = qc_onnx_read(self->name, NULL);
  return graph ? graph : qc_graph_copy(self->graph);
}

/**
 * qc_model_with_outputs:
 * @self: a model
 * @names: names of tensors, with commas
 * @error: return location for an error
 *
 * Cuts the model at those tensors. Nodes and inputs that they do not need are dropped, and so are
 * any statistics.
 *
 * Returns: (transfer full): a model that has them as its outputs
 */
QcModel *
qc_model_with_outputs(QcModel *self, const char *names, GError **error)
{
  g_return_val_if_fail(QC_IS_MODEL(self) && names != NULL, NULL);

  g_auto(GStrv) items = qc_split_list(names);
  if (has_outputs(self->graph, items))
    return g_object_ref(self);

  g_autoptr(QcGraph) graph = copy_graph_with(self, items);
  if (!cut(graph, items, error)) {
    g_prefix_error(error, "%s: outputs: ", self->name);
    return NULL;
  }

  g_autoptr(QcModel) model = qc_model_new(self->name, graph, error);
  if (!model)
    return NULL;
  g_strfreev(model->files);
  model->files = g_strdupv(self->files);
  return qc_model_with_preprocess(model, self->preprocess);
}
