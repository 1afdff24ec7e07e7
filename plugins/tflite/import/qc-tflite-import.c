/* The walk over a file's operators, and the graph's inputs and outputs. */
#include "qc-tflite-import.h"

#include "base/qc-limits.h"
#include "graph/qc-passes.h"

#define MOST_NAMED_OPERATORS 16
/* Every operator may become several nodes, and Q/DQ pairs besides. */
#define MAX_GRAPH_NODES (9 * (gsize)QC_MAX_NODES)

static const TflImportRule *
find_rule(const TflOperator *op)
{
  static const TflImportRule *const families[] = {
      tfl_import_layer_rules,
      tfl_import_pointwise_rules,
      tfl_import_shape_rules,
      tfl_import_detection_rules,
  };

  for (gsize i = 0; i < G_N_ELEMENTS(families); i++)
    for (const TflImportRule *rule = families[i]; rule->import; rule++)
      if (rule->code == op->code && g_strcmp0(rule->custom_name, op->custom_name) == 0)
        return rule;
  return NULL;
}

static char *
name_operator(const TflOperator *op)
{
  const char *name = op->custom_name ? op->custom_name : tfl_schema_get(op->code)->name;

  return name ? g_strdup(name) : g_strdup_printf("number %u", (guint)op->code);
}

static gboolean
check_operators(const TflFile *file, GError **error)
{
  g_autoptr(GPtrArray) missing = g_ptr_array_new_null_terminated(0, g_free, TRUE);

  for (guint i = 0; i < file->operators->len && missing->len < MOST_NAMED_OPERATORS; i++) {
    const TflOperator *op = file->operators->pdata[i];
    g_autofree char *name = find_rule(op) ? NULL : name_operator(op);
    if (name && !g_ptr_array_find_with_equal_func(missing, name, g_str_equal, NULL))
      g_ptr_array_add(missing, g_steal_pointer(&name));
    if (!qc_check_count(MAX(op->inputs->len, op->outputs->len), QC_MAX_NODE_PORTS,
                        "ports on one operator", error))
      return FALSE;
    if (op->outputs->len == 0)
      return qc_fail(error, QC_ERROR_INVALID_MODEL, "operator %u has no output", i);
  }
  if (missing->len == 0)
    return TRUE;

  g_autofree char *names = g_strjoinv(", ", (char **)missing->pdata);
  return qc_fail(error, QC_ERROR_UNSUPPORTED, "it has LiteRT operators that qcore lacks: %s",
                 names);
}

static TflSlot *
new_slots(const TflFile *file)
{
  TflSlot *slots = g_new0(TflSlot, file->tensors->len);

  for (guint i = 0; i < file->tensors->len; i++) {
    const TflTensor *tensor = file->tensors->pdata[i];
    slots[i].constant = tensor->constant ? tensor : NULL;
    slots[i].only_convolved = TRUE;
  }
  for (guint i = 0; i < file->operators->len; i++) {
    const TflOperator *op = file->operators->pdata[i];
    for (guint port = 0; port < op->inputs->len; port++)
      if (op->inputs->pdata[port] && op->code != TFL_CONV_2D && op->code != TFL_DEPTHWISE_CONV_2D)
        slots[tfl_operator_input(op, port)->id].only_convolved = FALSE;
  }
  for (guint i = 0; i < file->outputs->len; i++)
    slots[((const TflTensor *)file->outputs->pdata[i])->id].only_convolved = FALSE;
  return slots;
}

/* An operator that works either way follows its inputs, if all of them are images. */
static TflLayout
choose_layout(const TflImport *self, TflLayoutNeed need)
{
  TflLayout layout = TFL_LAYOUT_STORED;

  if (need != TFL_WORKS_EITHER_WAY)
    return need == TFL_WORKS_CHANNELS_FIRST ? TFL_LAYOUT_CHANNELS_FIRST : TFL_LAYOUT_STORED;
  for (guint port = 0; port < self->op->inputs->len; port++) {
    const TflTensor *tensor = self->op->inputs->pdata[port];
    const TflSlot *slot = tensor ? &self->slots[tensor->id] : NULL;
    if (!slot || (slot->constant && slot->constant->shape.rank <= 4))
      continue;
    if (!slot->values[slot->native] || slot->values[slot->native]->shape.rank != 4)
      return TFL_LAYOUT_STORED;
    layout = MAX(layout, slot->native);
  }
  return layout;
}

/* The reader has expanded sparse weights, and a layer dequantizes its own, in its layout. */
static gboolean
passes_on_constant(TflImport *self)
{
  const TflTensor *input = tfl_operator_input(self->op, 0), *output = self->op->outputs->pdata[0];

  if ((self->op->code != TFL_DEQUANTIZE && self->op->code != TFL_DENSIFY) || !input ||
      input->obstacle || !self->slots[input->id].constant)
    return FALSE;
  self->slots[output->id].constant = self->slots[input->id].constant;
  return TRUE;
}

static void
import_operator(TflImport *self, const TflOperator *op)
{
  const TflImportRule *rule = find_rule(op);
  const TflTensor *output = op->outputs->pdata[0];

  self->op = op;
  self->stem = output->name;
  self->first_node = self->graph->nodes->len;
  self->layout = choose_layout(self, rule->need);
  if (!passes_on_constant(self))
    tfl_import_bind(self, 0, rule->import(self));
  if (self->error) {
    g_autofree char *name = name_operator(op);
    g_prefix_error(&self->error, "the %s that gives '%s': ", name, output->name);
  } else {
    qc_check_count(self->graph->nodes->len, MAX_GRAPH_NODES, "nodes", &self->error);
  }
}

static gboolean
import_operators(TflImport *self)
{
  for (guint i = 0; i < self->file->operators->len && !self->error; i++)
    import_operator(self, self->file->operators->pdata[i]);
  self->op = NULL;
  return !self->error;
}

/* A free batch gets the file's size, since converters often write that into the reshapes. */
static void
add_input(TflImport *self, const TflTensor *tensor)
{
  TflSlot *slot = &self->slots[tensor->id];

  if (tensor->obstacle || slot->constant || slot->values[TFL_LAYOUT_STORED]) {
    tfl_import_fail(self, QC_ERROR_UNSUPPORTED, "input '%s' %s", tensor->name,
                    tensor->obstacle ? tensor->obstacle : "is a constant, or is listed twice");
    return;
  }

  QcValue *value = qc_graph_add_value(self->graph, tensor->name);
  value->dtype = tensor->dtype == QC_DTYPE_FLOAT16 ? QC_DTYPE_FLOAT32 : tensor->dtype;
  value->shape = tensor->shape;
  for (int axis = 1; axis < value->shape.rank; axis++)
    if (tensor->free_axes >> axis & 1)
      value->shape.dims[axis] = QC_DYNAMIC;
  g_ptr_array_add(self->graph->inputs, value);
  self->stem = tensor->name;
  slot->values[TFL_LAYOUT_STORED] =
      tensor->quantization ? tfl_import_dequantize(self, value, tensor->quantization, -1) : value;
}

/* Outputs are real values, whatever their type in the file. */
static void
add_outputs(TflImport *self)
{
  for (guint i = 0; i < self->file->outputs->len && !self->error; i++) {
    const TflTensor *tensor = self->file->outputs->pdata[i];
    self->stem = tensor->name;
    QcValue *output = tfl_import_apply(self, "Identity",
                                       tfl_import_tensor(self, tensor, TFL_LAYOUT_STORED), NULL);
    QcValue *namesake = qc_graph_find_value(self->graph, tensor->name);
    if (namesake && namesake->producer && !qc_graph_is_output(self->graph, namesake)) {
      g_autofree char *name = g_strconcat(tensor->name, "_inner", NULL);
      qc_graph_rename_value(self->graph, namesake, name);
    }
    qc_graph_rename_value(self->graph, output, tensor->name);
    g_ptr_array_add(self->graph->outputs, output);
  }
}

/* The decoding takes the outputs of `front`, and gives the graph's. */
static void
append_decoding(TflImport *front, GBytes *bytes)
{
  g_autoptr(TflFile) file = tfl_file_parse(bytes, &front->error);

  if (!file || !check_operators(file, &front->error))
    return;
  if (file->inputs->len != front->file->outputs->len) {
    tfl_import_fail(front, QC_ERROR_INVALID_MODEL, "it does not take the model's outputs");
    return;
  }

  g_autofree TflSlot *slots = new_slots(file);
  TflImport self = {.graph = front->graph, .file = file, .slots = slots};
  tfl_file_name_tensors(file);
  for (guint i = 0; i < file->inputs->len; i++) {
    const TflTensor *given = front->file->outputs->pdata[i], *taken = file->inputs->pdata[i];
    slots[taken->id] = front->slots[given->id];
    slots[taken->id].constant = NULL;
  }
  if (import_operators(&self))
    add_outputs(&self);
  front->error = self.error;
}

QcGraph *
tfl_file_import(TflFile *file, GError **error)
{
  if (!check_operators(file, error))
    return NULL;

  g_autoptr(QcGraph) graph = qc_graph_new("main", QC_WORKING_OPSET);
  g_autofree TflSlot *slots = new_slots(file);
  TflImport self = {.graph = graph, .file = file, .slots = slots};
  GBytes *decoding = g_tree_lookup(file->metadata, TFL_KEY_DECODING);

  tfl_file_name_tensors(file);
  /* What tfl_import_fail() returns. */
  qc_graph_add_value(graph, "qcore.missing");
  for (guint i = 0; i < file->inputs->len; i++)
    add_input(&self, file->inputs->pdata[i]);
  if (import_operators(&self) && decoding) {
    append_decoding(&self, decoding);
    g_prefix_error(&self.error, "its stored decoding: ");
  } else {
    add_outputs(&self);
  }
  if (!self.error)
    return g_steal_pointer(&graph);
  g_propagate_error(error, self.error);
  return NULL;
}
