#include "model/qc-model-ports.h"

#include "graph/qc-builder.h"
#include "graph/qc-passes.h"
#include "model/qc-model-private.h"

#define IMAGE_RANK 4

static const gint64 to_channels_last[] = {0, 2, 3, 1}, to_channels_first[] = {0, 3, 1, 2};

QcGraph *
qc_model_fix_shapes(QcModel *self, GError **error)
{
  g_autofree QcShape *shapes = qc_model_choose_shapes(self, self->graph, 0, error);
  QcGraph *sized = shapes ? qc_graph_specialize(self->graph, shapes, error) : NULL;

  if (shapes && !sized)
    g_prefix_error(error, "%s: ", self->name);
  return sized;
}

static gboolean
becomes(const QcShape *from, const gint64 *perm, const QcShape *to)
{
  for (int axis = 0; axis < IMAGE_RANK; axis++) {
    gint64 size = from->dims[perm ? perm[axis] : axis];
    if (size >= 0 && to->dims[axis] >= 0 && size != to->dims[axis])
      return FALSE;
  }
  return TRUE;
}

/* What takes one image to the other's layout, or NULL. Letters count where sizes leave it open. */
static const gint64 *
find_permutation(const QcValue *from, const QcValue *to)
{
  if (from->shape.rank != IMAGE_RANK || to->shape.rank != IMAGE_RANK)
    return NULL;

  gboolean fits = becomes(&from->shape, NULL, &to->shape);
  if (becomes(&from->shape, to_channels_last, &to->shape) &&
      (!fits || (g_str_equal(from->layout, "NCHW") && g_str_equal(to->layout, "NHWC"))))
    return to_channels_last;
  if (becomes(&from->shape, to_channels_first, &to->shape) &&
      (!fits || (g_str_equal(from->layout, "NHWC") && g_str_equal(to->layout, "NCHW"))))
    return to_channels_first;
  return NULL;
}

/* The node that gives an integer input its meaning, or NULL. */
static const QcNode *
find_dequantizer(const QcValue *input)
{
  if (input->consumers->len == 0)
    return NULL;

  const QcNode *reader = input->consumers->pdata[0];
  if (qc_node_is(reader, "Transpose"))
    return find_dequantizer(reader->outputs[0]);
  return qc_node_is(reader, "DequantizeLinear") && qc_node_constant(reader, 1) &&
                 qc_node_constant(reader, 2) && reader->inputs[1]->shape.rank == 0
             ? reader
             : NULL;
}

static QcValue *
transpose(QcGraph *graph, QcValue *value, const gint64 *perm)
{
  QcNode *node = qc_graph_derive_node(graph, "Transpose", value->name, "transposed", value, NULL);

  qc_node_set_ints(node, "perm", perm, IMAGE_RANK);
  return node->outputs[0];
}

/* Moves a port's name to the value that takes its place. */
static void
replace_port(QcGraph *graph, gpointer *port, QcValue *successor)
{
  QcValue *old = *port;
  g_autofree char *name = g_strdup(old->name), *inner = g_strconcat(old->name, "_inner", NULL);

  qc_graph_rename_value(graph, old, inner);
  qc_graph_rename_value(graph, successor, name);
  *port = successor;
}

static gboolean
adapt_input(QcGraph *graph, guint port, const QcValue *theirs)
{
  QcValue *ours = graph->inputs->pdata[port];
  const gint64 *perm = find_permutation(theirs, ours);
  const QcNode *dequantizer = ours->dtype == QC_DTYPE_FLOAT32 ? find_dequantizer(theirs) : NULL;

  if (!perm && !dequantizer)
    return FALSE;

  QcValue *input = qc_graph_derive_value(graph, ours->name, "given"), *value = input;
  input->dtype = dequantizer ? theirs->dtype : ours->dtype;
  input->shape = theirs->shape;
  replace_port(graph, &graph->inputs->pdata[port], input);
  if (dequantizer) {
    QcNode *node =
        qc_graph_derive_node(graph, "DequantizeLinear", input->name, "real", input, NULL);
    qc_node_feed(graph, node, 1, "scale", qc_node_constant(dequantizer, 1));
    qc_node_feed(graph, node, 2, "zero_point", qc_node_constant(dequantizer, 2));
    value = node->outputs[0];
  }
  qc_value_redirect_uses(ours, perm ? transpose(graph, value, perm) : value);
  return TRUE;
}

static gboolean
adapt_output(QcGraph *graph, guint port, const QcValue *theirs)
{
  QcValue *ours = graph->outputs->pdata[port];
  const gint64 *perm = ours->producer ? find_permutation(ours, theirs) : NULL;

  if (perm)
    replace_port(graph, &graph->outputs->pdata[port], transpose(graph, ours, perm));
  return perm != NULL;
}

QcModel *
qc_model_with_ports_of(QcModel *self, QcModel *other, GError **error)
{
  const GPtrArray *inputs = other->graph->inputs, *outputs = other->graph->outputs;
  g_autoptr(QcGraph) graph = qc_graph_copy(self->graph);
  gboolean adapted = FALSE;

  for (guint port = 0; inputs->len == graph->inputs->len && port < inputs->len; port++)
    adapted |= adapt_input(graph, port, inputs->pdata[port]);
  for (guint port = 0; outputs->len == graph->outputs->len && port < outputs->len; port++)
    adapted |= adapt_output(graph, port, outputs->pdata[port]);
  if (!adapted)
    return g_object_ref(self);
  if (!qc_graph_tidy(graph, error) || !qc_graph_infer_shapes(graph, error)) {
    g_prefix_error(error, "%s cannot take the inputs of %s: ", self->name, other->name);
    return NULL;
  }
  qc_graph_infer_layouts(graph);

  QcModel *model = qc_model_derive(self);
  qc_graph_unref(model->graph);
  g_ptr_array_unref(model->inputs);
  g_ptr_array_unref(model->outputs);
  model->graph = g_steal_pointer(&graph);
  model->inputs = qc_describe_ports(model->graph->inputs);
  model->outputs = qc_describe_ports(model->graph->outputs);
  qc_model_mark_batch_axes(model);
  return model;
}
