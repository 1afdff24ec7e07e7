#include "qc-paddle-import.h"

#include "base/qc-limits.h"
#include "graph/qc-passes.h"
#include "model/qc-model-graph.h"
#include "model/qc-model-metadata.h"

#define OPSET 14 /* the first with HardSwish */

static const struct {
  const char *op;
  int opset;
} later_ops[] = {{"LayerNormalization", 17}, {"Mish", 18}, {"Gelu", 20}};

QcValue *
pd_import_fail(PdImport *self, const char *format, ...)
{
  va_list arguments;

  va_start(arguments, format);
  if (!self->error)
    self->error = g_error_new_valist(QC_ERROR, QC_ERROR_UNSUPPORTED, format, arguments);
  va_end(arguments);
  return NULL;
}

static QcValue *
find_value(PdImport *self, const char *name)
{
  const PdVariable *variable = pd_program_find(self->program, name);
  QcValue *value = g_hash_table_lookup(self->values, name);

  if (value)
    return value;
  if (!variable || !variable->tensor)
    return pd_import_fail(self, "it reads '%s', which nothing has written", name);
  value = qc_graph_add_constant(self->graph, name, variable->tensor);
  g_hash_table_insert(self->values, variable->name, value);
  return value;
}

QcValue *
pd_import_input(PdImport *self, const char *slot, guint index)
{
  const char *name = pd_slot_get(self->op->inputs, slot, index);

  return name ? find_value(self, name) : NULL;
}

QcValue *
pd_import_require(PdImport *self, const char *slot)
{
  QcValue *value = pd_import_input(self, slot, 0);

  return value ? value : pd_import_fail(self, "its input %s is missing", slot);
}

const PdOp *
pd_import_next_op(const PdImport *self)
{
  const GPtrArray *readers = g_hash_table_lookup(self->readers, self->name);

  return readers ? readers->pdata[0] : NULL;
}

void
pd_import_bind(PdImport *self, const char *variable, QcValue *value)
{
  qc_graph_rename_value(self->graph, value, variable);
  g_hash_table_insert(self->values, (gpointer)variable, value);
}

QcNode *
pd_import_start(PdImport *self, const char *op, QcValue *a, QcValue *b, QcValue *c)
{
  QcNode *node = qc_graph_derive_node(self->graph, op, self->name, op, a, b);

  if (!a)
    qc_node_trim_inputs(node, 0);
  if (c)
    qc_node_set_input(node, 2, c);
  return node;
}

QcValue *
pd_import_finish(PdImport *self, QcNode *node)
{
  if (!self->error)
    qc_node_infer(node, &self->error);
  return node->outputs[0];
}

QcValue *
pd_import_apply(PdImport *self, const char *op, QcValue *a, QcValue *b)
{
  return pd_import_finish(self, pd_import_start(self, op, a, b, NULL));
}

QcValue *
pd_import_apply_along(PdImport *self, const char *op, QcValue *x, gint64 axis)
{
  QcNode *node = pd_import_start(self, op, x, NULL, NULL);

  qc_node_set_int(node, "axis", axis);
  return pd_import_finish(self, node);
}

QcValue *
pd_import_clip(PdImport *self, QcValue *x, float min, float max)
{
  return pd_import_finish(self, pd_import_start(self, "Clip", x, pd_import_scalar(self, min),
                                                pd_import_scalar(self, max)));
}

QcValue *
pd_import_transpose(PdImport *self, QcValue *x, const gint64 *order, gsize rank)
{
  QcNode *node = pd_import_start(self, "Transpose", x, NULL, NULL);

  qc_node_set_ints(node, "perm", order, rank);
  return pd_import_finish(self, node);
}

QcValue *
pd_import_constant(PdImport *self, QcDType dtype, const QcShape *shape, gconstpointer data)
{
  g_autoptr(QcTensor) tensor = qc_tensor_from(dtype, shape, data);

  return qc_graph_derive_constant(self->graph, self->name, "constant", tensor);
}

QcValue *
pd_import_scalar(PdImport *self, float number)
{
  return pd_import_constant(self, QC_DTYPE_FLOAT32, &(QcShape){0}, &number);
}

QcValue *
pd_import_ints(PdImport *self, const gint64 *numbers, gsize count)
{
  return pd_import_constant(self, QC_DTYPE_INT64, &(QcShape){1, {count}}, numbers);
}

static const PdImportRule *
find_rule(const char *type)
{
  const PdImportRule *const tables[] = {pd_layer_imports, pd_pointwise_imports, pd_shape_imports,
                                        pd_marking_imports};

  for (guint i = 0; i < G_N_ELEMENTS(tables); i++)
    for (const PdImportRule *rule = tables[i]; rule->type; rule++)
      if (g_str_equal(rule->type, type))
        return rule;
  return NULL;
}

static gboolean
check_types(const PdProgram *program, GError **error)
{
  g_autoptr(GPtrArray) unknown = g_ptr_array_new_null_terminated(1, NULL, TRUE);

  for (guint i = 0; i < program->ops->len; i++) {
    const PdOp *op = program->ops->pdata[i];
    if (!pd_op_is(op, "feed") && !pd_op_is(op, "fetch") && !find_rule(op->type) &&
        !g_ptr_array_find_with_equal_func(unknown, op->type, g_str_equal, NULL))
      g_ptr_array_add(unknown, op->type);
  }

  if (unknown->len == 0)
    return TRUE;

  g_autofree char *list = g_strjoinv(", ", (char **)unknown->pdata);
  return qc_fail(error, QC_ERROR_UNSUPPORTED, "unsupported Paddle operators: %s", list);
}

static int
compare_columns(gconstpointer a, gconstpointer b)
{
  gint64 first = pd_op_get_int(*(PdOp **)a, "col", 0),
         second = pd_op_get_int(*(PdOp **)b, "col", 0);

  return (first > second) - (first < second);
}

static GPtrArray *
list_ops(const PdProgram *program, const char *type)
{
  GPtrArray *ops = g_ptr_array_new();

  for (guint i = 0; i < program->ops->len; i++)
    if (pd_op_is(program->ops->pdata[i], type))
      g_ptr_array_add(ops, program->ops->pdata[i]);
  g_ptr_array_sort(ops, compare_columns);
  return ops;
}

/* The rule "free-input-size". Paddle does not hold an input to its declared size. A program that
 * pools whatever it gets, and only then asks for a shape, is meant for any: PP-OCR's declares
 * 32x100, and is fed 48x192. */
static gboolean
takes_any_size(const PdProgram *program)
{
  gboolean pooled = FALSE;

  for (guint i = 0; i < program->ops->len; i++) {
    const PdOp *op = program->ops->pdata[i];
    if (pd_op_is(op, "shape"))
      return pooled;
    if (!strstr(op->type, "quantize"))
      pooled = pd_op_get_int(op, "adaptive", FALSE) || pd_op_get_int(op, "global_pooling", FALSE);
  }
  return FALSE;
}

static void
copy_metadata(PdImport *self, const PdOp *feed, const char *key)
{
  const char *text = pd_op_get_string(feed, key, NULL);

  if (text)
    g_hash_table_insert(self->graph->metadata, g_strdup(key), g_strdup(text));
}

static void
add_inputs(PdImport *self)
{
  g_autoptr(GPtrArray) feeds = list_ops(self->program, "feed");

  for (guint i = 0; i < feeds->len; i++) {
    const PdOp *feed = feeds->pdata[i];
    const PdVariable *variable =
        pd_program_find(self->program, pd_slot_get(feed->outputs, "Out", 0));
    if (!variable || !variable->dtype || variable->shape.rank < 0) {
      pd_import_fail(self, "input %u has no usable type and shape", i);
      return;
    }
    QcValue *input = qc_graph_add_value(self->graph, variable->name);
    input->dtype = variable->dtype;
    input->shape = variable->shape;
    if (input->shape.rank == 4 && !self->program->is_pir && takes_any_size(self->program)) {
      self->has_free_size |= input->shape.dims[2] > 0 || input->shape.dims[3] > 0;
      input->shape.dims[2] = input->shape.dims[3] = QC_DYNAMIC;
    }
    if (input->shape.rank > 0 && input->shape.dims[0] == QC_DYNAMIC)
      input->dim_names[0] = g_strdup("batch");
    g_ptr_array_add(self->graph->inputs, input);
    g_hash_table_insert(self->values, variable->name, input);
    copy_metadata(self, feed, QC_KEY_PREPROCESS);
    copy_metadata(self, feed, QC_KEY_SAMPLES);
    copy_metadata(self, feed, QC_METADATA_DECODER);
    copy_metadata(self, feed, QC_METADATA_LABELS);
  }
}

static void
add_outputs(PdImport *self)
{
  g_autoptr(GPtrArray) fetches = list_ops(self->program, "fetch");

  if (fetches->len == 0 || self->graph->inputs->len == 0)
    pd_import_fail(self, "it has no feed or no fetch operator; save it as an inference model");
  for (guint i = 0; i < fetches->len && !self->error; i++) {
    self->op = fetches->pdata[i];
    QcValue *value = pd_import_require(self, "X");
    if (!value)
      return;
    self->name = pd_slot_get(self->op->inputs, "X", 0);
    if (!g_str_equal(value->name, self->name) || !value->producer ||
        qc_graph_is_output(self->graph, value)) {
      value = pd_import_apply(self, "Identity", value, NULL);
      qc_graph_rename_value(self->graph, value, self->name);
    }
    g_ptr_array_add(self->graph->outputs, value);
  }
}

static void
translate(PdImport *self, const PdImportRule *rule)
{
  guint n_values = self->graph->values->len;
  QcValue *x = rule->input ? pd_import_require(self, rule->input) : NULL;
  QcValue *result = self->error ? NULL : rule->translate(self, x, rule->detail);

  if (!result)
    return;
  /* A value that existed before keeps its name, since other variables stand for it too. */
  if (result->id < n_values || result == x) {
    g_hash_table_insert(self->values, (gpointer)self->name, result);
    return;
  }
  if (result->shape.rank < 0)
    pd_import_fail(self, "the number of its result's axes depends on the data");
  pd_import_bind(self, self->name, result);
}

static void
translate_all(PdImport *self)
{
  for (guint i = 0; i < self->program->ops->len && !self->error; i++) {
    self->op = self->program->ops->pdata[i];
    const PdImportRule *rule = find_rule(self->op->type);
    self->name = rule ? pd_slot_get(self->op->outputs, rule->output, 0) : NULL;
    if (!self->name)
      continue;
    translate(self, rule);
    g_prefix_error(&self->error, "%s '%s': ", self->op->type, self->name);
  }
}

/* The oldest that can hold the graph, so that the most runtimes read it as ONNX. */
static int
choose_opset(const QcGraph *graph)
{
  int opset = graph->opset;

  for (guint i = 0; i < graph->nodes->len; i++)
    for (guint k = 0; k < G_N_ELEMENTS(later_ops); k++)
      if (g_str_equal(((QcNode *)graph->nodes->pdata[i])->op->name, later_ops[k].op))
        opset = MAX(opset, later_ops[k].opset);
  return opset;
}

static gboolean
check_limits(const PdProgram *program, GError **error)
{
  g_autoptr(GPtrArray) feeds = list_ops(program, "feed");
  g_autoptr(GPtrArray) fetches = list_ops(program, "fetch");

  return qc_check_count(program->ops->len, QC_MAX_NODES, "operators", error) &&
         qc_check_count(feeds->len, QC_MAX_MODEL_PORTS, "inputs", error) &&
         qc_check_count(fetches->len, QC_MAX_MODEL_PORTS, "outputs", error);
}

static gboolean
optimize(QcGraph *graph, GError **error)
{
  return qc_graph_upgrade(graph, choose_opset(graph), error) && qc_graph_optimize(graph, error);
}

/* The passes, which work on QDQ, turn batch normalisation into what can be folded. */
static QcGraph *
finish_quantized(PdImport *self, GError **error)
{
  GHashTableIter iter;
  gpointer weights, integers;

  g_hash_table_iter_init(&iter, self->weights);
  while (g_hash_table_iter_next(&iter, &weights, &integers))
    qc_value_set_constant(weights, integers);

  g_autoptr(QcGraph) qdq =
      qc_graph_tidy(self->graph, error) ? qc_graph_write_qdq(self->graph, error) : NULL;
  if (!qdq || !optimize(qdq, error))
    return NULL;
  g_autoptr(QcGraph) quantized = qc_graph_lift(qdq, error);
  if (!quantized || !pd_graph_fold_into_weights(quantized, error))
    return NULL;
  return qc_graph_write_qdq(quantized, error);
}

QcGraph *
pd_program_import(const PdProgram *program, gboolean *has_free_size, GError **error)
{
  g_autoptr(QcGraph) graph = qc_graph_new("paddle", OPSET);
  g_autoptr(GHashTable) values = g_hash_table_new(g_str_hash, g_str_equal);
  g_autoptr(GHashTable) readers = pd_program_map_readers(program);
  g_autoptr(GHashTable) quantized = g_hash_table_new(NULL, NULL);
  g_autoptr(GHashTable) weights =
      g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)qc_tensor_unref);
  PdImport self = {.program = program,
                   .graph = graph,
                   .values = values,
                   .readers = readers,
                   .quantized = quantized,
                   .weights = weights};

  if (!check_limits(program, error) || !check_types(program, error))
    return NULL;
  add_inputs(&self);
  translate_all(&self);
  add_outputs(&self);
  if (self.error) {
    g_propagate_error(error, self.error);
    return NULL;
  }
  *has_free_size = self.has_free_size;
  if (g_hash_table_size(quantized) > 0 || g_hash_table_size(weights) > 0)
    return finish_quantized(&self, error);
  return optimize(graph, error) ? g_steal_pointer(&graph) : NULL;
}
