#include "graph/qc-opaque.h"

#include "base/qc-limits.h"
#include "graph/ops/qc-ops.h"

/* Entries are never freed, so these bound what files can make a process keep. */
#define MAX_OPERATORS 4096
#define MAX_NAME_BYTES 256

/* The outputs keep the types that the file declares for them, if any. */
static gboolean
infer_opaque(QcNode *node, GError **error)
{
  for (guint i = 0; i < node->n_outputs; i++)
    if (node->outputs[i] && node->outputs[i]->dtype == QC_DTYPE_UNKNOWN)
      node->outputs[i]->shape.rank = QC_DYNAMIC;
  return TRUE;
}

static QcOp *
new_op(const QcOpName *name)
{
  QcOpName *copy = g_new(QcOpName, 1);
  QcOp *op = g_new(QcOp, 1);

  *copy = (QcOpName){g_strdup(name->domain), g_strdup(name->type), name->version};
  *op = (QcOp){
      .name = g_strconcat(name->domain, *name->domain ? "." : "", name->type, NULL),
      .infer = infer_opaque,
      QC_INPUTS(1, QC_MAX_NODE_PORTS),
      .extra_outputs = QC_MAX_NODE_PORTS,
      .details = copy,
  };
  return op;
}

const QcOp *
qc_op_intern_opaque(const QcOpName *name)
{
  static GMutex lock;
  static GHashTable *known;
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);
  g_autofree char *key =
      g_strdup_printf("%s\n%s\n%" G_GINT64_FORMAT, name->domain, name->type, name->version);

  if (!known)
    known = g_hash_table_new(g_str_hash, g_str_equal);

  QcOp *op = g_hash_table_lookup(known, key);
  if (!op && g_hash_table_size(known) < MAX_OPERATORS && strlen(key) <= MAX_NAME_BYTES) {
    op = new_op(name);
    g_hash_table_insert(known, g_steal_pointer(&key), op);
  }
  return op;
}

const QcOpName *
qc_op_get_opaque_name(const QcOp *op)
{
  return op->infer == infer_opaque ? op->details : NULL;
}

/* Adds the node if it is opaque, and any such nodes in its subgraphs. */
static void
collect_opaque(const QcNode *node, GPtrArray *found)
{
  if (qc_op_get_opaque_name(node->op))
    g_ptr_array_add(found, (gpointer)node);
  for (guint i = 0; i < node->attributes->len; i++) {
    const QcAttribute *attribute = node->attributes->pdata[i];
    const QcGraph *subgraph = attribute->type == QC_ATTRIBUTE_GRAPH ? attribute->data : NULL;
    for (guint id = 0; subgraph && id < subgraph->nodes->len; id++)
      collect_opaque(subgraph->nodes->pdata[id], found);
  }
}

static void
list_operators(GString *text, const GPtrArray *nodes)
{
  g_autoptr(GHashTable) counts = g_hash_table_new(NULL, NULL);

  for (guint i = 0; i < nodes->len; i++) {
    gpointer op = (gpointer)((const QcNode *)nodes->pdata[i])->op;
    guint count = GPOINTER_TO_UINT(g_hash_table_lookup(counts, op));
    g_hash_table_insert(counts, op, GUINT_TO_POINTER(count + 1));
  }
  for (guint i = 0; i < nodes->len; i++) {
    const QcNode *node = nodes->pdata[i];
    guint count = GPOINTER_TO_UINT(g_hash_table_lookup(counts, node->op));
    if (!g_hash_table_remove(counts, node->op))
      continue;
    g_string_append_printf(text, "%s%s (opset %" G_GINT64_FORMAT ", node '%s'", i > 0 ? "; " : "",
                           node->op->name, qc_op_get_opaque_name(node->op)->version, node->name);
    if (count > 1)
      g_string_append_printf(text, " and %u more", count - 1);
    g_string_append_c(text, ')');
  }
}

/* The last float tensors that can be computed. `blocked` is by node id. */
static void
suggest_cut(GString *text, const QcGraph *graph, const gboolean *blocked)
{
  const char *separator = ". To keep the part ahead of them, cut the model with --outputs ";

  for (guint id = 0; id < graph->values->len; id++) {
    const QcValue *value = graph->values->pdata[id];
    gboolean is_last = qc_graph_is_output(graph, value);

    if (!value->producer || blocked[value->producer->id] || value->dtype != QC_DTYPE_FLOAT32 ||
        qc_value_is_weights(value))
      continue;
    for (guint i = 0; i < value->consumers->len; i++)
      is_last |= blocked[((const QcNode *)value->consumers->pdata[i])->id];
    if (is_last) {
      g_string_append_printf(text, "%s%s", separator, value->name);
      separator = ",";
    }
  }
}

static gboolean
check(const QcGraph *graph, gboolean can_be_cut, GError **error)
{
  g_autoptr(GPtrArray) found = g_ptr_array_new();
  g_autofree gboolean *blocked = g_new0(gboolean, graph->nodes->len + 1);

  for (guint id = 0; id < graph->nodes->len; id++) {
    const QcNode *node = graph->nodes->pdata[id];
    guint n_found = found->len;

    collect_opaque(node, found);
    blocked[id] = found->len > n_found;
    for (guint i = 0; i < node->n_inputs; i++)
      if (node->inputs[i] && node->inputs[i]->producer)
        blocked[id] |= blocked[node->inputs[i]->producer->id];
  }
  if (found->len == 0)
    return TRUE;

  g_autoptr(GString) text = g_string_new(NULL);
  list_operators(text, found);
  if (can_be_cut) {
    suggest_cut(text, graph, blocked);
    g_string_append(text,
                    ". Quantizing with --weights-only needs no run, and leaves them in place");
  }
  return qc_unsupported(error, "unsupported operators: %s", text->str);
}

gboolean
qc_graph_check_operators(const QcGraph *graph, GError **error)
{
  return check(graph, TRUE, error);
}

void
qc_graph_blame_operators(const QcGraph *graph, GError **error)
{
  g_autoptr(GError) list = NULL;

  if (error && *error && !check(graph, FALSE, &list))
    g_prefix_error(error, "%s. Besides, ", list->message);
}
