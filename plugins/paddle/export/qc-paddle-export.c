#include "qc-paddle-export.h"

static const char *
declare(PdExport *self, const char *stem, const char *suffix, QcDType dtype, const QcShape *shape)
{
  PdVariable *variable = pd_program_add_variable(self->program, stem, suffix);

  variable->dtype = dtype;
  variable->shape = *shape;
  return variable->name;
}

const char *
pd_export_temporary(PdExport *self, const QcValue *like, const char *suffix)
{
  return declare(self, like->name, suffix, like->dtype, &like->shape);
}

const char *
pd_export_parameter(PdExport *self, const char *stem, const char *suffix, QcDType dtype,
                    const QcShape *shape, gconstpointer data)
{
  /* Paddle-Lite has no scalars. */
  const QcShape *stored = shape->rank ? shape : &(QcShape){1, {1}};
  PdVariable *variable = pd_program_find(self->program, declare(self, stem, suffix, dtype, stored));

  variable->persistable = TRUE;
  variable->tensor = pd_tensor_new(dtype, stored, data);
  return variable->name;
}

const char *
pd_export_name(PdExport *self, const QcValue *value)
{
  const char *name = g_hash_table_lookup(self->names, value);

  if (name)
    return name;
  name = value->constant ? pd_export_parameter(self, value->name, "", value->dtype, &value->shape,
                                               qc_tensor_array(value->constant).data)
                         : pd_export_temporary(self, value, "");
  g_hash_table_insert(self->names, (gpointer)value, (gpointer)name);
  return name;
}

PdOp *
pd_export_op(PdExport *self, const char *type, const char *input_slot, const char *input,
             const char *output_slot, const char *output)
{
  PdOp *op = pd_program_add_op(self->program, type);

  pd_slot_add(op->inputs, input_slot, input);
  pd_slot_add(op->outputs, output_slot, output);
  return op;
}

PdOp *
pd_export_simple(PdExport *self, const char *type)
{
  return pd_export_op(self, type, "X", pd_export_name(self, self->node->inputs[0]), "Out",
                      pd_export_name(self, self->node->outputs[0]));
}

PdOp *
pd_export_unused(PdExport *self, PdOp *op, const char *slot)
{
  pd_slot_add(
      op->outputs, slot,
      pd_program_add_variable(self->program, self->node->outputs[0]->name, ".unused")->name);
  return op;
}

static void
declare_list(PdExport *self, const char *name, PdKind kind)
{
  PdVariable *variable = pd_program_declare(self->program, name);

  variable->kind = kind;
  variable->persistable = TRUE;
}

static void
copy_metadata(const QcGraph *graph, PdOp *feed, const char *key)
{
  const char *text = g_hash_table_lookup(graph->metadata, key);

  if (text)
    pd_op_set_string(feed, key, text);
}

/* Inputs and outputs are named first, so that they keep their names. */
static void
add_feeds(PdExport *self, const QcGraph *graph)
{
  declare_list(self, "feed", PD_KIND_FEED);
  declare_list(self, "fetch", PD_KIND_FETCH);
  for (guint i = 0; i < graph->inputs->len; i++) {
    PdOp *op = pd_export_op(self, "feed", "X", "feed", "Out",
                            pd_export_name(self, graph->inputs->pdata[i]));
    pd_op_set_int(op, "col", i);
    if (i == 0) {
      copy_metadata(graph, op, PD_KEY_PREPROCESS);
      copy_metadata(graph, op, PD_KEY_SAMPLES);
    }
  }
  for (guint i = 0; i < graph->outputs->len; i++)
    pd_export_name(self, graph->outputs->pdata[i]);
}

static void
add_fetches(PdExport *self, const QcGraph *graph)
{
  for (guint i = 0; i < graph->outputs->len; i++) {
    const char *name = pd_export_name(self, graph->outputs->pdata[i]);
    pd_op_set_int(pd_export_op(self, "fetch", "X", name, "Out", "fetch"), "col", i);
  }
}

static gboolean
has_empty_output(const QcNode *node)
{
  for (guint i = 0; i < node->n_outputs; i++)
    if (node->outputs[i] && qc_shape_count(&node->outputs[i]->shape) == 0)
      return TRUE;
  return FALSE;
}

/* By node id. A Resize is written with the sizes that shape inference found, so the arithmetic that
 * computes them is not needed. */
static gboolean *
find_needed_nodes(const QcGraph *graph)
{
  gboolean *needed = g_new0(gboolean, graph->nodes->len);

  for (guint id = graph->nodes->len; id-- > 0;) {
    const QcNode *node = graph->nodes->pdata[id];
    guint n_inputs = node->op->kind == QC_OP_RESIZE ? 1 : node->n_inputs;
    for (guint i = 0; i < node->n_outputs; i++)
      needed[id] |= node->outputs[i] && qc_graph_is_output(graph, node->outputs[i]);
    for (guint i = 0; needed[id] && i < n_inputs; i++)
      if (node->inputs[i] && node->inputs[i]->producer)
        needed[node->inputs[i]->producer->id] = TRUE;
  }
  return needed;
}

static const char *
translate(PdExport *self, const QcNode *node)
{
  const PdExportRule *const tables[] = {pd_layer_exports, pd_pointwise_exports, pd_shape_exports,
                                        pd_window_exports, pd_resize_exports};

  self->node = node;
  /* Those that are left give a layer its weights, and the layer writes them. */
  if (node->op->kind == QC_OP_DEQUANTIZE && node->inputs[1]->constant)
    return NULL;
  for (guint i = 0; i < G_N_ELEMENTS(tables); i++) {
    for (const PdExportRule *rule = tables[i]; rule->op; rule++) {
      if (!g_str_equal(rule->op, node->op->name))
        continue;
      if (!node->outputs[0] || node->outputs[0]->shape.rank < 1 || node->inputs[0]->shape.rank < 0)
        return " on a scalar or an unknown shape";
      if (node->outputs[0]->dtype != QC_DTYPE_FLOAT32)
        return " on other types than float32";
      if (has_empty_output(node))
        return " with an empty result";
      return rule->translate(self, node, rule->detail);
    }
  }
  return "";
}

PdProgram *
pd_graph_export(const QcGraph *source, PdDialect dialect, GError **error)
{
  g_autoptr(QcGraph) graph = pd_graph_prepare(source, dialect, error);
  g_autoptr(PdProgram) program = pd_program_new();
  g_autoptr(GHashTable) names = g_hash_table_new(NULL, NULL);
  g_autoptr(GHashTable) roundings = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
  g_autoptr(GHashTable) kinds = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
  g_autoptr(GString) lacking = g_string_new(NULL);
  PdExport self = {program, dialect, names, .roundings = roundings};

  if (!graph)
    return NULL;
  g_autofree gboolean *needed = find_needed_nodes(graph);
  add_feeds(&self, graph);
  for (guint i = 0; i < graph->nodes->len; i++) {
    const QcNode *node = graph->nodes->pdata[i];
    const char *lack = needed[i] ? translate(&self, node) : NULL;
    if (lack && g_hash_table_add(kinds, g_strconcat(node->op->name, lack, NULL)))
      g_string_append_printf(lacking, "%s%s%s (node '%s')", lacking->len ? "; " : "",
                             node->op->name, lack, node->name);
  }
  add_fetches(&self, graph);
  /* Paddle's own quantization passes fail on an op that lacks its role. 0 is "forward". */
  for (guint i = 0; dialect != PD_DIALECT_LITE && i < program->ops->len; i++)
    pd_op_set_int(program->ops->pdata[i], "op_role", 0);
  if (lacking->len == 0)
    return g_steal_pointer(&program);
  g_set_error(error, QC_ERROR, QC_ERROR_UNSUPPORTED, "cannot be written for Paddle: %s",
              lacking->str);
  return NULL;
}
