#include "runtime/qc-share.h"

#include "runtime/qc-step.h"

/* A node with its values and its step, and a backend's tables for it. */
#define BYTES_PER_NODE 4096

static gboolean
has_weights(const QcStep *step)
{
  return step->node && (step->kind == QC_STEP_CONV || step->kind == QC_STEP_DEPTHWISE);
}

static gsize
size_of(const QcTensor *tensor)
{
  return g_bytes_get_size(qc_tensor_get_bytes(tensor));
}

/* By the name of the node's result. */
static GHashTable *
index_weights(const QcPlan *plan)
{
  GHashTable *weights = g_hash_table_new(g_str_hash, g_str_equal);

  for (guint i = 0; i < plan->steps->len; i++) {
    const QcStep *step = &g_array_index(plan->steps, QcStep, i);
    if (has_weights(step))
      g_hash_table_insert(weights, step->node->outputs[0]->name, step->conv.weights);
  }
  return weights;
}

/* The constants of the source graph have one address in all its plans. */
static gsize
count_own_constants(const QcGraph *graph, const QcGraph *sibling)
{
  g_autoptr(GHashTable) addresses = g_hash_table_new(NULL, NULL);
  gsize size = 0;

  for (guint i = 0; i < sibling->values->len; i++) {
    const QcValue *value = sibling->values->pdata[i];
    if (value->constant)
      g_hash_table_add(addresses, qc_tensor_array(value->constant).data);
  }
  for (guint i = 0; i < graph->values->len; i++) {
    const QcValue *value = graph->values->pdata[i];
    if (value->constant && g_hash_table_add(addresses, qc_tensor_array(value->constant).data))
      size += size_of(value->constant);
  }
  return size;
}

/* A backend may keep a copy of each, with room for its kernels to read beyond. */
static gsize
count_port_bytes(const QcPlan *plan)
{
  gsize size = 0;

  for (guint i = 0; i < plan->buffers->len; i++) {
    const QcBuffer *buffer = &g_array_index(plan->buffers, QcBuffer, i);
    if (buffer->kind == QC_BUFFER_INPUT)
      size += buffer->size;
  }
  return size;
}

gsize
qc_plan_share_weights(QcPlan *plan, const QcPlan *sibling)
{
  g_autoptr(GHashTable) known = index_weights(sibling);
  gsize size = plan->graph->nodes->len * BYTES_PER_NODE + count_port_bytes(plan) +
               count_own_constants(plan->graph, sibling->graph);

  for (guint i = 0; i < plan->steps->len; i++) {
    QcStep *step = &g_array_index(plan->steps, QcStep, i);
    if (!has_weights(step))
      continue;

    QcTensor *theirs = g_hash_table_lookup(known, step->node->outputs[0]->name);
    if (theirs && qc_tensors_are_equal(step->conv.weights, theirs)) {
      qc_tensor_unref(step->conv.weights);
      step->conv.weights = qc_tensor_ref(theirs);
    } else {
      size += size_of(step->conv.weights);
    }
  }
  return size;
}
