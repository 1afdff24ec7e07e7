/* Layouts. Operators label the axes that they give a meaning to, and links carry the letters both
 * ways. Meanwhile '?' marks an axis without one. */
#include "graph/passes/qc-rules.h"

static gboolean
carry(const QcNode *node, guint port, int axis, gboolean forward)
{
  QcValue *input = node->inputs[port];
  gboolean changed = FALSE;

  /* Constants take letters, and give none. */
  if (forward ? input->layout[axis] == '?' || input->constant : input->layout[axis] != '?')
    return FALSE;

  int place = node->op->link(node, port, axis).axis;
  for (guint i = 0; place >= 0 && i < node->n_outputs; i++) {
    QcValue *output = node->outputs[i];
    if (output && place < output->shape.rank)
      changed |= forward ? qc_value_label_axis(output, place, input->layout[axis])
                         : qc_value_label_axis(input, axis, output->layout[place]);
  }
  return changed;
}

static gboolean
carry_all(const QcGraph *graph, gboolean forward)
{
  gboolean changed = FALSE;

  for (guint i = 0; i < graph->nodes->len; i++) {
    const QcNode *node = graph->nodes->pdata[forward ? i : graph->nodes->len - 1 - i];
    if (!node->op->link || !qc_node_knows_ranks(node))
      continue;
    for (guint port = 0; port < node->n_inputs; port++)
      for (int axis = 0; node->inputs[port] && axis < node->inputs[port]->shape.rank; axis++)
        changed |= carry(node, port, axis, forward);
  }
  return changed;
}

static gboolean
is_list(const QcValue *value)
{
  return value->shape.rank == 1 && (value->constant || !qc_dtype_is_float(value->dtype));
}

/* Axes that a reshape has split or joined get letters that mean nothing. */
static void
fill_gaps(QcValue *value)
{
  const char *spare = "ABEFGJKL";

  if (is_list(value))
    qc_value_label_axis(value, 0, 'O');
  for (char *letter = value->layout; *letter; letter++)
    if (*letter == '?')
      *letter = *spare++;
}

static gboolean
has_letters(const QcValue *value)
{
  return value && strspn(value->layout, "?") < strlen(value->layout);
}

/* Only next to a value that has letters, and never in a graph's input: callers arrange their images
 * by its layout. */
static void
fill_ports(const QcNode *node)
{
  gboolean labelled = has_letters(node->outputs[0]);

  for (guint i = 0; i < node->n_inputs; i++)
    labelled |= has_letters(node->inputs[i]) && !node->inputs[i]->constant;
  for (guint i = 0; i < node->n_inputs; i++) {
    QcValue *input = node->inputs[i];
    if (input && (input->constant ? labelled || is_list(input) : labelled && input->producer))
      fill_gaps(input);
  }
  for (guint i = 0; i < node->n_outputs; i++)
    if (node->outputs[i] && (labelled || is_list(node->outputs[i])))
      fill_gaps(node->outputs[i]);
}

void
qc_graph_infer_layouts(QcGraph *graph)
{
  for (guint i = 0; i < graph->values->len; i++) {
    QcValue *value = graph->values->pdata[i];
    memset(value->layout, 0, sizeof value->layout);
    memset(value->layout, '?', MAX(value->shape.rank, 0));
  }
  for (guint i = 0; i < graph->nodes->len; i++) {
    const QcNode *node = graph->nodes->pdata[i];
    if (node->op->layout)
      node->op->layout(node);
  }
  while (carry_all(graph, TRUE) || carry_all(graph, FALSE))
    continue;
  for (guint i = 0; i < graph->nodes->len; i++)
    fill_ports(graph->nodes->pdata[i]);
  for (guint i = 0; i < graph->values->len; i++) {
    QcValue *value = graph->values->pdata[i];
    if (strchr(value->layout, '?'))
      memset(value->layout, 0, sizeof value->layout);
  }
}

GStrv
qc_graph_list_missing_layouts(const QcGraph *graph)
{
  g_autoptr(GStrvBuilder) names = g_strv_builder_new();

  for (guint i = 0; i < graph->values->len; i++) {
    const QcValue *value = graph->values->pdata[i];
    if (value->shape.rank != 0 && !*value->layout)
      g_strv_builder_add(names, value->name);
  }
  return g_strv_builder_end(names);
}
