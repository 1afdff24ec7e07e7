/* A model as JSON. How each node runs is read off a real plan. */
#include "graph/qc-opaque.h"
#include "graph/qc-passes.h"
#include "model/qc-json.h"
#include "model/qc-model-private.h"
#include "model/qc-model-summary.h"
#include "model/qc-session-private.h"
#include "qgraph/qc-layer.h"
#include "qgraph/qc-quantized-graph.h"
#include "quantize/qc-rules.h"
#include "runtime/qc-lower.h"

/* Free sizes do not change what fuses; this one suits networks that halve theirs many times. */
#define ANY_SIZE 256

typedef struct {
  JsonBuilder *json;
  const QcGraph *graph;
  QcPlan *plan;             /* NULL if the sizes could not be guessed */
  GHashTable *by_reference; /* the plan's nodes that run through their reference */
  GHashTable *planned;      /* from the names of the plan's nodes to those nodes */
  GHashTable *params;       /* from each name that a quantized tensor has to its QcQuantParams */
} Describer;

static QcPlan *
make_plan(QcModel *model)
{
  g_autoptr(QcGraph) graph = qc_graph_for_one_sample(model->graph);
  g_autofree QcShape *shapes = qc_model_choose_shapes(model, graph, ANY_SIZE, NULL);

  return shapes ? qc_lower(graph, shapes, NULL, NULL) : NULL;
}

static gboolean
is_conversion(const QcNode *node)
{
  return node && (node->op->kind == QC_OP_QUANTIZE || node->op->kind == QC_OP_DEQUANTIZE);
}

static void
index_plan(Describer *self)
{
  const GPtrArray *nodes = self->plan->graph->nodes;

  for (guint i = 0; i < nodes->len; i++)
    g_hash_table_insert(self->planned, ((QcNode *)nodes->pdata[i])->name, nodes->pdata[i]);
  for (guint i = 0; i < self->plan->steps->len; i++) {
    const QcStep *step = &g_array_index(self->plan->steps, QcStep, i);
    if (step->kind == QC_STEP_REFERENCE)
      g_hash_table_add(self->by_reference, (gpointer)step->node);
  }
}

static void
index_params(Describer *self, const QcGraph *quantized)
{
  for (guint i = 0; i < quantized->values->len; i++) {
    const QcValue *value = quantized->values->pdata[i];
    QcQuantParams *params = value->quantization;
    if (!params)
      continue;
    char *names[] = {qc_value_skip_requantize(value)->name, params->quantized_name,
                     params->dequantized_name};
    for (gsize j = 0; j < G_N_ELEMENTS(names); j++)
      if (names[j] && !g_hash_table_contains(self->params, names[j]))
        g_hash_table_insert(self->params, names[j], params);
  }
}

static void
add_names(JsonBuilder *json, const char *key, QcValue *const *values, guint count)
{
  qc_json_begin_array(json, key);
  for (guint i = 0; i < count; i++)
    qc_json_add_text(json, values[i] ? values[i]->name : "");
  json_builder_end_array(json);
}

static gboolean
is_quantized_layer(const QcNode *node)
{
  return qc_op_has_weights(node->op) && is_conversion(node->inputs[0]->producer) &&
         is_conversion(node->inputs[1]->producer);
}

static gboolean
runs_in_integers(const Describer *self, const QcNode *node)
{
  const QcNode *planned = g_hash_table_lookup(self->planned, node->name);

  if (!self->plan)
    return is_quantized_layer(node);
  return planned && self->plan->node_is_integer[planned->id];
}

static void
add_layer_counts(const Describer *self)
{
  guint integer = 0, all = 0;

  for (guint i = 0; i < self->graph->nodes->len; i++) {
    const QcNode *node = self->graph->nodes->pdata[i];
    all += qc_op_has_weights(node->op);
    integer += qc_op_has_weights(node->op) && runs_in_integers(self, node);
  }
  qc_json_begin_object(self->json, "layers");
  qc_json_set_int(self->json, "int8", integer);
  qc_json_set_int(self->json, "float", all - integer);
  json_builder_end_object(self->json);
}

static void
add_node(Describer *self, const QcNode *node)
{
  const QcNode *planned = g_hash_table_lookup(self->planned, node->name);
  gboolean quantized = is_quantized_layer(node), integer = runs_in_integers(self, node);
  const char *kernel = !self->plan                                          ? NULL
                       : !planned                                           ? "folded"
                       : quantized && !integer                              ? "simulated"
                       : g_hash_table_contains(self->by_reference, planned) ? "reference"
                                                                            : "fused";

  json_builder_begin_object(self->json);
  qc_json_set_text(self->json, "name", node->name);
  qc_json_set_text(self->json, "op", node->op->name);
  qc_json_set_text(self->json, "precision", integer ? "int8" : "float");
  qc_json_set_text(self->json, "kernel", kernel);
  add_names(self->json, "inputs", node->inputs, node->n_inputs);
  add_names(self->json, "outputs", node->outputs, node->n_outputs);
  json_builder_end_object(self->json);
}

static void
add_tensor(const Describer *self, const QcValue *value)
{
  JsonBuilder *json = self->json;
  const QcQuantParams *params = g_hash_table_lookup(self->params, value->name);

  json_builder_begin_object(json);
  qc_json_set_text(json, "name", value->name);
  qc_json_set_text(json, "dtype", qc_dtype_name(value->dtype));
  qc_json_set_shape(json, "shape", &value->shape);
  qc_json_set_text(json, "layout", value->layout);
  qc_json_set_boolean(json, "constant", value->constant != NULL);
  if (params && params->n_scales == 1 && qc_dtype_size(params->dtype) == 1) {
    qc_json_set_number(json, "scale", params->scales[0]);
    qc_json_set_int(json, "zero_point", params->zero_points[0]);
  } else if (params) {
    qc_json_set_int(json, "scales", (gint64)params->n_scales);
  }
  json_builder_end_object(json);
}

static gboolean
is_only_a_scale(const QcValue *value)
{
  for (guint i = 0; i < value->consumers->len; i++) {
    const QcNode *consumer = value->consumers->pdata[i];
    if (!is_conversion(consumer) || consumer->inputs[0] == value)
      return FALSE;
  }
  return value->constant && value->consumers->len > 0;
}

static void
add_ports(JsonBuilder *json, const char *key, const GPtrArray *infos)
{
  qc_json_begin_array(json, key);
  for (guint i = 0; i < infos->len; i++) {
    const QcTensorInfo *info = infos->pdata[i];
    const char *layout = qc_tensor_info_get_layout(info);
    gsize rank;
    const gint64 *dims = qc_tensor_info_get_dims(info, &rank);
    QcShape shape = {.rank = rank};
    memcpy(shape.dims, dims, rank * sizeof(gint64));

    json_builder_begin_object(json);
    qc_json_set_text(json, "name", qc_tensor_info_get_name(info));
    qc_json_set_text(json, "dtype", qc_dtype_name(qc_tensor_info_get_dtype(info)));
    qc_json_set_shape(json, "shape", &shape);
    qc_json_set_text(json, "layout", layout ? layout : "");
    json_builder_end_object(json);
  }
  json_builder_end_array(json);
}

static void
add_graph(Describer *self)
{
  JsonBuilder *json = self->json;

  qc_json_begin_array(json, "nodes");
  for (guint i = 0; i < self->graph->nodes->len; i++)
    if (!is_conversion(self->graph->nodes->pdata[i]))
      add_node(self, self->graph->nodes->pdata[i]);
  json_builder_end_array(json);

  qc_json_begin_array(json, "tensors");
  for (guint i = 0; i < self->graph->values->len; i++)
    if (!is_only_a_scale(self->graph->values->pdata[i]))
      add_tensor(self, self->graph->values->pdata[i]);
  json_builder_end_array(json);
}

static void
add_views(JsonBuilder *json, const char *key, const QcView *views, guint count)
{
  qc_json_begin_array(json, key);
  for (guint i = 0; i < count; i++) {
    if (views[i].dtype == QC_DTYPE_UNKNOWN)
      continue;
    json_builder_begin_object(json);
    qc_json_set_text(json, "dtype", qc_dtype_name(views[i].dtype));
    qc_json_set_shape(json, "shape", &views[i].shape);
    qc_json_set_int(json, "buffer", views[i].buffer);
    json_builder_end_object(json);
  }
  json_builder_end_array(json);
}

static void
add_plan(JsonBuilder *json, const QcPlan *plan)
{
  qc_json_begin_object(json, "plan");
  qc_json_set_int(json, "arena_bytes", (gint64)plan->arena_size);
  qc_json_begin_array(json, "steps");
  for (guint i = 0; i < plan->steps->len; i++) {
    const QcStep *step = &g_array_index(plan->steps, QcStep, i);
    json_builder_begin_object(json);
    qc_json_set_text(json, "kind", qc_step_kind_name(step->kind));
    qc_json_set_text(json, "node", step->node ? step->node->name : NULL);
    add_views(json, "inputs", step->inputs, step->n_inputs);
    add_views(json, "outputs", step->outputs, step->n_outputs);
    json_builder_end_object(json);
  }
  json_builder_end_array(json);
  json_builder_end_object(json);
}

static void
add_rule(JsonBuilder *json, const char *name, const char *summary, const char *subject)
{
  json_builder_begin_object(json);
  qc_json_set_text(json, "name", name);
  qc_json_set_text(json, "summary", summary);
  qc_json_set_text(json, "subject", subject);
  json_builder_end_object(json);
}

static void
add_rules(JsonBuilder *json, const QcModel *model, const QcPlan *plan)
{
  qc_json_begin_array(json, "rules");
  for (guint i = 0; model->import_rules && i < model->import_rules->len; i++) {
    char **rule = model->import_rules->pdata[i];
    add_rule(json, rule[0], rule[1], rule[2]);
  }
  for (guint i = 0; plan && i < plan->graph->nodes->len; i++) {
    const QcNode *node = plan->graph->nodes->pdata[i];
    for (const QcNamedRule *rule = qc_named_rules; rule->name; rule++)
      if (rule->applies(node))
        add_rule(json, rule->name, rule->summary, node->name);
  }
  json_builder_end_array(json);
}

static gint64
count_weight_bytes(const QcGraph *graph)
{
  gint64 bytes = 0;

  for (guint i = 0; i < graph->values->len; i++) {
    const QcValue *value = graph->values->pdata[i];
    if (value->constant && !is_only_a_scale(value))
      bytes += (gint64)g_bytes_get_size(qc_tensor_get_bytes(value->constant));
  }
  return bytes;
}

static void
add_placement(JsonBuilder *json, QcBackend *backend, const char *device, const QcPlan *plan)
{
  qc_json_set_text(json, "device", device);
  if (!plan || !QC_BACKEND_GET_CLASS(backend)->is_gpu)
    return;

  g_autofree guint8 *on_host = qc_backend_list_host_steps(backend, plan);
  qc_json_set_int(json, "steps", plan->steps->len);
  qc_json_begin_array(json, "cpu_steps");
  for (guint i = 0; i < plan->steps->len; i++) {
    const QcStep *step = &g_array_index(plan->steps, QcStep, i);
    if (!on_host[i])
      continue;
    json_builder_begin_object(json);
    qc_json_set_text(json, "name", step->node ? step->node->name : "");
    qc_json_set_text(json, "op", step->node ? step->node->op->name : "");
    qc_json_set_text(json, "kind", qc_step_kind_name(step->kind));
    json_builder_end_object(json);
  }
  json_builder_end_array(json);
}

static char *
describe(QcModel *self, QcBackend *backend, const char *device, gboolean in_full)
{
  g_autoptr(JsonBuilder) json = json_builder_new();
  g_autoptr(QcPlan) plan = make_plan(self);
  g_autoptr(GHashTable) by_reference = g_hash_table_new(NULL, NULL);
  g_autofree char *preprocess = self->preprocess ? qc_preprocess_to_string(self->preprocess) : NULL;
  g_autoptr(QcGraph) quantized =
      in_full && qc_model_is_quantized(self) ? qc_graph_lift(self->graph, NULL) : NULL;
  g_autoptr(GHashTable) planned = g_hash_table_new(g_str_hash, g_str_equal);
  g_autoptr(GHashTable) params = g_hash_table_new(g_str_hash, g_str_equal);
  Describer describer = {.json = json,
                         .graph = self->graph,
                         .plan = plan,
                         .by_reference = by_reference,
                         .planned = planned,
                         .params = params};

  if (plan)
    index_plan(&describer);
  if (quantized)
    index_params(&describer, quantized);

  json_builder_begin_object(json);
  qc_json_set_int(json, "opset", self->graph->opset);
  qc_json_set_boolean(json, "quantized", qc_model_is_quantized(self));
  qc_json_set_text(json, "platform", g_hash_table_lookup(self->graph->metadata, QC_KEY_PLATFORM));
  qc_json_set_int(json, "samples", self->n_samples);
  qc_json_set_text(json, "preprocess", preprocess);
  g_autoptr(GError) unsupported = NULL;
  if (!qc_graph_check_operators(self->graph, &unsupported))
    qc_json_set_text(json, "unsupported", unsupported->message);
  add_ports(json, "inputs", self->inputs);
  add_ports(json, "outputs", self->outputs);
  add_layer_counts(&describer);
  qc_json_set_int(json, "weight_bytes", count_weight_bytes(self->graph));
  if (in_full) {
    add_graph(&describer);
    add_rules(json, self, plan);
  }
  if (in_full && plan)
    add_plan(json, plan);
  if (backend)
    add_placement(json, backend, device, plan);
  json_builder_end_object(json);
  return qc_json_to_text(json, FALSE);
}

/**
 * qc_model_describe:
 * @self: a model
 * @error: return location for an error
 *
 * Returns: (transfer full): the JSON object that `qcore inspect --json` prints
 */
char *
qc_model_describe(QcModel *self, GError **error)
{
  g_return_val_if_fail(QC_IS_MODEL(self), NULL);

  return describe(self, NULL, NULL, TRUE);
}

char *
qc_model_summarize(QcModel *self)
{
  return describe(self, NULL, NULL, FALSE);
}

char *
qc_model_describe_without_device(QcModel *self, const char *name, const char *cause)
{
  g_autoptr(QcBackend) backend = qc_backend_new(name, NULL);
  g_autofree char *device = g_strdup_printf("none (%s)", cause);

  if (!backend || !QC_BACKEND_GET_CLASS(backend)->is_gpu)
    return NULL;
  return describe(self, backend, device, TRUE);
}

/**
 * qc_session_describe:
 * @self: a session
 * @error: return location for an error
 *
 * Returns: (transfer full): what qc_model_describe() gives, with the device, and for a GPU the
 * steps that run on the CPU
 */
char *
qc_session_describe(QcSession *self, GError **error)
{
  g_return_val_if_fail(QC_IS_SESSION(self), NULL);

  return describe(self->model, self->engine->backend, self->engine->device, TRUE);
}
