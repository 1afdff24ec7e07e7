/* Small errors add up as noise does. So a group of changes is measured at once, and its noise is
 * shared among its members by their hints. The largest estimates are then measured in a few rounds.
 * Whatever of the group's noise that leaves unexplained goes to the members that remain, so one
 * that the hints underrate comes up in a later round. */
#include "experiment/qc-effects.h"

#include "qgraph/qc-quantized-graph.h"

#include <math.h>

#define N_GROUPS 16
#define N_ROUNDS 4
/* Preparing a run takes time too, however few its nodes. */
#define LEAST_PASS 0.1

/* Changes that are measured at once. */
typedef struct {
  QcEffect **effects;
  guint count;
  guint position; /* how many of the network's nodes they all leave alone */
  double noise;
} Group;

typedef struct {
  const QcExperiment *experiment;
  QcGraph *graph;
  const GPtrArray *effects;
  QcSampleRange samples;
} Task;

static gboolean
adopt_constants(QcGraph *graph, QcNode *node, const QcNode *quantized, GError **error)
{
  for (guint i = 0; i < MAX(node->n_inputs, quantized->n_inputs); i++) {
    const QcValue *input = qc_node_input(quantized, i);
    if (!input) {
      qc_node_set_input(node, i, NULL);
    } else if (input->constant) {
      g_autoptr(QcTensor) real = qc_value_dequantize_constant(input, error);
      if (!real)
        return FALSE;
      qc_node_set_input(node, i, qc_graph_add_constant(graph, input->name, real));
    }
  }
  /* Only a float matrix can have its transposition and factors folded in. */
  if (node->op->kind == QC_OP_GEMM) {
    g_ptr_array_set_size(node->attributes, 0);
    qc_node_copy_attributes(node, quantized);
  }
  return TRUE;
}

static void
quantize_tensor(QcGraph *graph, QcValue *tensor, QcQuantParams *params)
{
  QcValue *quantized = qc_graph_add_requantize(graph, tensor, params);

  qc_value_redirect_uses(tensor, quantized);
  qc_node_set_input(quantized->producer, 0, tensor);
  for (guint port = 0; port < graph->outputs->len; port++)
    if (graph->outputs->pdata[port] == tensor)
      graph->outputs->pdata[port] = quantized;
}

gboolean
qc_segment_apply(QcSegment *segment, QcEffect *const *effects, guint count, GError **error)
{
  QcGraph *graph = segment->graph;

  for (guint i = 0; i < count; i++) {
    const QcEffect *effect = effects[i];
    QcValue *tensor = qc_graph_find_value(graph, effect->tensor);
    if (tensor && effect->params)
      quantize_tensor(graph, tensor, effect->params);
    if (tensor && tensor->producer && effect->quantized_node &&
        !adopt_constants(graph, tensor->producer, effect->quantized_node, error))
      return FALSE;
  }

  QcGraph *qdq = qc_graph_tidy(graph, error) ? qc_graph_write_qdq(graph, error) : NULL;
  if (!qdq)
    return FALSE;
  qc_graph_unref(graph);
  segment->graph = qdq;
  return TRUE;
}

/* How many nodes a change leaves alone. A tensor that no output needs may be gone from the graph.
 */
static guint
find_position(const QcGraph *graph, const QcEffect *effect)
{
  const QcValue *tensor = qc_graph_find_value(graph, effect->tensor);

  if (!tensor)
    return graph->nodes->len;
  return tensor->producer ? tensor->producer->id + (effect->params != NULL) : 0;
}

static Group
make_group(const QcGraph *graph, const GPtrArray *effects, guint first, guint count)
{
  Group group = {.effects = (QcEffect **)effects->pdata + first,
                 .count = count,
                 .position = graph->nodes->len};

  for (guint i = 0; i < count; i++)
    group.position = MIN(group.position, find_position(graph, group.effects[i]));
  return group;
}

static int
compare_groups(gconstpointer a, gconstpointer b)
{
  return (int)((const Group *)a)->position - (int)((const Group *)b)->position;
}

static gboolean
measure_group(QcFront *front, Group *group, GError **error)
{
  g_autoptr(GPtrArray) nothing = g_ptr_array_new();

  if (!qc_front_advance(front, nothing, group->position, NULL, NULL, NULL, error))
    return FALSE;
  g_autoptr(QcSegment) rest = qc_cut_extract(front->cut, front->cut->graph->outputs);
  return qc_segment_apply(rest, group->effects, group->count, error) &&
         qc_front_measure(front, rest, &group->noise, error);
}

gboolean
qc_effects_measure_together(QcFront *front, const GPtrArray *effects, double *noise, GError **error)
{
  Group all = make_group(front->cut->graph, effects, 0, effects->len);
  gboolean measured = measure_group(front, &all, error);

  *noise = all.noise;
  return measured;
}

/* In running order, so that the front of the network runs only once for all the groups. */
static gboolean
measure_groups(const Task *task, GArray *groups, GError **error)
{
  g_autoptr(QcFront) front = qc_front_new(task->experiment, task->graph, task->samples, error);

  g_array_sort(groups, compare_groups);
  for (guint i = 0; front && i < groups->len; i++) {
    Group *group = &g_array_index(groups, Group, i);
    if (!measure_group(front, group, error))
      return FALSE;
    if (group->count == 1) {
      group->effects[0]->noise = group->noise;
      group->effects[0]->estimated = FALSE;
    }
  }
  return front != NULL;
}

static double
count_passes(const QcGraph *graph, guint position)
{
  return MAX(1 - qc_ratio(position, graph->nodes->len), LEAST_PASS);
}

static int
compare_estimates(gconstpointer a, gconstpointer b)
{
  double first = (*(QcEffect *const *)a)->noise, second = (*(QcEffect *const *)b)->noise;

  return (first < second) - (first > second);
}

/* Measures the effects with the largest estimates, until `passes` are spent. */
static gboolean
measure_largest(const Task *task, double passes, GError **error)
{
  g_autoptr(GPtrArray) ranking = g_ptr_array_new();
  g_autoptr(GArray) singles = g_array_new(FALSE, FALSE, sizeof(Group));

  g_ptr_array_extend(ranking, (GPtrArray *)task->effects, NULL, NULL);
  g_ptr_array_sort(ranking, compare_estimates);
  for (guint i = 0; i < ranking->len && passes > 0; i++) {
    Group single = make_group(task->graph, ranking, i, 1);
    if (!single.effects[0]->estimated)
      continue;
    passes -= count_passes(task->graph, single.position);
    g_array_append_val(singles, single);
  }
  return measure_groups(task, singles, error);
}

/* A member's estimate is its hint times a gain. */
static void
estimate_members(const Group *group)
{
  double unexplained = group->noise, hints = 0, log_gains = 0;
  guint n_gains = 0;

  for (guint i = 0; i < group->count; i++) {
    const QcEffect *effect = group->effects[i];
    if (effect->estimated) {
      hints += effect->hint;
    } else if (effect->noise > 0 && effect->hint > 0) {
      unexplained -= effect->noise;
      log_gains += log(effect->noise / effect->hint);
      n_gains++;
    }
  }

  /* Large errors mask each other, so the measured members may seem to explain all of the noise.
   * The others are then still taken to have a gain like theirs. */
  double typical_gain = n_gains > 0 ? exp(log_gains / n_gains) : 0;
  double gain = CLAMP(typical_gain, qc_ratio(unexplained, hints), qc_ratio(group->noise, hints));
  for (guint i = 0; i < group->count; i++)
    if (group->effects[i]->estimated)
      group->effects[i]->noise = gain * group->effects[i]->hint;
}

/* Hints compare best among changes of one kind: to weights, or to the results of one operator. */
static int
classify(const QcGraph *graph, const QcEffect *effect)
{
  const QcValue *tensor = qc_graph_find_value(graph, effect->tensor);

  if (!effect->params)
    return -1;
  return tensor && tensor->producer ? (int)tensor->producer->op->kind : 0;
}

static int
compare_for_grouping(gconstpointer a, gconstpointer b, gpointer graph)
{
  const QcEffect *first = *(QcEffect *const *)a, *second = *(QcEffect *const *)b;
  int by_kind = classify(graph, first) - classify(graph, second);

  return by_kind ? by_kind : (int)find_position(graph, first) - (int)find_position(graph, second);
}

static gboolean
estimate(const Task *task, double passes, GError **error)
{
  g_autoptr(GPtrArray) sorted = g_ptr_array_new();
  g_autoptr(GArray) groups = g_array_new(FALSE, FALSE, sizeof(Group));
  guint count = task->effects->len, size = (count + N_GROUPS - 1) / N_GROUPS;

  g_ptr_array_extend(sorted, (GPtrArray *)task->effects, NULL, NULL);
  g_ptr_array_sort_with_data(sorted, compare_for_grouping, task->graph);
  for (guint first = 0; first < count; first += size) {
    Group group = make_group(task->graph, sorted, first, MIN(size, count - first));
    passes -= count_passes(task->graph, group.position);
    g_array_append_val(groups, group);
  }
  if (!measure_groups(task, groups, error))
    return FALSE;

  for (int round = 0; round <= N_ROUNDS; round++) {
    if (round > 0 && !measure_largest(task, passes / N_ROUNDS, error))
      return FALSE;
    for (guint i = 0; i < groups->len; i++)
      estimate_members(&g_array_index(groups, Group, i));
  }
  return TRUE;
}

gboolean
qc_effects_measure(const QcExperiment *experiment, QcGraph *graph, const GPtrArray *effects,
                   QcSampleRange samples, double max_passes, GError **error)
{
  Task task = {.experiment = experiment, .graph = graph, .effects = effects, .samples = samples};
  double passes = 0;

  for (guint i = 0; i < effects->len; i++) {
    QcEffect *effect = effects->pdata[i];
    effect->estimated = TRUE;
    passes += count_passes(graph, find_position(graph, effect));
  }
  if (passes > max_passes)
    return estimate(&task, max_passes, error);
  return measure_largest(&task, INFINITY, error);
}
