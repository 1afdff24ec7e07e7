#include "qc-paddle-export.h"

#include "model/qc-model-metadata.h"
#include "qgraph/qc-layer.h"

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
  variable->tensor = qc_tensor_from(dtype, stored, data);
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
  return pd_export_op(self, type, "X", pd_export_name(self, self->input), "Out",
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

/* Paddle's files have no metadata, but its loaders pass over attributes that they do not know. */
static void
store_metadata(QcModel *model, PdOp *feed)
{
  static const char *const task_keys[] = {QC_METADATA_DECODER, QC_METADATA_LABELS};
  const QcPreprocess *preprocess = qc_model_get_preprocess(model);
  g_autofree char *settings = preprocess ? qc_preprocess_to_string(preprocess) : NULL;
  g_autofree char *n_samples = g_strdup_printf("%" G_GUINT64_FORMAT, qc_model_get_n_samples(model));

  if (settings)
    pd_op_set_string(feed, QC_KEY_PREPROCESS, settings);
  if (qc_model_get_n_samples(model) > 0)
    pd_op_set_string(feed, QC_KEY_SAMPLES, n_samples);
  for (guint i = 0; i < G_N_ELEMENTS(task_keys); i++) {
    const char *text = qc_model_get_metadata(model, task_keys[i]);
    if (text)
      pd_op_set_string(feed, task_keys[i], text);
  }
}

/* Inputs and outputs are named first, so that they keep their names. */
static void
add_feeds(PdExport *self, const QcGraph *graph, QcModel *model)
{
  declare_list(self, "feed", PD_KIND_FEED);
  declare_list(self, "fetch", PD_KIND_FETCH);
  for (guint i = 0; i < graph->inputs->len; i++) {
    PdOp *op = pd_export_op(self, "feed", "X", "feed", "Out",
                            pd_export_name(self, graph->inputs->pdata[i]));
    pd_op_set_int(op, "col", i);
    if (i == 0)
      store_metadata(model, op);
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

static const QcValue *
find_input(const PdExport *self, const QcNode *node)
{
  const QcNode *shuffle = self->dialect == PD_DIALECT_LITE ? pd_node_find_shuffle(node) : NULL;

  if (shuffle)
    return shuffle->inputs[0];
  return qc_op_has_weights(node->op) ? pd_layer_find_input(node) : qc_node_input(node, 0);
}

/* By node id. Left out are the nodes that another one's op stands for, and the arithmetic on the
 * sizes of a Reshape or Resize, which shape inference has done. */
static gboolean *
find_needed_nodes(const PdExport *self)
{
  gboolean *needed = g_new0(gboolean, self->graph->nodes->len);

  for (guint id = self->graph->nodes->len; id-- > 0;) {
    const QcNode *node = self->graph->nodes->pdata[id];
    gboolean takes_sizes = node->op->kind == QC_OP_RESHAPE || node->op->kind == QC_OP_RESIZE;
    for (guint i = 0; i < node->n_outputs; i++)
      needed[id] |= node->outputs[i] && qc_graph_is_output(self->graph, node->outputs[i]);
    for (guint i = 0; needed[id] && i < (takes_sizes ? 1 : node->n_inputs); i++) {
      const QcValue *input = i == 0 ? find_input(self, node) : node->inputs[i];
      if (input && input->producer)
        needed[input->producer->id] = TRUE;
    }
  }
  return needed;
}

static const char *
translate(PdExport *self, const QcNode *node)
{
  const PdExportRule *const tables[] = {pd_layer_exports, pd_pointwise_exports, pd_shape_exports,
                                        pd_window_exports, pd_resize_exports};

  self->node = node;
  self->input = find_input(self, node);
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
pd_model_export(QcModel *model, PdDialect dialect, GError **error)
{
  g_autoptr(QcGraph) graph = pd_graph_prepare(qc_model_get_graph(model), error);
  g_autoptr(PdProgram) program = pd_program_new();
  g_autoptr(GHashTable) names = g_hash_table_new(NULL, NULL);
  g_autoptr(GHashTable) quantizers = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
  g_autoptr(GHashTable) kinds = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
  g_autoptr(GString) lacking = g_string_new(NULL);
  PdExport self = {.graph = graph,
                   .program = program,
                   .dialect = dialect,
                   .names = names,
                   .quantizers = quantizers};

  if (!graph)
    return NULL;
  g_autofree gboolean *needed = find_needed_nodes(&self);
  add_feeds(&self, graph, model);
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
