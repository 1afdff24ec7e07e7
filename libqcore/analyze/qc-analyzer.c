#include "analyze/qc-analyzer.h"

#include "analyze/qc-findings.h"
#include "analyze/qc-side.h"
#include "analyze/qc-tasks.h"
#include "base/qc-hash.h"
#include "calibrate/qc-reservoir.h"
#include "experiment/qc-row-order.h"
#include "graph/qc-edit.h"
#include "image/qc-scores.h"
#include "model/qc-model-private.h"
#include "recover/qc-equalize.h"

/* Fewer runs are kept where their inputs and outputs would take more. */
#define MAX_KEPT_BYTES (256 << 20)

/**
 * QcAnalyzer:
 *
 * Runs a float model and its quantized form side by side, and finds out which layers lose the
 * accuracy. Its memory does not grow with the number of samples. For one thread at a time.
 */
struct _QcAnalyzer {
  GObject parent;
  QcFindings *findings; /* NULL once they are in a report */
  QcModel *reference;
  QcSide exact, quantized;
  QcSide row_order; /* runs only if the model has a TopK that orders rows */
  guint threads, effect_samples;
  QcCpuPool *pool;
  GPtrArray *scanners;     /* one for each thread */
  GPtrArray *first_inputs; /* QcTensor */
  GPtrArray *kept;         /* QcKeptRun, by key */
};

G_DEFINE_FINAL_TYPE(QcAnalyzer, qc_analyzer, G_TYPE_OBJECT)

static void
free_run(gpointer data)
{
  QcKeptRun *run = data;

  g_ptr_array_unref(run->inputs);
  g_ptr_array_unref(run->expected);
  g_ptr_array_unref(run->real);
  g_free(run);
}

static void
qc_analyzer_finalize(GObject *object)
{
  QcAnalyzer *self = QC_ANALYZER(object);

  g_clear_pointer(&self->findings, qc_findings_free);
  g_clear_object(&self->reference);
  qc_side_clear(&self->row_order);
  qc_side_clear(&self->exact);
  qc_side_clear(&self->quantized);
  g_clear_pointer(&self->pool, qc_cpu_pool_free);
  g_ptr_array_unref(self->scanners);
  g_clear_pointer(&self->first_inputs, g_ptr_array_unref);
  g_ptr_array_unref(self->kept);
  G_OBJECT_CLASS(qc_analyzer_parent_class)->finalize(object);
}

static void
qc_analyzer_class_init(QcAnalyzerClass *klass)
{
  G_OBJECT_CLASS(klass)->finalize = qc_analyzer_finalize;
}

static void
qc_analyzer_init(QcAnalyzer *self)
{
  self->scanners = g_ptr_array_new_with_free_func((GDestroyNotify)qc_scanner_free);
  self->kept = g_ptr_array_new_with_free_func(free_run);
}

static gboolean
has_name(gconstpointer value, gconstpointer name)
{
  return g_str_equal(((const QcValue *)value)->name, name);
}

/* `theirs` in the order of `ours`: by name if all names are there, and otherwise as they are. */
static GPtrArray *
match_ports(const char *kind, const GPtrArray *ours, GPtrArray *theirs, GError **error)
{
  if (ours->len != theirs->len) {
    g_set_error(error, QC_ERROR, QC_ERROR_MISMATCH, "one has %u %ss, and the other %u", ours->len,
                kind, theirs->len);
    return NULL;
  }

  g_autoptr(GPtrArray) matched = g_ptr_array_new();
  for (guint i = 0, at; i < ours->len; i++)
    if (g_ptr_array_find_with_equal_func(theirs, ((QcValue *)ours->pdata[i])->name, has_name, &at))
      g_ptr_array_add(matched, theirs->pdata[at]);
  if (matched->len < ours->len) {
    g_ptr_array_set_size(matched, 0);
    g_ptr_array_extend(matched, theirs, NULL, NULL);
  }
  for (guint i = 0; i < ours->len; i++) {
    const QcValue *a = ours->pdata[i], *b = matched->pdata[i];
    if (a->dtype != b->dtype) {
      g_set_error(error, QC_ERROR, QC_ERROR_MISMATCH, "%s '%s' is %s in one, and %s in the other",
                  kind, a->name, qc_dtype_name(a->dtype), qc_dtype_name(b->dtype));
      return NULL;
    }
  }
  return g_steal_pointer(&matched);
}

static gboolean
open_sides(QcAnalyzer *self, const char *backend, GError **error)
{
  const QcFindings *findings = self->findings;
  const QcGraph *ours = findings->reference, *theirs = findings->quantized;
  g_autoptr(GPtrArray) inputs = match_ports("input", ours->inputs, theirs->inputs, error);
  g_autoptr(GPtrArray) observed =
      inputs ? match_ports("output", ours->outputs, theirs->outputs, error) : NULL;

  if (!observed ||
      (findings->layers->len == 0 &&
       !qc_fail(error, QC_ERROR_MISMATCH, "no quantized layer has a tensor's name in common"))) {
    g_prefix_error(error, "%s does not seem to be made from %s: ", findings->model_name,
                   findings->reference_name);
    return FALSE;
  }

  g_autoptr(GPtrArray) tensors = g_ptr_array_copy(ours->outputs, NULL, NULL);
  for (guint i = 0; i < findings->pairing.pairs->len; i++) {
    const QcPair *pair = findings->pairing.pairs->pdata[i];
    g_ptr_array_add(tensors, (gpointer)pair->tensor);
    g_ptr_array_add(observed, (gpointer)pair->observed);
  }
  return qc_side_init(&self->exact, ours, ours->inputs, tensors, backend, self->threads, error) &&
         qc_side_init(&self->quantized, theirs, inputs, observed, backend, self->threads, error);
}

static gboolean
check_roles(QcModel *reference, QcModel *model, GError **error)
{
  if (qc_model_is_quantized(reference))
    return qc_fail(
        error, QC_ERROR_MISMATCH,
        "%s: is quantized, but the reference, which comes first, must be the float model",
        reference->name);
  return qc_model_is_quantized(model) ||
         qc_fail(error, QC_ERROR_MISMATCH, "%s: is not quantized", model->name);
}

/**
 * qc_analyzer_new:
 * @reference: a float model
 * @model: the same model quantized, by any tool that keeps the tensors' names
 * @backend: (nullable): a registered name, or "auto" or %NULL
 * @threads: how many to use; 0 for one on each processor
 * @effect_samples: how many samples, at most, each layer's own effect is measured on; 0 for
 *   %QC_DEFAULT_EFFECT_SAMPLES. Each costs about one float run for each layer.
 * @error: return location for an error
 *
 * Returns: (transfer full): an analyzer
 */
QcAnalyzer *
qc_analyzer_new(QcModel *reference, QcModel *model, const char *backend, guint threads,
                guint effect_samples, GError **error)
{
  g_return_val_if_fail(QC_IS_MODEL(reference) && QC_IS_MODEL(model), NULL);

  if (!check_roles(reference, model, error))
    return NULL;
  g_autoptr(QcGraph) scaled = qc_graph_replay_equalization(reference->graph, model->graph, error);
  if (!scaled) {
    g_prefix_error(error, "%s: ", model->name);
    return NULL;
  }

  g_autoptr(QcGraph) single_float = qc_graph_for_one_sample(scaled);
  g_autoptr(QcGraph) single_quantized = qc_graph_for_one_sample(model->graph);
  g_autoptr(QcGraph) order = qc_graph_find_row_order(single_float);
  g_autoptr(QcGraph) ours = qc_graph_pin_row_order(single_float);
  g_autoptr(QcGraph) theirs = qc_graph_pin_row_order(single_quantized);
  g_autoptr(QcAnalyzer) self = g_object_new(QC_TYPE_ANALYZER, NULL);
  self->threads = threads ? threads : g_get_num_processors();
  self->effect_samples = effect_samples ? effect_samples : QC_DEFAULT_EFFECT_SAMPLES;
  self->reference = g_object_ref(reference);
  self->findings = qc_findings_new(ours, theirs);
  self->findings->has_pinned_rows = order->outputs->len > 0;
  self->findings->reference_name = g_strdup(reference->name);
  self->findings->model_name = g_strdup(model->name);
  self->findings->equalized = scaled != reference->graph;
  if (!qc_side_init(&self->row_order, order, order->inputs, order->outputs, "cpu", self->threads,
                    error))
    return NULL;
  if (!open_sides(self, backend, error) || !(self->pool = qc_cpu_pool_new(self->threads, error)))
    return NULL;
  self->findings->device = g_strdup(self->quantized.engine->device);
  for (guint i = 0; i < self->threads; i++)
    g_ptr_array_add(self->scanners, qc_scanner_new(NULL));
  return g_steal_pointer(&self);
}

/**
 * qc_analyzer_get_device:
 * @self: an analyzer
 *
 * Returns: what both models run on, such as "cpu (avx2)"
 */
const char *
qc_analyzer_get_device(QcAnalyzer *self)
{
  return self->quantized.engine->device;
}

static GPtrArray *
copy_outputs(const QcAnalyzer *self, const QcSide *side)
{
  GPtrArray *outputs = g_ptr_array_new_with_free_func((GDestroyNotify)qc_tensor_unref);

  for (guint i = 0; i < self->findings->outputs->len; i++) {
    QcArray array = qc_tensor_array(side->results->pdata[i]);
    g_ptr_array_add(outputs, qc_tensor_from(array.dtype, &array.shape, array.data));
  }
  return outputs;
}

static QcTensor *const *
get_layer_results(const QcAnalyzer *self, const QcSide *side)
{
  return (QcTensor **)side->results->pdata + self->findings->outputs->len;
}

static gboolean
run_both(QcAnalyzer *self, const GPtrArray *inputs, GError **error)
{
  if (!qc_side_run(&self->exact, inputs, error))
    g_prefix_error(error, "%s: ", self->findings->reference_name);
  else if (!qc_side_run(&self->quantized, inputs, error))
    g_prefix_error(error, "%s: ", self->findings->model_name);
  else
    return TRUE;
  return FALSE;
}

static gboolean
compare_layer(gpointer data, guint index, guint thread, GError **error)
{
  const QcAnalyzer *self = data;
  QcLayerError *layer = self->findings->layers->pdata[index];
  const QcPair *pair = layer->pair;
  QcArray exact = qc_tensor_array(get_layer_results(self, &self->exact)[index]);
  QcArray observed = qc_tensor_array(get_layer_results(self, &self->quantized)[index]);

  layer->runs_in_integers =
      qc_side_is_integer(&self->quantized, pair->twin ? pair->twin->outputs[0] : pair->unrounded);
  return qc_layer_error_add(layer, self->scanners->pdata[thread], &exact, &observed, error);
}

static void
count_flip(QcFindings *findings, const QcKeptRun *run)
{
  const QcTensor *scores = qc_scores_find(run->expected);
  gint64 expected, real;
  guint port;

  if (!scores || !g_ptr_array_find(run->expected, scores, &port) ||
      qc_output_is_joined(findings->reference->outputs->pdata[port]))
    return;
  qc_scores_rank(scores, 1, &expected);
  qc_scores_rank(run->real->pdata[port], 1, &real);
  findings->n_classified++;
  findings->n_flips += expected != real;
}

static gsize
count_bytes(const GPtrArray *tensors)
{
  gsize bytes = 0;

  for (guint i = 0; i < tensors->len; i++)
    bytes += g_bytes_get_size(qc_tensor_get_bytes(tensors->pdata[i]));
  return bytes;
}

/* Those with the lowest hashes stay, which spreads them over the data whatever its order. They
 * share one plan, so they must have the first run's shapes. Takes `run`. */
static void
offer(QcAnalyzer *self, QcKeptRun *run)
{
  gsize bytes = count_bytes(run->inputs) + 2 * count_bytes(run->expected);
  guint place = 0;

  for (guint i = 0; i < run->inputs->len; i++) {
    QcArray input = qc_tensor_array(run->inputs->pdata[i]);
    if (!qc_shape_equal(&input.shape, qc_tensor_shape(self->first_inputs->pdata[i]))) {
      free_run(run);
      return;
    }
    run->key =
        qc_hash(run->key, input.data, qc_shape_count(&input.shape) * qc_dtype_size(input.dtype));
  }
  while (place < self->kept->len && ((QcKeptRun *)self->kept->pdata[place])->key < run->key)
    place++;
  g_ptr_array_insert(self->kept, place, run);

  gsize most = MIN(self->effect_samples / run->n_samples, MAX_KEPT_BYTES / MAX(bytes, 1));
  g_ptr_array_set_size(self->kept, CLAMP(most, 1, self->kept->len));
}

/* Appends the indices that the float model's TopK nodes choose. */
static gboolean
add_row_order(QcAnalyzer *self, GPtrArray *inputs, GError **error)
{
  if (!self->findings->has_pinned_rows)
    return TRUE;
  if (!qc_side_run(&self->row_order, inputs, error))
    return FALSE;
  for (guint i = 0; i < self->row_order.results->len; i++) {
    QcArray indices = qc_tensor_array(self->row_order.results->pdata[i]);
    g_ptr_array_add(inputs, qc_tensor_from(indices.dtype, &indices.shape, indices.data));
  }
  return TRUE;
}

static gboolean
add_run(QcAnalyzer *self, const QcFeed *feed, gint64 index, GError **error)
{
  QcFindings *findings = self->findings;
  g_autoptr(GPtrArray) inputs = qc_feed_copy_run(feed, index, error);

  if (!inputs || !add_row_order(self, inputs, error) || !run_both(self, inputs, error) ||
      !qc_run_tasks(self->pool, findings->layers->len, compare_layer, self, error) ||
      !qc_output_errors_add(findings->outputs, self->exact.results, self->quantized.results, error))
    return FALSE;
  findings->n_runs++;
  findings->n_samples += feed->run_samples;
  if (!self->first_inputs)
    self->first_inputs = g_ptr_array_ref(inputs);

  QcKeptRun *run = g_new(QcKeptRun, 1);
  *run = (QcKeptRun){0, feed->run_samples, g_steal_pointer(&inputs),
                     copy_outputs(self, &self->exact), copy_outputs(self, &self->quantized)};
  count_flip(findings, run);
  offer(self, run);
  return TRUE;
}

static gboolean
check_unfinished(const QcAnalyzer *self, GError **error)
{
  return self->findings || qc_fail(error, QC_ERROR_FAILED, "the analysis is finished already");
}

/**
 * qc_analyzer_push:
 * @self: an analyzer
 * @inputs: (array length=n_inputs): a tensor for each input, with any number of samples on axis 0
 * @n_inputs: their number
 * @error: return location for an error
 *
 * Returns: whether both models ran on the samples
 */
gboolean
qc_analyzer_push(QcAnalyzer *self, QcTensor **inputs, gsize n_inputs, GError **error)
{
  g_return_val_if_fail(QC_IS_ANALYZER(self), FALSE);

  g_autoptr(QcFeed) feed = check_unfinished(self, error)
                               ? qc_feed_new(self->row_order.engine->graph, inputs, n_inputs, error)
                               : NULL;
  for (gint64 run = 0; feed && run < feed->n_runs; run++)
    if (!add_run(self, feed, run, error))
      return FALSE;
  return feed != NULL;
}

static gboolean
write_dumps(QcAnalyzer *self, const char *folder, GError **error)
{
  return run_both(self, self->first_inputs, error) &&
         qc_findings_write_dumps(self->findings, get_layer_results(self, &self->exact),
                                 get_layer_results(self, &self->quantized), folder, error);
}

/**
 * qc_analyzer_finish:
 * @self: an analyzer
 * @dump_dir: (type filename) (nullable): a folder for the first sample's tensors and their scales,
 *   as qc_analyze_dumps() reads them
 * @cancellable: (nullable): stops the measuring; the call can then be made again
 * @error: return location for an error
 *
 * Measures each layer's own effect, which takes a while. The analyzer takes no samples afterwards.
 *
 * Returns: (transfer full): the report
 */
QcReport *
qc_analyzer_finish(QcAnalyzer *self, const char *dump_dir, GCancellable *cancellable,
                   GError **error)
{
  g_return_val_if_fail(QC_IS_ANALYZER(self), NULL);

  if (!check_unfinished(self, error))
    return NULL;
  if (self->kept->len == 0) {
    g_set_error(error, QC_ERROR, QC_ERROR_INVALID_DATA, "there were no samples to analyze");
    return NULL;
  }

  if (cancellable)
    g_cancellable_push_current(cancellable);
  gboolean measured =
      qc_findings_measure_effects(self->findings, self->kept, self->threads, cancellable, error) &&
      qc_findings_find_causes(self->findings, error) &&
      qc_findings_try_remedies(self->findings, self->reference, self->kept, self->threads, error);
  if (cancellable)
    g_cancellable_pop_current(cancellable);
  if (!measured || (dump_dir && !write_dumps(self, dump_dir, error)))
    return NULL;
  qc_findings_conclude(self->findings);
  return qc_report_new(g_steal_pointer(&self->findings));
}
