#include "experiment/qc-segment.h"

#include "graph/qc-edit.h"
#include "graph/qc-passes.h"

QcSegment *
qc_segment_new(QcGraph *graph)
{
  QcSegment *self = g_new0(QcSegment, 1);

  self->graph = qc_graph_ref(graph);
  return self;
}

void
qc_segment_free(QcSegment *self)
{
  g_clear_pointer(&self->engine, qc_engine_free);
  g_clear_pointer(&self->crossing, g_hash_table_unref);
  qc_graph_unref(self->graph);
  g_free(self);
}

gboolean
qc_segment_open(QcSegment *self, GType backend, guint threads, GError **error)
{
  if (!self->engine) {
    g_autoptr(QcBackend) instance = g_object_new(backend, NULL);
    self->engine = qc_engine_open(self->graph, instance, threads, NULL, error);
  }
  return self->engine != NULL;
}

static void
store(GHashTable *tensors, const GPtrArray *values, const GPtrArray *contents)
{
  for (guint i = 0; i < values->len; i++)
    g_hash_table_insert(tensors, g_strdup(((QcValue *)values->pdata[i])->name),
                        qc_tensor_ref(contents->pdata[i]));
}

GHashTable *
qc_graph_name_inputs(const QcGraph *graph, const GPtrArray *inputs)
{
  GHashTable *tensors =
      g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)qc_tensor_unref);

  store(tensors, graph->inputs, inputs);
  return tensors;
}

static gboolean
is_spent(gpointer name, gpointer tensor, gpointer crossing)
{
  return !g_hash_table_contains(crossing, name);
}

GPtrArray *
qc_segment_run(const QcSegment *self, GHashTable *tensors, GCancellable *cancellable,
               GError **error)
{
  const GPtrArray *ports = self->graph->inputs;
  g_autoptr(GPtrArray) inputs = g_ptr_array_new();
  g_autofree QcShape *shapes = g_new(QcShape, ports->len);

  for (guint i = 0; i < ports->len; i++) {
    g_ptr_array_add(inputs, g_hash_table_lookup(tensors, ((QcValue *)ports->pdata[i])->name));
    shapes[i] = *qc_tensor_shape(inputs->pdata[i]);
  }
  /* An inner tensor's first axis need not be a batch, so the tensors are one run as they are. */
  QcFeed feed = {
      .n_inputs = ports->len, .n_runs = 1, .copies = 1, .shapes = shapes, .tensors = inputs};
  GPtrArray *outputs = qc_engine_run_feed(self->engine, &feed, 1, cancellable, error);
  if (outputs && self->crossing) {
    store(tensors, self->graph->outputs, outputs);
    g_hash_table_foreach_remove(tensors, is_spent, self->crossing);
  }
  return outputs;
}

/* Sizes must be computed where they are used, or shapes would depend on the data. A quantized
 * tensor must cross as integers, or its readers would run in float. */
static gboolean
can_cross(const QcValue *value, const QcValue *sized)
{
  if (!sized || sized->constant || qc_value_is_weights(value))
    return FALSE;
  return !qc_node_is(value->producer, "DequantizeLinear");
}

QcCut *
qc_cut_new(QcGraph *graph, const GPtrArray *inputs, GError **error)
{
  g_autofree QcShape *shapes = g_new(QcShape, inputs->len);

  for (guint i = 0; i < inputs->len; i++)
    shapes[i] = *qc_tensor_shape(inputs->pdata[i]);
  g_autoptr(QcGraph) static_graph = qc_graph_specialize(graph, shapes, error);
  if (!static_graph)
    return NULL;

  QcCut *self = g_new(QcCut, 1);
  self->graph = qc_graph_ref(graph);
  self->bytes = g_new0(gint64, graph->values->len);
  self->computed = g_new0(guint8, graph->values->len);
  self->awaited = g_new0(guint8, graph->values->len);
  for (guint id = 0; id < graph->values->len; id++) {
    const QcValue *value = graph->values->pdata[id];
    const QcValue *sized = qc_graph_find_value(static_graph, value->name);
    self->computed[id] = !value->producer && !value->constant;
    if (can_cross(value, sized))
      self->bytes[id] = qc_shape_count(&sized->shape) * (gint64)qc_dtype_size(sized->dtype);
    else if (!self->computed[id])
      self->bytes[id] = -1;
  }
  return self;
}

void
qc_cut_free(QcCut *self)
{
  qc_graph_unref(self->graph);
  g_free(self->bytes);
  g_free(self->computed);
  g_free(self->awaited);
  g_free(self);
}

static void
mark(guint8 *marks, QcValue *const *values, guint count)
{
  for (guint i = 0; i < count; i++)
    if (values[i])
      marks[values[i]->id] = TRUE;
}

/* The nodes that must run to get the `needed` values from the `computed` ones, last first. It adds
 * what they read to `needed`. */
static GPtrArray *
trace_back(const QcGraph *graph, const guint8 *computed, guint8 *needed)
{
  GPtrArray *nodes = g_ptr_array_new();

  for (guint i = graph->nodes->len; i > 0; i--) {
    QcNode *node = graph->nodes->pdata[i - 1];
    gboolean must_run = FALSE;
    for (guint port = 0; port < node->n_outputs; port++) {
      const QcValue *output = node->outputs[port];
      must_run |= output && needed[output->id] && !computed[output->id];
    }
    if (must_run) {
      mark(needed, node->inputs, node->n_inputs);
      g_ptr_array_add(nodes, node);
    }
  }
  return nodes;
}

static QcValue *
copy_value(const QcCut *self, QcGraph *part, const QcValue *value)
{
  QcValue *copy = value ? qc_graph_find_value(part, value->name) : NULL;

  if (!value || copy)
    return copy;
  if (value->constant)
    return qc_graph_add_constant(part, value->name, value->constant);

  copy = qc_graph_add_value(part, value->name);
  copy->dtype = value->dtype;
  copy->shape = value->shape;
  memcpy(copy->layout, value->layout, sizeof copy->layout);
  if (self->computed[value->id])
    g_ptr_array_add(part->inputs, copy);
  return copy;
}

QcSegment *
qc_cut_extract(const QcCut *self, const GPtrArray *wanted)
{
  g_autoptr(QcGraph) part = qc_graph_new(self->graph->name, self->graph->opset);
  g_autofree guint8 *needed = g_new0(guint8, self->graph->values->len);

  mark(needed, (QcValue **)wanted->pdata, wanted->len);
  g_autoptr(GPtrArray) nodes = trace_back(self->graph, self->computed, needed);
  for (guint i = nodes->len; i > 0; i--) {
    const QcNode *node = nodes->pdata[i - 1];
    QcNode *copy = qc_graph_add_op_node(part, node->op, node->name);
    copy->opset = node->opset;
    qc_node_copy_attributes(copy, node);
    for (guint port = 0; port < node->n_inputs; port++)
      qc_node_set_input(copy, port, copy_value(self, part, node->inputs[port]));
    for (guint port = 0; port < node->n_outputs; port++)
      qc_node_set_output(copy, port, copy_value(self, part, node->outputs[port]));
  }
  for (guint i = 0; i < wanted->len; i++)
    g_ptr_array_add(part->outputs, copy_value(self, part, wanted->pdata[i]));
  return qc_segment_new(part);
}

/* The values that would be computed once the cut has advanced. */
static guint8 *
compute_further(const QcCut *self, const GPtrArray *wanted, guint n_nodes)
{
  const QcGraph *graph = self->graph;
  g_autofree guint8 *needed = g_new0(guint8, graph->values->len);
  guint8 *computed = g_memdup2(self->computed, graph->values->len);

  mark(needed, (QcValue **)wanted->pdata, wanted->len);
  g_autoptr(GPtrArray) nodes = trace_back(graph, self->computed, needed);
  for (guint i = 0; i < n_nodes; i++)
    g_ptr_array_add(nodes, graph->nodes->pdata[i]);
  for (guint i = 0; i < nodes->len; i++) {
    const QcNode *node = nodes->pdata[i];
    mark(computed, node->outputs, node->n_outputs);
  }
  for (guint id = 0; id < graph->values->len; id++)
    computed[id] &= self->bytes[id] >= 0;
  return computed;
}

QcSegment *
qc_cut_advance(QcCut *self, const GPtrArray *wanted, guint n_nodes, gint64 max_bytes)
{
  const QcGraph *graph = self->graph;
  g_autofree guint8 *computed = compute_further(self, wanted, n_nodes);
  g_autoptr(GPtrArray) outputs = g_ptr_array_copy((GPtrArray *)wanted, NULL, NULL);
  g_autoptr(GHashTable) crossing = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
  gint64 bytes = 0;

  for (guint i = 0; i < wanted->len; i++)
    self->awaited[((QcValue *)wanted->pdata[i])->id] = FALSE;
  g_autofree guint8 *needed = g_memdup2(self->awaited, graph->values->len);
  mark(needed, (QcValue **)graph->outputs->pdata, graph->outputs->len);
  g_ptr_array_unref(trace_back(graph, computed, needed));

  for (guint id = 0; id < graph->values->len; id++) {
    QcValue *value = graph->values->pdata[id];
    if (!needed[id] || !computed[id])
      continue;
    bytes += self->bytes[id];
    g_hash_table_add(crossing, g_strdup(value->name));
    if (!self->computed[id] && !g_ptr_array_find(outputs, value, NULL))
      g_ptr_array_add(outputs, value);
  }
  if (bytes > max_bytes)
    return qc_cut_extract(self, wanted);

  QcSegment *segment = qc_cut_extract(self, outputs);
  segment->crossing = g_steal_pointer(&crossing);
  memcpy(self->computed, computed, graph->values->len);
  return segment;
}
