/* Which of a file's operators qcore has, and what to say of the others. */
#include "graph/qc-passes.h"
#include "onnx/qc-onnx-private.h"

static gboolean
is_standard(const char *domain)
{
  return !domain || !*domain || strcmp(domain, "ai.onnx") == 0;
}

/* 0 when the model does not import the domain. */
static gint64
find_version(const QcOnnx__Model *model, const char *domain)
{
  for (gsize i = 0; i < model->n_opsets; i++) {
    const char *listed = model->opsets[i]->domain;
    if (is_standard(domain) ? is_standard(listed) : g_strcmp0(listed, domain) == 0)
      return model->opsets[i]->version;
  }
  return 0;
}

gboolean
qc_onnx_read_opset(const QcOnnx__Model *model, int *opset, GError **error)
{
  gint64 version = find_version(model, NULL);

  if (version == 0)
    return qc_invalid(error, "it names no ONNX opset; it may be cut short");
  if (version < QC_OLDEST_OPSET || version > QC_NEWEST_OPSET)
    return qc_unsupported(error, "it has opset %" G_GINT64_FORMAT "; only %d to %d are supported",
                          version, QC_OLDEST_OPSET, QC_NEWEST_OPSET);
  *opset = version;
  return TRUE;
}

static char *
full_name(const QcOnnx__Node *node)
{
  return is_standard(node->domain) ? g_strdup(node->op)
                                   : g_strconcat(node->domain, ".", node->op, NULL);
}

const QcOp *
qc_onnx_find_op(const QcOnnx__Node *node)
{
  g_autofree char *name = full_name(node);

  return qc_op_find(name);
}

static const char *
reason_for(const char *op)
{
  static const char *const control_flow[] = {"If", "Loop", "Scan", "SequenceMap", NULL};
  static const char *const data_dependent[] = {"Compress", "NonMaxSuppression", "NonZero", "Unique",
                                               NULL};

  if (g_strv_contains(control_flow, op))
    return "control flow, ";
  return g_strv_contains(data_dependent, op) ? "its output size depends on the data, " : "";
}

static void
describe(GString *text, const QcOnnx__Model *model, gsize index, guint count)
{
  const QcOnnx__Node *node = model->graph->nodes[index];
  g_autofree char *name = full_name(node);

  g_string_append_printf(text, "%s%s (%sopset %" G_GINT64_FORMAT ", ", text->len ? "; " : "", name,
                         reason_for(name), find_version(model, node->domain));
  if (*node->name)
    g_string_append_printf(text, "node '%s'", node->name);
  else
    g_string_append_printf(text, "node %zu", index);
  if (count > 1)
    g_string_append_printf(text, " and %u more", count - 1);
  g_string_append_c(text, ')');
}

gboolean
qc_onnx_check_operators(const QcOnnx__Model *model, GError **error)
{
  g_autoptr(GHashTable) counts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
  g_autoptr(GString) text = g_string_new(NULL);
  const QcOnnx__Graph *graph = model->graph;

  for (gsize i = 0; i < graph->n_nodes; i++) {
    if (qc_onnx_find_op(graph->nodes[i]))
      continue;
    char *name = full_name(graph->nodes[i]);
    guint count = GPOINTER_TO_UINT(g_hash_table_lookup(counts, name));
    g_hash_table_insert(counts, name, GUINT_TO_POINTER(count + 1));
  }
  for (gsize i = 0; g_hash_table_size(counts) > 0 && i < graph->n_nodes; i++) {
    g_autofree char *name = full_name(graph->nodes[i]);
    guint count = GPOINTER_TO_UINT(g_hash_table_lookup(counts, name));
    if (g_hash_table_remove(counts, name))
      describe(text, model, i, count);
  }
  return text->len == 0 || qc_unsupported(error, "unsupported operators: %s", text->str);
}
