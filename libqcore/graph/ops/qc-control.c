/* If, and what it shares with Loop and Scan. */
#include "graph/ops/qc-control.h"

#include "graph/passes/qc-rules.h"
#include "graph/qc-interpreter.h"

/* By the condition's value. */
static const char *const branch_names[] = {"else_branch", "then_branch"};

gboolean
qc_check_subgraph(const QcNode *node, const char *name, guint n_inputs, guint n_outputs,
                  GError **error)
{
  const QcGraph *subgraph = qc_node_get_graph(node, name);

  if (!subgraph)
    return qc_invalid(error, "its %s is missing", name);
  if (subgraph->inputs->len - subgraph->n_captured != n_inputs ||
      subgraph->outputs->len < n_outputs)
    return qc_invalid(error, "its %s must have %u inputs and %u outputs", name, n_inputs,
                      n_outputs);
  return TRUE;
}

GPtrArray *
qc_node_run_subgraph(const QcNode *node, const char *name, QcTensor *const *own,
                     QcTensor *const *inputs, GError **error)
{
  const QcGraph *subgraph = qc_node_get_graph(node, name);
  guint count = subgraph->inputs->len, n_own = count - subgraph->n_captured;
  g_autofree QcTensor **all = g_new(QcTensor *, count);

  for (guint i = 0; i < count; i++)
    all[i] = i < n_own ? own[i] : inputs[node->n_inputs - count + i];
  return qc_graph_interpret(subgraph, all, error);
}

gboolean
qc_read_condition(const QcTensor *tensor, gboolean *condition, GError **error)
{
  QcArray array = qc_tensor_array(tensor);

  *condition = FALSE;
  if (array.dtype != QC_DTYPE_BOOL || qc_shape_count(&array.shape) != 1)
    return qc_invalid(error, "its condition must be one bool");
  *condition = *(const guint8 *)array.data != 0;
  return TRUE;
}

void
qc_shape_keep_common(QcShape *shape, const QcShape *other)
{
  if (shape->rank != other->rank)
    shape->rank = QC_DYNAMIC;
  for (int axis = 0; axis < shape->rank; axis++)
    if (shape->dims[axis] != other->dims[axis])
      shape->dims[axis] = QC_DYNAMIC;
}

gboolean
qc_run_by_evaluating(const QcNode *node, const QcArray *inputs, const QcArray *outputs,
                     GError **error)
{
  g_autoptr(GPtrArray) given = qc_tensor_list_new(node->n_inputs);
  g_autoptr(GPtrArray) results = qc_tensor_list_new(node->n_outputs);

  for (guint i = 0; i < node->n_inputs; i++) {
    if (qc_node_constant(node, i))
      given->pdata[i] = qc_tensor_ref(qc_node_constant(node, i));
    else if (node->inputs[i])
      given->pdata[i] = qc_array_convert(&inputs[i], inputs[i].dtype, error);
    if (node->inputs[i] && !given->pdata[i])
      return FALSE;
  }
  if (!node->op->evaluate(node, (QcTensor **)given->pdata, (QcTensor **)results->pdata, error))
    return FALSE;
  for (guint i = 0; i < node->n_outputs; i++) {
    if (!node->outputs[i])
      continue;
    QcArray result = qc_tensor_array(results->pdata[i]);
    gint64 count = qc_shape_count(&outputs[i].shape);
    if (qc_shape_count(&result.shape) != count)
      return qc_invalid(error, "'%s' does not have the size that was inferred",
                        node->outputs[i]->name);
    qc_convert(outputs[i].data, outputs[i].dtype, result.data, result.dtype, count);
  }
  return TRUE;
}

/* NULL while the condition is not known. */
static const char *
find_taken_branch(const QcNode *node)
{
  const QcTensor *elements = qc_value_elements(node->inputs[0]);
  gboolean condition;

  return elements && qc_read_condition(elements, &condition, NULL) ? branch_names[condition] : NULL;
}

static gboolean
check_if(const QcNode *node, GError **error)
{
  if (qc_node_count_own_inputs(node) != 1)
    return qc_invalid(error, "it must have one input");
  return qc_check_subgraph(node, branch_names[0], 0, node->n_outputs, error) &&
         qc_check_subgraph(node, branch_names[1], 0, node->n_outputs, error);
}

/* A branch that does not fit the shapes is left out: it can only fail, if it is ever taken. */
static gboolean
infer_if(QcNode *node, GError **error)
{
  g_autoptr(GError) cause = NULL;
  gboolean inferred = FALSE;

  if (!check_if(node, error))
    return FALSE;
  for (gsize choice = 0; choice < G_N_ELEMENTS(branch_names); choice++) {
    g_autoptr(QcGraph) branch = qc_node_open_subgraph(node, branch_names[choice]);
    if (!qc_graph_infer_shapes(branch, cause ? NULL : &cause))
      continue;
    for (guint i = 0; i < node->n_outputs; i++) {
      const QcValue *result = branch->outputs->pdata[i];
      QcValue *output = node->outputs[i];
      if (output && inferred) {
        qc_shape_keep_common(&output->shape, &result->shape);
      } else if (output) {
        output->dtype = result->dtype;
        output->shape = result->shape;
      }
    }
    inferred = TRUE;
  }
  if (!inferred)
    g_propagate_error(error, g_steal_pointer(&cause));
  return inferred;
}

gboolean
qc_rule_inline_if(QcGraph *graph, QcNode *node)
{
  const char *taken = qc_node_is(node, "If") ? find_taken_branch(node) : NULL;

  if (taken)
    qc_graph_inline(graph, node, qc_node_get_graph(node, taken));
  return taken != NULL;
}

static gboolean
upgrade_if(QcGraph *graph, QcNode *node, int opset, GError **error)
{
  const char *taken = find_taken_branch(node);

  if (!check_if(node, error))
    return FALSE;
  for (gsize choice = 0; choice < G_N_ELEMENTS(branch_names); choice++) {
    const char *name = branch_names[choice];
    if (taken && name != taken)
      continue;
    g_autoptr(QcGraph) branch = qc_node_open_subgraph(node, name);
    if (!qc_node_upgrade_subgraph(node, name, branch, opset, error))
      return FALSE;
  }
  /* The upgrades of later nodes may need the ranks that only the taken branch shows. */
  qc_rule_inline_if(graph, node);
  return TRUE;
}

static gboolean
evaluate_if(const QcNode *node, QcTensor *const *inputs, QcTensor **outputs, GError **error)
{
  gboolean condition;

  if (!qc_read_condition(inputs[0], &condition, error))
    return FALSE;

  g_autoptr(GPtrArray) results =
      qc_node_run_subgraph(node, branch_names[condition], inputs, inputs, error);
  for (guint i = 0; results && i < node->n_outputs; i++)
    outputs[i] = qc_tensor_ref(results->pdata[i]);
  return results != NULL;
}

const QcOp qc_control_ops[] = {
    {QC_CONTROL_FLOW("If", infer_if, upgrade_if, evaluate_if), .min_inputs = 1},
    {0},
};
