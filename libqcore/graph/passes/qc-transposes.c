/* Cancels transpositions. A region is a connected set of nodes that can work in any axis order,
 * with their values. Changing its order adds a transposition at each edge, which merges with any
 * that is there already; that is done when fewer are left. */
#include "graph/passes/qc-rules.h"

/* The cost of a transposition that moves elements. One that only moves axes of size 1 costs 1. */
#define MOVING_COST (1 << 16)

typedef struct {
  QcGraph *graph;
  int rank;
  int perm[QC_MAX_RANK], place[QC_MAX_RANK]; /* to the new order, and back */
  GPtrArray *values, *nodes;
  GHashTable *members; /* both of those; a value maps to its reordered form once it has one */
} Region;

static gint64
cost_of(const QcShape *input, const int *perm)
{
  gboolean identity = TRUE;

  for (int axis = 0, last = -1; axis < input->rank; axis++) {
    identity &= perm[axis] == axis;
    if (input->dims[perm[axis]] != 1 && perm[axis] < last)
      return MOVING_COST;
    last = input->dims[perm[axis]] != 1 ? perm[axis] : last;
  }
  return !identity;
}

static gboolean
read_transpose(const QcNode *node, int *perm)
{
  if (!node || node->op->kind != QC_OP_TRANSPOSE || node->inputs[0]->shape.rank < 0)
    return FALSE;
  qc_node_get_permutation(node, perm);
  return TRUE;
}

gboolean
qc_node_keeps_order(const QcNode *node)
{
  int perm[QC_MAX_RANK] = {0};

  return node->op->kind == QC_OP_RESHAPE ||
         (read_transpose(node, perm) && cost_of(&node->inputs[0]->shape, perm) < MOVING_COST);
}

static void
compose(const int *first, const int *second, int rank, int *both)
{
  for (int axis = 0; axis < rank; axis++)
    both[axis] = first[second[axis]];
}

static void
set_permutation(QcNode *node, const int *perm, int rank)
{
  gint64 listed[QC_MAX_RANK];

  for (int axis = 0; axis < rank; axis++)
    listed[axis] = perm[axis];
  qc_node_set_ints(node, "perm", listed, rank);
}

gboolean
qc_rule_merge_transposes(QcGraph *graph, QcNode *node)
{
  const QcNode *previous = node->inputs[0]->producer;
  int first[QC_MAX_RANK] = {0}, second[QC_MAX_RANK] = {0}, both[QC_MAX_RANK] = {0};
  int rank = node->inputs[0]->shape.rank;

  if (!read_transpose(node, second) || !read_transpose(previous, first))
    return FALSE;
  compose(first, second, rank, both);
  set_permutation(node, both, rank);
  qc_node_set_input(node, 0, previous->inputs[0]);
  return TRUE;
}

gboolean
qc_rule_share_transpose(QcGraph *graph, QcNode *node)
{
  const GPtrArray *siblings = node->inputs[0]->consumers;
  int perm[QC_MAX_RANK] = {0}, other[QC_MAX_RANK] = {0};

  if (!read_transpose(node, perm) || qc_graph_is_output(graph, node->outputs[0]))
    return FALSE;
  for (guint i = 0; i < siblings->len; i++) {
    const QcNode *sibling = siblings->pdata[i];
    if (sibling->id < node->id && read_transpose(sibling, other) &&
        memcmp(perm, other, sizeof perm) == 0) {
      qc_value_redirect_uses(node->outputs[0], sibling->outputs[0]);
      qc_node_detach(node);
      return TRUE;
    }
  }
  return FALSE;
}

/* Whether an input has the region's axes, as opposed to being a parameter or one number. */
static gboolean
is_data(const QcNode *node, guint index)
{
  if (!node->inputs[index])
    return FALSE;
  if (qc_op_is_pointwise(node->op))
    return qc_shape_count(&node->inputs[index]->shape) != 1;
  return index == 0 || node->op->kind == QC_OP_CONCAT;
}

static gboolean
can_reorder(const QcNode *node, int rank)
{
  if (!node || !(node->op->permute || qc_op_is_pointwise(node->op)))
    return FALSE;
  for (guint i = 0; i < node->n_inputs; i++) {
    const QcValue *input = node->inputs[i];
    if (input && !input->constant &&
        (is_data(node, i) ? input->shape.rank != rank : node->op->permute != NULL))
      return FALSE;
  }
  return node->outputs[0]->shape.rank == rank && qc_shape_count(&node->outputs[0]->shape) != 1;
}

static void
enlist(Region *region, GPtrArray *list, gpointer member)
{
  if (member && g_hash_table_add(region->members, member))
    g_ptr_array_add(list, member);
}

static void
take_node(Region *region, QcNode *node)
{
  if (g_hash_table_contains(region->members, node) || !can_reorder(node, region->rank))
    return;
  enlist(region, region->nodes, node);
  for (guint i = 0; i < node->n_inputs; i++)
    if (is_data(node, i) && !node->inputs[i]->constant)
      enlist(region, region->values, node->inputs[i]);
  for (guint i = 0; i < node->n_outputs; i++)
    enlist(region, region->values, node->outputs[i]);
}

static void
flood(Region *region, QcValue *seed)
{
  enlist(region, region->values, seed);
  for (guint i = 0; i < region->values->len; i++) {
    const QcValue *value = region->values->pdata[i];
    take_node(region, value->producer);
    for (guint use = 0; use < value->consumers->len; use++)
      take_node(region, value->consumers->pdata[use]);
  }
}

/* How the cost of the transpositions at one value would change. */
static gint64
change_at(const Region *region, const QcValue *value)
{
  gboolean inside = g_hash_table_contains(region->members, value->producer);
  gboolean old_order_needed = qc_graph_is_output(region->graph, value);
  int perm[QC_MAX_RANK] = {0}, both[QC_MAX_RANK] = {0};
  QcShape reordered = value->shape;
  gint64 change = 0;

  for (int axis = 0; axis < region->rank; axis++)
    reordered.dims[axis] = value->shape.dims[region->perm[axis]];
  for (guint use = 0; use < value->consumers->len; use++) {
    const QcNode *consumer = value->consumers->pdata[use];
    if (inside && read_transpose(consumer, perm)) {
      compose(region->place, perm, region->rank, both);
      change += cost_of(&reordered, both) - cost_of(&value->shape, perm);
    } else {
      old_order_needed |= !g_hash_table_contains(region->members, consumer);
    }
  }
  if (inside)
    return change + (old_order_needed ? cost_of(&reordered, region->place) : 0);
  if (!read_transpose(value->producer, perm))
    return cost_of(&value->shape, region->perm);

  const QcShape *source = &value->producer->inputs[0]->shape;
  compose(perm, region->perm, region->rank, both);
  return cost_of(source, both) - (old_order_needed ? 0 : cost_of(source, perm));
}

static QcNode *
add_transpose(const Region *region, QcValue *input, const int *perm)
{
  QcNode *node =
      qc_graph_derive_node(region->graph, "Transpose", input->name, "transposed", input, NULL);

  set_permutation(node, perm, region->rank);
  return node;
}

static QcValue *
reorder_input(Region *region, QcValue *input)
{
  if (input->constant) {
    QcShape shape = {region->rank, {1, 1, 1, 1, 1, 1, 1, 1}};
    memcpy(shape.dims + shape.rank - input->shape.rank, input->shape.dims,
           input->shape.rank * sizeof *shape.dims);
    g_autoptr(QcTensor) tensor = qc_tensor_reshaped(input->constant, &shape);
    return add_transpose(region, qc_graph_add_constant(region->graph, input->name, tensor),
                         region->perm)
        ->outputs[0];
  }
  if (g_hash_table_lookup(region->members, input) == input)
    g_hash_table_insert(region->members, input,
                        add_transpose(region, input, region->perm)->outputs[0]);
  return g_hash_table_lookup(region->members, input);
}

/* Each node gets transpositions at its inputs and outputs; a sweep merges and drops those that
 * meet. */
static void
reorder(Region *region)
{
  for (guint i = 0; i < region->nodes->len; i++) {
    QcNode *node = region->nodes->pdata[i];
    if (node->op->permute)
      node->op->permute(region->graph, node, region->place);
    for (guint port = 0; port < node->n_inputs; port++)
      if (is_data(node, port))
        qc_node_set_input(node, port, reorder_input(region, node->inputs[port]));
    for (guint port = 0; port < node->n_outputs; port++)
      set_permutation(qc_graph_append_node(region->graph, node, port, "Transpose", "restored"),
                      region->place, region->rank);
  }
}

/* Two regions that share a value or a transposition would each count on the other staying put. */
static gboolean
claim(const Region *region, GHashTable *claimed)
{
  for (guint pass = 0; pass < 2; pass++) {
    for (guint i = 0; i < region->values->len; i++) {
      const QcValue *value = region->values->pdata[i];
      for (guint use = 0; use <= value->consumers->len; use++) {
        QcNode *node = use > 0 ? value->consumers->pdata[use - 1] : value->producer;
        if (pass == 0 && g_hash_table_contains(claimed, node))
          return FALSE;
        if (pass == 1 && node)
          g_hash_table_add(claimed, node);
      }
    }
  }
  return TRUE;
}

static void
free_region(gpointer data)
{
  Region *region = data;

  g_hash_table_unref(region->members);
  g_ptr_array_unref(region->nodes);
  g_ptr_array_unref(region->values);
  g_free(region);
}

/* Tries to reorder the region after a transposition, or the one before, so that it cancels. */
static Region *
plan_region(QcGraph *graph, const QcNode *transpose, gboolean after, GHashTable *claimed)
{
  Region *region = g_new(Region, 1);
  gint64 change = 0;

  *region = (Region){graph, transpose->inputs[0]->shape.rank, .values = g_ptr_array_new(),
                     .nodes = g_ptr_array_new(), .members = g_hash_table_new(NULL, NULL)};
  int *given = after ? region->place : region->perm,
      *inverse = after ? region->perm : region->place;
  qc_node_get_permutation(transpose, given);
  for (int axis = 0; axis < region->rank; axis++)
    inverse[given[axis]] = axis;
  flood(region, after ? transpose->outputs[0] : transpose->inputs[0]);
  for (guint i = 0; i < region->values->len; i++)
    change += change_at(region, region->values->pdata[i]);
  if (region->nodes->len > 0 && change < 0 && claim(region, claimed))
    return region;
  free_region(region);
  return NULL;
}

gboolean
qc_graph_move_transposes(QcGraph *graph)
{
  g_autoptr(GPtrArray) regions = g_ptr_array_new_with_free_func(free_region);
  g_autoptr(GHashTable) claimed = g_hash_table_new(NULL, NULL);
  int perm[QC_MAX_RANK] = {0};

  for (guint i = 0; i < 2 * graph->nodes->len; i++) {
    QcNode *node = graph->nodes->pdata[i / 2];
    if (!read_transpose(node, perm) || g_hash_table_contains(claimed, node))
      continue;
    Region *region = plan_region(graph, node, i % 2 == 0, claimed);
    if (region)
      g_ptr_array_add(regions, region);
  }
  for (guint i = 0; i < regions->len; i++)
    reorder(regions->pdata[i]);
  return regions->len > 0;
}
