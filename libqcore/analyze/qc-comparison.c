#include "analyze/qc-comparison.h"

/* Of the float tensors that one segment hands over, unless it has only one. */
#define MAX_SEGMENT_BYTES (96 << 20)

/* The two networks' segments that give the tensors of some consecutive pairs. */
typedef struct {
  guint first, count;
  QcSegment *reference, *quantized;
} Stage;

struct _QcComparison {
  QcFindings *findings;
  GType backend;
  guint threads;
  GArray *stages;
  gint64 largest_bytes;
};

static void
clear_stage(gpointer data)
{
  qc_segment_free(((Stage *)data)->reference);
  qc_segment_free(((Stage *)data)->quantized);
}

void
qc_comparison_free(QcComparison *self)
{
  g_array_unref(self->stages);
  g_free(self);
}

/* The last segment also runs the rest of the network, so that its outputs cross the final cut. */
static QcSegment *
cut_segment(QcCut *cut, const GPtrArray *values, const Stage *stage)
{
  g_autoptr(GPtrArray) wanted = g_ptr_array_new();

  for (guint i = 0; i < stage->count; i++)
    g_ptr_array_add(wanted, values->pdata[stage->first + i]);
  if (stage->first + stage->count == values->len)
    g_ptr_array_extend(wanted, cut->graph->outputs, NULL, NULL);
  return qc_cut_advance(cut, wanted, 0, G_MAXINT64);
}

static void
await(QcCut *cut, GPtrArray *values, const char *name)
{
  QcValue *value = qc_graph_find_value(cut->graph, name);

  cut->awaited[value->id] = TRUE;
  g_ptr_array_add(values, value);
}

QcComparison *
qc_comparison_new(QcFindings *findings, const GPtrArray *inputs, GType backend, guint threads,
                  GError **error)
{
  const GPtrArray *pairs = findings->pairing.pairs;
  g_autoptr(QcCut) reference = qc_cut_new(findings->reference, inputs, error);
  g_autoptr(QcCut) quantized = reference ? qc_cut_new(findings->qdq, inputs, error) : NULL;
  g_autoptr(GPtrArray) floats = g_ptr_array_new();
  g_autoptr(GPtrArray) integers = g_ptr_array_new();

  if (!quantized) {
    g_prefix_error(error, "%s: ", reference ? findings->model_name : findings->reference_name);
    return NULL;
  }
  for (guint i = 0; i < pairs->len; i++) {
    const QcPair *pair = pairs->pdata[i];
    await(reference, floats, pair->tensor->name);
    await(quantized, integers, pair->params ? pair->params->quantized_name : pair->result->name);
  }

  QcComparison *self = g_new0(QcComparison, 1);
  self->findings = findings;
  self->backend = backend;
  self->threads = threads;
  self->stages = g_array_new(FALSE, FALSE, sizeof(Stage));
  g_array_set_clear_func(self->stages, clear_stage);
  for (Stage stage = {0}; stage.first < pairs->len; stage.first += stage.count) {
    gint64 total = 0;
    for (stage.count = 0; stage.first + stage.count < pairs->len; stage.count++) {
      gint64 bytes = reference->bytes[((QcValue *)floats->pdata[stage.first + stage.count])->id];
      total += bytes;
      if (stage.count > 0 && total > MAX_SEGMENT_BYTES)
        break;
      self->largest_bytes = MAX(self->largest_bytes, bytes);
    }
    stage.reference = cut_segment(reference, floats, &stage);
    stage.quantized = cut_segment(quantized, integers, &stage);
    g_array_append_val(self->stages, stage);
  }
  return self;
}

gint64
qc_comparison_get_largest_bytes(const QcComparison *self)
{
  return self->largest_bytes;
}

/* The engine's latest plan tells. */
static void
note_integer_nodes(QcFindings *findings, QcEngine *engine)
{
  const QcPlan *plan = ((QcRunner *)g_queue_peek_head(&engine->runners))->plan;

  for (guint i = 0; i < plan->graph->nodes->len; i++)
    if (plan->node_is_integer[i])
      g_hash_table_add(findings->integer_nodes,
                       g_strdup(((QcNode *)plan->graph->nodes->pdata[i])->name));
}

static GPtrArray *
run_segment(QcComparison *self, QcSegment *segment, GHashTable *tensors, gboolean is_quantized,
            GError **error)
{
  QcFindings *findings = self->findings;
  GPtrArray *results = NULL;

  if (qc_segment_open(segment, self->backend, self->threads, error))
    results = qc_segment_run(segment, tensors, g_cancellable_get_current(), error);
  if (!results) {
    g_prefix_error(error, "%s: ", is_quantized ? findings->model_name : findings->reference_name);
    return NULL;
  }
  if (is_quantized && findings->n_runs == 0)
    note_integer_nodes(findings, segment->engine);
  /* Each engine has working memory of its own. */
  if (self->stages->len > 1)
    g_clear_pointer(&segment->engine, qc_engine_free);
  return results;
}

gboolean
qc_comparison_run(QcComparison *self, const GPtrArray *inputs, QcPairsFunc func, gpointer data,
                  GPtrArray *expected, GPtrArray *actual, GError **error)
{
  g_autoptr(GHashTable) floats = qc_graph_name_inputs(self->findings->reference, inputs);
  g_autoptr(GHashTable) integers = qc_graph_name_inputs(self->findings->qdq, inputs);

  for (guint i = 0; i < self->stages->len; i++) {
    const Stage *stage = &g_array_index(self->stages, Stage, i);
    g_autoptr(GPtrArray) reference = run_segment(self, stage->reference, floats, FALSE, error);
    g_autoptr(GPtrArray) quantized =
        reference ? run_segment(self, stage->quantized, integers, TRUE, error) : NULL;
    if (!quantized || !func(data, stage->first, stage->count, (QcTensor **)reference->pdata,
                            (QcTensor **)quantized->pdata, error))
      return FALSE;

    gboolean has_outputs = expected && i + 1 == self->stages->len;
    for (guint port = 0; has_outputs && port < self->findings->outputs->len; port++) {
      g_ptr_array_add(expected, qc_tensor_ref(reference->pdata[stage->count + port]));
      g_ptr_array_add(actual, qc_tensor_ref(quantized->pdata[stage->count + port]));
    }
  }
  return TRUE;
}
