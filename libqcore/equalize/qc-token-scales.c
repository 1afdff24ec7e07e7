/* A scale for each token, found at run time. A few tokens of a transformer are far larger than the
 * rest, and no gain for a channel can part them. In standard operators:
 *
 *   scale = Max(ReduceMax(x) * above, ReduceMin(x) * below, least)
 *   y     = MatMul(x / scale, weights) * scale
 *
 * The quotient fills a range that is known, and is quantized as any tensor is. The metadata records
 * that range as "qcore.token-levels:TENSOR", by each product's output. */
#include "equalize/qc-token-scales.h"

#include "calibrate/qc-statistics-private.h"
#include "equalize/qc-equalization.h"
#include "graph/qc-builder.h"
#include "graph/qc-passes.h"
#include "qgraph/qc-layer.h"

#define LEVELS_KEY "qcore.token-levels:"
/* For a token that is all zeros. */
#define LEAST_SCALE 0x1p-60f
/* Behind an activation, this share of the levels is below 0. GELU goes down to -0.17, and a token's
 * largest value is usually a few units. */
#define SHARE_BELOW_ACTIVATION (1 / 16.f)

/* In steps of 1. */
static QcRange
choose_levels(const QcScheme *scheme, const QcPortConfig *port, const QcDistribution *seen)
{
  int n_levels = port->grid.max - port->grid.min + 1, each_side = n_levels / 2 - 1;

  if (port->grid.symmetric)
    return (QcRange){(float)-each_side, (float)each_side};

  const QcValue *source = port->value;
  while (source->producer && qc_node_is_passive(source->producer))
    source = source->producer->inputs[0];
  const QcFusedNode *fused =
      source->producer ? scheme->fusion->of_node[source->producer->id] : NULL;
  gboolean is_lopsided =
      fused && fused->chain && -seen->min < 2 * SHARE_BELOW_ACTIVATION * seen->max;
  float below =
      (float)MAX((int)((float)n_levels * (is_lopsided ? SHARE_BELOW_ACTIVATION : 0.5f)), 1);
  return (QcRange){-below, (float)(n_levels - 1) - below};
}

static QcValue *
scale_extreme(QcGraph *graph, QcValue *x, const char *op, float level)
{
  QcNode *extreme = qc_graph_derive_node(graph, op, x->name, "token_extreme", x, NULL);

  extreme->opset = QC_WORKING_OPSET;
  qc_node_set_ints(extreme, "axes", &(gint64){-1}, 1);
  return qc_graph_derive_node(graph, "Mul", x->name, "token_bound", extreme->outputs[0],
                              qc_graph_derive_scalar(graph, x->name, "token_share", 1 / level))
      ->outputs[0];
}

/* Returns the node that divides each token by its scale. */
static QcNode *
divide_tokens(QcGraph *graph, QcValue *x, QcRange levels)
{
  QcValue *above = scale_extreme(graph, x, "ReduceMax", levels.max);
  QcValue *below = scale_extreme(graph, x, "ReduceMin", levels.min);
  QcNode *scale = qc_graph_derive_node(graph, "Max", x->name, "token_scale", above, below);

  qc_node_set_input(scale, 2, qc_graph_derive_scalar(graph, x->name, "least_scale", LEAST_SCALE));
  return qc_graph_derive_node(graph, "Div", x->name, "by_token", x, scale->outputs[0]);
}

/* `divisions`, by the dividend's id, lets the products of one tensor share theirs. */
static void
scale_product(QcGraph *graph, QcNode *product, QcRange levels, QcNode **divisions)
{
  QcNode **division = &divisions[product->inputs[0]->id];

  g_hash_table_insert(graph->metadata, g_strconcat(LEVELS_KEY, product->outputs[0]->name, NULL),
                      g_strdup_printf("%d %d", (int)levels.min, (int)levels.max));
  if (!*division)
    *division = divide_tokens(graph, product->inputs[0], levels);
  qc_node_set_input(product, 0, (*division)->outputs[0]);
  qc_node_set_input(qc_graph_append_node(graph, product, 0, "Mul", "token_scale"), 1,
                    (*division)->inputs[1]);
}

/* A product that quantizes its input for itself, and leaves its result in float. */
static gboolean
takes_token_scales(const QcScheme *scheme, const QcNode *node)
{
  const QcNodeScheme *ports = &scheme->nodes[node->id];

  if (node->op->kind != QC_OP_MATMUL || !ports->quantized || ports->quantizes_output)
    return FALSE;
  const QcPortConfig *root = qc_port_config_root(ports->inputs[0]);
  return root->role == QC_PORT_ROLE_INPUT && root->state == QC_PORT_STATE_ACTIVE &&
         !root->grid.per_channel;
}

gboolean
qc_add_token_scales(QcGraph *graph, const QcRecipe *recipe, QcEqualized *result, GError **error)
{
  g_autoptr(QcScheme) scheme = qc_scheme_outline(graph, recipe, error);
  g_autofree QcNode **divisions = g_new0(QcNode *, graph->values->len);

  for (guint i = 0; scheme && i < graph->nodes->len; i++) {
    const QcNode *node = graph->nodes->pdata[i];
    if (!takes_token_scales(scheme, node))
      continue;
    const QcDistribution *input =
        qc_statistics_get_distribution(recipe->statistics, node->inputs[0]->name);
    const QcDistribution *output =
        qc_statistics_get_distribution(recipe->statistics, node->outputs[0]->name);
    if (!input || !output)
      continue;

    qc_equalized_start(result, graph, recipe);
    QcNode *product = result->graph->nodes->pdata[i];
    QcRange levels = choose_levels(scheme, scheme->nodes[i].inputs[0], input);
    scale_product(result->graph, product, levels, divisions);
    qc_equalized_describe(result, product->inputs[0], qc_distribution_copy(input), &levels);
    qc_equalized_describe(result, product->outputs[0], qc_distribution_copy(output), NULL);
  }
  return scheme && qc_equalized_finish(result, error);
}

static gboolean
read_levels(const QcGraph *graph, const QcNode *product, QcRange *levels)
{
  g_autofree char *key = g_strconcat(LEVELS_KEY, product->outputs[0]->name, NULL);
  char *text = g_hash_table_lookup(graph->metadata, key);

  if (!text)
    return FALSE;
  levels->min = (float)g_ascii_strtoll(text, &text, 10);
  levels->max = (float)g_ascii_strtoll(text, NULL, 10);
  return levels->min < 0 && levels->max > 0;
}

QcGraph *
qc_graph_replay_token_scales(QcGraph *graph, const QcGraph *quantized, GError **error)
{
  g_autofree QcNode **divisions = g_new0(QcNode *, graph->values->len);
  g_auto(QcEqualized) result = {0};
  QcRange levels;
  QcLayer layer;

  for (guint i = 0; i < graph->nodes->len; i++) {
    const QcNode *node = graph->nodes->pdata[i];
    if (node->op->kind != QC_OP_MATMUL || !qc_layer_describe(node, &layer) ||
        read_levels(graph, node, &levels) || !read_levels(quantized, node, &levels))
      continue;
    if (!result.graph)
      result.graph = qc_graph_copy(graph);
    scale_product(result.graph, result.graph->nodes->pdata[i], levels, divisions);
  }
  return qc_equalized_finish(&result, error) ? qc_graph_ref(result.graph ? result.graph : graph)
                                             : NULL;
}
