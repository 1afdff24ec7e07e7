/* Node names. Values get theirs when they are made. */
#include "graph/qc-edit.h"
#include "graph/qc-passes.h"

/* "GlobalAveragePool" gives "global_average_pool". */
static char *
name_after_op(const QcOp *op)
{
  const char *dot = strrchr(op->name, '.');
  const char *word = dot ? dot + 1 : op->name;
  GString *name = g_string_new(NULL);

  for (const char *letter = word; *letter; letter++) {
    if (letter > word && g_ascii_isupper(*letter) && g_ascii_islower(letter[-1]))
      g_string_append_c(name, '_');
    g_string_append_c(name, g_ascii_tolower(*letter));
  }
  return g_string_free(name, FALSE);
}

/* The nodes whose name is empty or an earlier node's. `taken` receives the others' names. */
static GPtrArray *
find_unnamed(const QcGraph *graph, GHashTable *taken)
{
  GPtrArray *unnamed = g_ptr_array_new();

  for (guint i = 0; i < graph->nodes->len; i++) {
    QcNode *node = graph->nodes->pdata[i];
    if (!*node->name || g_hash_table_contains(taken, node->name))
      g_ptr_array_add(unnamed, node);
    else
      g_hash_table_add(taken, node->name);
  }
  return unnamed;
}

void
qc_graph_name_nodes(QcGraph *graph)
{
  g_autoptr(GHashTable) taken = g_hash_table_new(g_str_hash, g_str_equal);
  g_autoptr(GHashTable) numbers = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
  g_autoptr(GPtrArray) unnamed = find_unnamed(graph, taken);

  for (guint i = 0; i < unnamed->len; i++) {
    QcNode *node = unnamed->pdata[i];
    char *stem = *node->name ? g_strdup(node->name) : name_after_op(node->op);
    guint number = GPOINTER_TO_UINT(g_hash_table_lookup(numbers, stem));

    do {
      g_free(node->name);
      node->name = number > 0 ? g_strdup_printf("%s_%u", stem, number) : g_strdup(stem);
      number++;
    } while (g_hash_table_contains(taken, node->name));
    g_hash_table_add(taken, node->name);
    g_hash_table_insert(numbers, stem, GUINT_TO_POINTER(number));
  }
}

GStrv
qc_graph_list_missing_names(const QcGraph *graph)
{
  g_autoptr(GHashTable) taken = g_hash_table_new(g_str_hash, g_str_equal);
  g_autoptr(GPtrArray) unnamed = find_unnamed(graph, taken);
  GPtrArray *lines = g_ptr_array_new();

  for (guint i = 0; i < unnamed->len; i++) {
    const QcNode *node = unnamed->pdata[i];
    g_ptr_array_add(lines, g_strdup_printf("node %u (%s)", node->id, node->op->name));
  }
  for (guint i = 0; i < graph->values->len; i++) {
    const QcValue *value = graph->values->pdata[i];
    if (!*value->name || qc_graph_find_value(graph, value->name) != value)
      g_ptr_array_add(lines, g_strdup_printf("value %u", value->id));
  }
  g_ptr_array_add(lines, NULL);
  return (GStrv)g_ptr_array_free(lines, FALSE);
}
