/* From a finished scheme to the quantized graph. */
#include "qgraph/qc-quantized-graph.h"
#include "quantize/qc-bias-correction.h"
#include "quantize/qc-scheme.h"

#include <math.h>

typedef struct {
  const QcScheme *scheme;
  QcGraph *graph;          /* a copy of the scheme's, with the same ids */
  GHashTable *params;      /* from a root config to its QcQuantParams */
  GHashTable *requantized; /* from an input's config that quantizes to the value that it gives */
} Builder;

QcQuantParams *
qc_port_config_make_params(const QcPortConfig *root, const char *name)
{
  QcDType dtype = root->role == QC_PORT_ROLE_BIAS ? QC_DTYPE_INT32 : qc_grid_dtype(&root->grid);
  QcQuantParams *params = qc_quant_params_new(name, dtype, root->n_scales, root->axis);

  params->min = root->grid.min;
  params->max = root->grid.max;
  params->rounding = root->grid.rounding;
  memcpy(params->scales, root->scales, root->n_scales * sizeof *root->scales);
  memcpy(params->zero_points, root->zero_points, root->n_scales * sizeof *root->zero_points);
  return params;
}

static QcQuantParams *
share_params(Builder *builder, QcPortConfig *port)
{
  QcPortConfig *root = qc_port_config_root(port);

  if (!g_hash_table_contains(builder->params, root))
    g_hash_table_insert(builder->params, root, qc_port_config_make_params(root, root->value->name));
  return g_hash_table_lookup(builder->params, root);
}

/* Layers that share weights each get their own: ONNX Runtime's exact mode for AVX2 cannot load a
 * file in which they do not. */
static QcValue *
add_parameter(Builder *builder, const QcPortConfig *port)
{
  g_autofree char *name =
      port->value ? g_strdup(port->value->name) : g_strconcat(port->node->name, "_bias", NULL);

  if (port->state == QC_PORT_STATE_FLOAT)
    return qc_graph_derive_constant(builder->graph, name, "corrected", port->constant);

  g_autoptr(QcQuantParams) params = qc_port_config_make_params(port, name);
  QcValue *constant = qc_graph_add_constant(builder->graph, name, port->constant);
  params->stored_as_float = builder->scheme->float_weights && port->role == QC_PORT_ROLE_WEIGHT;
  qc_value_set_quantization(constant, params);
  return constant;
}

/* What the port reads, in place of `value`. */
static QcValue *
apply_input(Builder *builder, QcPortConfig *port, QcValue *value)
{
  if (port->constant)
    return add_parameter(builder, port);
  if (port->value && port->value->quantization)
    return value;
  if (qc_port_config_quantizes(port)) {
    value = qc_graph_add_requantize(builder->graph, value, share_params(builder, port));
    g_hash_table_insert(builder->requantized, port, value);
  } else if (port->master && port->master->role == QC_PORT_ROLE_INPUT) {
    value = g_hash_table_lookup(builder->requantized, port->master);
  }
  return value;
}

/* A fused clamp is dropped where saturation does the same, since runtimes then fuse the most. */
static void
drop_redundant_clamp(Builder *builder, QcNode *node)
{
  const QcScheme *scheme = builder->scheme;
  QcValue *result = node->outputs[0];
  float min, max, clamp_min, clamp_max;

  if (!scheme->nodes[node->id].fused || !result->quantization || result->quantization->axis >= 0 ||
      !qc_fusion_is_clamp(scheme->fusion, scheme->graph->nodes->pdata[node->id]))
    return;
  qc_node_get_clamp(node, &clamp_min, &clamp_max);
  qc_quant_params_get_range(result->quantization, 0, &min, &max);
  if (min < clamp_min || max > clamp_max)
    return;

  QcNode *producer = node->inputs[0]->producer;
  qc_node_detach(node);
  qc_node_set_output(producer, 0, result);
}

static void
apply_node(Builder *builder, QcNode *node)
{
  const QcNodeScheme *ports = &builder->scheme->nodes[node->id];

  for (guint i = 0; i < ports->n_inputs; i++) {
    QcValue *value = qc_node_input(node, i);
    QcValue *input = ports->inputs[i] ? apply_input(builder, ports->inputs[i], value) : value;
    if (input != value)
      qc_node_set_input(node, i, input);
  }
  for (guint i = 0; i < node->n_outputs; i++)
    if (qc_port_config_quantizes(ports->outputs[i]) && !node->outputs[i]->quantization)
      qc_value_set_quantization(node->outputs[i], share_params(builder, ports->outputs[i]));
  drop_redundant_clamp(builder, node);
}

static void
apply_corrected_addends(const QcScheme *scheme, QcGraph *graph)
{
  for (guint i = 0; i < scheme->graph->nodes->len; i++) {
    QcTensor *addend = scheme->nodes[i].corrected_addend;
    guint port;
    const QcNode *add =
        addend ? qc_find_bias_add(scheme->graph, scheme->graph->nodes->pdata[i], &port) : NULL;
    if (add)
      qc_node_feed(graph, graph->nodes->pdata[add->id], port, "corrected", addend);
  }
}

QcGraph *
qc_scheme_apply(const QcScheme *self, GError **error)
{
  g_autoptr(QcGraph) graph = qc_graph_copy(self->graph);
  g_autoptr(GHashTable) params =
      g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)qc_quant_params_unref);
  g_autoptr(GHashTable) requantized = g_hash_table_new(NULL, NULL);
  Builder builder = {.scheme = self, .graph = graph, .params = params, .requantized = requantized};

  apply_corrected_addends(self, graph);
  for (guint i = 0; i < self->graph->nodes->len; i++)
    apply_node(&builder, graph->nodes->pdata[i]);
  return qc_graph_tidy(graph, error) ? g_steal_pointer(&graph) : NULL;
}

/* ONNX Runtime makes one Gemm of a MatMul and its Add. That is an integer one only if the bias is
 * in units of the sums. */
static void
quantize_addend(QcGraph *graph, const QcNode *product)
{
  const QcQuantParams *input = product->inputs[0]->quantization,
                      *weights = product->inputs[1]->quantization;
  guint port;
  const QcNode *add = input && weights && product->inputs[1]->constant
                          ? qc_find_bias_add(graph, product, &port)
                          : NULL;

  if (!add || add->inputs[1 - port] != product->outputs[0] || product->outputs[0]->quantization ||
      add->inputs[port]->shape.rank != 1 || input->n_scales != 1)
    return;

  const QcValue *bias = add->inputs[port];
  g_autofree char *name = g_strconcat(product->name, "_bias", NULL);
  g_autoptr(QcQuantParams) params =
      qc_quant_params_new(name, QC_DTYPE_INT32, weights->n_scales, weights->axis < 0 ? -1 : 0);
  g_autofree gint32 *sums = g_new(gint32, bias->shape.dims[0]);
  for (gint64 i = 0; i < bias->shape.dims[0]; i++) {
    gsize channel = i % weights->n_scales;
    params->scales[channel] = input->scales[0] * weights->scales[channel];
    params->zero_points[channel] = 0;
    double sum = rint((double)qc_value_floats(bias)[i] / params->scales[channel]);
    if (!(fabs(sum) <= G_MAXINT32 / 2.0))
      return;
    sums[i] = (gint32)sum;
  }

  g_autoptr(QcTensor) tensor = qc_tensor_from(QC_DTYPE_INT32, &bias->shape, sums);
  QcValue *constant = qc_graph_add_constant(graph, name, tensor);
  qc_value_set_quantization(constant, params);
  qc_node_set_input(graph->nodes->pdata[add->id], port, constant);
}

QcGraph *
qc_scheme_emit(const QcScheme *self, GError **error)
{
  g_autoptr(QcGraph) quantized = qc_scheme_apply(self, error);

  for (guint i = 0; quantized && self->integer_addends && i < quantized->nodes->len; i++)
    if (qc_node_is(quantized->nodes->pdata[i], "MatMul"))
      quantize_addend(quantized, quantized->nodes->pdata[i]);
  return quantized ? qc_graph_write_qdq(quantized, error) : NULL;
}

QcGraph *
qc_scheme_dequantize(const QcScheme *self, GError **error)
{
  g_autoptr(QcGraph) graph = qc_graph_copy(self->graph);
  Builder builder = {.scheme = self, .graph = graph};

  apply_corrected_addends(self, graph);
  for (guint i = 0; i < self->ports->len; i++) {
    const QcPortConfig *port = self->ports->pdata[i];
    if (!port->constant)
      continue;
    g_autoptr(QcTensor) real = qc_value_dequantize_constant(add_parameter(&builder, port), error);
    if (!real)
      return NULL;
    gboolean is_bias = port->role == QC_PORT_ROLE_BIAS;
    qc_node_feed(graph, graph->nodes->pdata[port->node->id], is_bias ? 2 : 1,
                 is_bias ? "bias" : "weights", real);
  }
  return qc_graph_tidy(graph, error) ? g_steal_pointer(&graph) : NULL;
}
