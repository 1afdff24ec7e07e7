#include "analyze/qc-analyzer.h"

#include "analyze/qc-comparison.h"
#include "equalize/qc-gains.h"
#include "equalize/qc-token-scales.h"
#include "experiment/qc-row-order.h"
#include "graph/qc-edit.h"
#include "image/qc-scores.h"
#include "model/qc-model-ports.h"
#include "model/qc-model-private.h"
#include "threads/qc-parallel.h"
#include "threads/qc-processors.h"

#include <math.h>

/* Fewer samples are kept where their largest tensors would take more. */
#define MAX_KEPT_BYTES (256 << 20)
/* What finishing takes besides the layers' own effects, in passes through the network. */
#define OTHER_PASSES 16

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
  QcGraph *float_graph; /* with the quantized model's equalization */
  QcEngine *row_order;  /* runs only if the model has a TopK that orders rows */
  GType backend;
  char *device;
  guint threads, effect_samples;
  GPtrArray *scanners; /* one for each thread */

  QcComparison *comparison; /* for the shapes of `latest_inputs` */
  GPtrArray *first_inputs, *latest_inputs;
  QcReservoir reservoir; /* only samples with the first one's shapes, so that they share plans */
  gint64 samples_per_run;
  double passes_done;
};

G_DEFINE_FINAL_TYPE(QcAnalyzer, qc_analyzer, G_TYPE_OBJECT)

static guint progress_signal;

static void
qc_analyzer_finalize(GObject *object)
{
  QcAnalyzer *self = QC_ANALYZER(object);

  g_clear_pointer(&self->comparison, qc_comparison_free);
  g_clear_pointer(&self->findings, qc_findings_free);
  g_clear_object(&self->reference);
  g_clear_pointer(&self->float_graph, qc_graph_unref);
  g_clear_pointer(&self->row_order, qc_engine_free);
  g_free(self->device);
  g_ptr_array_unref(self->scanners);
  g_clear_pointer(&self->first_inputs, g_ptr_array_unref);
  g_clear_pointer(&self->latest_inputs, g_ptr_array_unref);
  qc_reservoir_clear(&self->reservoir);
  G_OBJECT_CLASS(qc_analyzer_parent_class)->finalize(object);
}

static void
qc_analyzer_class_init(QcAnalyzerClass *klass)
{
  G_OBJECT_CLASS(klass)->finalize = qc_analyzer_finalize;

  /**
   * QcAnalyzer::progress:
   * @self: the analyzer
   * @fraction: how much of the work is done, from 0 to 1
   *
   * Emitted many times by qc_analyzer_finish(), on the thread that calls it.
   */
  progress_signal = g_signal_new("progress", QC_TYPE_ANALYZER, G_SIGNAL_RUN_LAST, 0, NULL, NULL,
                                 NULL, G_TYPE_NONE, 1, G_TYPE_DOUBLE);
}

static void
qc_analyzer_init(QcAnalyzer *self)
{
  self->scanners = g_ptr_array_new_with_free_func((GDestroyNotify)qc_scanner_free);
  qc_reservoir_init(&self->reservoir, 1);
}

static gboolean
has_name(gconstpointer value, gconstpointer name)
{
  return g_str_equal(((const QcValue *)value)->name, name);
}

/* Puts `theirs` in the order of `ours`, if all names are there. */
static gboolean
match_ports(const char *kind, const GPtrArray *ours, GPtrArray *theirs, GError **error)
{
  g_autoptr(GPtrArray) matched = g_ptr_array_new();

  if (ours->len != theirs->len)
    return qc_fail(error, QC_ERROR_MISMATCH, "one has %u %ss, and the other %u", ours->len, kind,
                   theirs->len);
  for (guint i = 0, at; i < ours->len; i++)
    if (g_ptr_array_find_with_equal_func(theirs, ((QcValue *)ours->pdata[i])->name, has_name, &at))
      g_ptr_array_add(matched, theirs->pdata[at]);
  for (guint i = 0; i < ours->len; i++) {
    if (matched->len == ours->len)
      theirs->pdata[i] = matched->pdata[i];
    const QcValue *a = ours->pdata[i], *b = theirs->pdata[i];
    if (a->dtype != b->dtype)
      return qc_fail(error, QC_ERROR_MISMATCH, "%s '%s' is %s in one, and %s in the other", kind,
                     a->name, qc_dtype_name(a->dtype), qc_dtype_name(b->dtype));
  }
  return TRUE;
}

static gboolean
match_graphs(QcAnalyzer *self, QcModel *model, GError **error)
{
  g_autoptr(QcGraph) single = qc_graph_for_one_sample(model->graph);
  g_autoptr(QcGraph) ours = qc_graph_pin_row_order(self->float_graph);
  g_autoptr(QcGraph) theirs = qc_graph_pin_row_order(single);

  if (!match_ports("input", ours->inputs, theirs->inputs, error) ||
      !match_ports("output", ours->outputs, theirs->outputs, error))
    return FALSE;
  self->findings = qc_findings_new(ours, theirs, error);
  if (!self->findings)
    return FALSE;
  if (self->findings->layers->len == 0)
    return qc_fail(error, QC_ERROR_MISMATCH, "no quantized layer has a tensor's name in common");
  return TRUE;
}

static gboolean
open_backend(QcAnalyzer *self, const char *backend, GError **error)
{
  g_autoptr(QcEngine) engine =
      qc_engine_new(self->findings->qdq, backend, self->threads, NULL, error);
  g_autoptr(QcGraph) order = qc_graph_find_row_order(self->float_graph);

  if (!engine)
    return FALSE;
  self->backend = G_OBJECT_TYPE(engine->backend);
  self->device = g_strdup(engine->device);
  self->findings->device = g_strdup(engine->device);
  self->findings->has_pinned_rows = order->outputs->len > 0;
  if (!self->findings->has_pinned_rows)
    return TRUE;
  self->row_order = qc_engine_new(order, "cpu", self->threads, NULL, error);
  return self->row_order != NULL;
}

static gboolean
check_roles(QcModel *reference, QcModel *model, GError **error)
{
  if (qc_model_is_quantized(reference))
    return qc_fail(
        error, QC_ERROR_MISMATCH,
        "%s: is quantized, but the reference, which comes first, must be the float model",
        reference->name);
  if (!qc_model_is_quantized(model))
    return qc_fail(error, QC_ERROR_MISMATCH, "%s: is not quantized", model->name);
  return TRUE;
}

/**
 * qc_analyzer_new:
 * @reference: a float model
 * @model: the same model quantized, by any tool that keeps the tensors' names
 * @backend: (nullable): a registered name, or "auto" or %NULL
 * @threads: how many to use; 0 for one on each processor
 * @effect_samples: how many samples, at most, each layer's own effect is measured on; 0 for
 *   %QC_DEFAULT_EFFECT_SAMPLES. Each costs about 50 float runs.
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
  g_autoptr(QcModel) adapted = qc_model_with_ports_of(reference, model, error);
  if (!adapted)
    return NULL;
  reference = adapted;
  g_autoptr(QcGraph) equalized = qc_graph_replay_gains(reference->graph, model->graph, error);
  g_autoptr(QcGraph) scaled =
      equalized ? qc_graph_replay_token_scales(equalized, model->graph, error) : NULL;
  if (!scaled) {
    g_prefix_error(error, "%s: ", model->name);
    return NULL;
  }

  g_autoptr(QcAnalyzer) self = g_object_new(QC_TYPE_ANALYZER, NULL);
  self->threads = qc_resolve_threads(threads);
  self->effect_samples = effect_samples ? effect_samples : QC_DEFAULT_EFFECT_SAMPLES;
  self->reference = g_object_ref(reference);
  self->float_graph = qc_graph_for_one_sample(scaled);
  if (!match_graphs(self, model, error)) {
    g_prefix_error(error, "%s does not seem to be made from %s: ", model->name, reference->name);
    return NULL;
  }
  self->findings->reference_name = g_strdup(reference->name);
  self->findings->model_name = g_strdup(model->name);
  self->findings->filters_rows = qc_graph_filters_rows(self->float_graph);
  self->findings->equalized = scaled != reference->graph;
  if (!open_backend(self, backend, error))
    return NULL;
  if (!self->findings->filters_rows &&
      !qc_task_error_init(&self->findings->task, reference, model, error))
    return NULL;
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
  return self->device;
}

typedef struct {
  const QcAnalyzer *analyzer;
  QcLayerError **layers;
  QcTensor *const *reference, *const *quantized;
} LayerTensors;

static gboolean
add_layer(gpointer data, guint index, guint thread, GError **error)
{
  const LayerTensors *tensors = data;
  QcArray reference = qc_tensor_array(tensors->reference[index]);
  QcArray quantized = qc_tensor_array(tensors->quantized[index]);

  return qc_layer_error_add(tensors->layers[index], tensors->analyzer->scanners->pdata[thread],
                            &reference, &quantized, error);
}

static gboolean
add_layers(gpointer data, guint first, guint count, QcTensor *const *reference,
           QcTensor *const *quantized, GError **error)
{
  const QcAnalyzer *self = data;
  LayerTensors tensors = {.analyzer = self,
                          .layers = (QcLayerError **)self->findings->layers->pdata + first,
                          .reference = reference,
                          .quantized = quantized};

  return qc_parallel_map(self->threads, count, add_layer, &tensors, g_cancellable_get_current(),
                         error);
}

static void
count_flip(QcFindings *findings, GPtrArray *expected, const GPtrArray *actual)
{
  const QcTensor *scores = qc_scores_find(expected);
  gint64 expected_class, actual_class;
  guint port;

  if (findings->task.decoder &&
      qc_tensor_decoder_get_task(findings->task.decoder) != QC_TASK_CLASSIFY)
    return;
  if (!scores || !g_ptr_array_find(expected, scores, &port) ||
      qc_output_is_joined(findings->reference->outputs->pdata[port]))
    return;
  qc_scores_rank(scores, 1, &expected_class);
  qc_scores_rank(actual->pdata[port], 1, &actual_class);
  findings->n_classified++;
  findings->n_flips += expected_class != actual_class;
}

static gboolean
have_same_shapes(const GPtrArray *a, const GPtrArray *b)
{
  for (guint i = 0; i < MIN(a->len, b->len); i++)
    if (!qc_shape_equal(qc_tensor_shape(a->pdata[i]), qc_tensor_shape(b->pdata[i])))
      return FALSE;
  return TRUE;
}

static gboolean
prepare_comparison(QcAnalyzer *self, GPtrArray *inputs, GError **error)
{
  if (self->comparison && have_same_shapes(inputs, self->latest_inputs))
    return TRUE;
  g_clear_pointer(&self->comparison, qc_comparison_free);
  g_clear_pointer(&self->latest_inputs, g_ptr_array_unref);
  self->latest_inputs = g_ptr_array_ref(inputs);
  self->comparison = qc_comparison_new(self->findings, inputs, self->backend, self->threads, error);
  return self->comparison != NULL;
}

/* The sample's tensors, and then the indices that the float model's TopK nodes choose for it. */
static GPtrArray *
append_row_order(QcAnalyzer *self, GPtrArray *sample, GError **error)
{
  if (!self->row_order)
    return g_ptr_array_ref(sample);

  GPtrArray *inputs = qc_engine_run(self->row_order, (QcTensor **)sample->pdata, sample->len,
                                    g_cancellable_get_current(), error);
  for (guint i = 0; inputs && i < sample->len; i++)
    g_ptr_array_insert(inputs, (int)i, qc_tensor_ref(sample->pdata[i]));
  return inputs;
}

static gboolean
add_outputs(QcFindings *findings, const char *name, const GPtrArray *inputs, GPtrArray *expected,
            const GPtrArray *actual, GError **error)
{
  g_autoptr(GArray) errors = qc_output_errors_new(findings->reference, TRUE);

  if (!qc_output_errors_add(errors, expected, actual, error))
    return FALSE;
  qc_output_errors_merge(findings->outputs, errors);
  count_flip(findings, expected, actual);
  if (!findings->task.evaluator)
    return TRUE;
  return qc_task_error_add(&findings->task, name, inputs, expected, actual,
                           qc_output_errors_noise(errors), error);
}

static gboolean
add_run(QcAnalyzer *self, const QcFeed *feed, gint64 index, const char *name, GError **error)
{
  QcFindings *findings = self->findings;
  g_autoptr(GPtrArray) sample = qc_feed_copy_run(feed, index, error);
  g_autoptr(GPtrArray) inputs = sample ? append_row_order(self, sample, error) : NULL;
  g_autoptr(GPtrArray) expected = g_ptr_array_new_with_free_func((GDestroyNotify)qc_tensor_unref);
  g_autoptr(GPtrArray) actual = g_ptr_array_new_with_free_func((GDestroyNotify)qc_tensor_unref);

  /* Decoders take one sample, so a fixed batch that cannot be taken apart has no task. */
  if (feed->run_samples > 1 || feed->copies > 1)
    qc_task_error_clear(&findings->task);
  if (!inputs || !prepare_comparison(self, inputs, error))
    return FALSE;
  if (!qc_comparison_run(self->comparison, inputs, add_layers, self, expected, actual, error) ||
      !add_outputs(findings, name, sample, expected, actual, error))
    return FALSE;
  findings->n_runs++;
  findings->n_samples += feed->run_samples;

  if (!self->first_inputs) {
    /* A cut through the network crosses about two tensors. */
    gint64 bytes = 2 * MAX(qc_comparison_get_largest_bytes(self->comparison), 1);
    gint64 limit = MIN(self->effect_samples / feed->run_samples, MAX_KEPT_BYTES / bytes);
    self->first_inputs = g_ptr_array_ref(inputs);
    self->samples_per_run = feed->run_samples;
    self->reservoir.limit = MAX(limit, 1);
  }
  if (have_same_shapes(sample, self->first_inputs))
    qc_reservoir_offer(&self->reservoir, sample);
  return TRUE;
}

static gboolean
check_unfinished(const QcAnalyzer *self, GError **error)
{
  if (!self->findings)
    return qc_fail(error, QC_ERROR_FAILED, "the analysis is finished already");
  return TRUE;
}

/**
 * qc_analyzer_push:
 * @self: an analyzer
 * @inputs: (array length=n_inputs): a tensor for each input, with any number of samples on axis 0
 * @n_inputs: their number
 * @error: return location for an error
 *
 * To be able to stop a long run, call g_cancellable_push_current() first. The sample that was
 * running may then count for some layers only.
 *
 * Returns: whether both models ran on the samples
 */
gboolean
qc_analyzer_push(QcAnalyzer *self, QcTensor **inputs, gsize n_inputs, GError **error)
{
  return qc_analyzer_push_named(self, inputs, n_inputs, NULL, error);
}

/**
 * qc_analyzer_push_named:
 * @self: an analyzer
 * @inputs: (array length=n_inputs): as for qc_analyzer_push()
 * @n_inputs: their number
 * @name: (nullable): what the report calls the sample, if it is among the worst
 * @error: return location for an error
 *
 * Returns: whether both models ran on the samples
 */
gboolean
qc_analyzer_push_named(QcAnalyzer *self, QcTensor **inputs, gsize n_inputs, const char *name,
                       GError **error)
{
  g_return_val_if_fail(QC_IS_ANALYZER(self), FALSE);

  if (!check_unfinished(self, error))
    return FALSE;
  g_autoptr(QcFeed) feed = qc_feed_new(self->float_graph, inputs, n_inputs, error);
  for (gint64 run = 0; feed && run < feed->n_runs; run++)
    if (!add_run(self, feed, run, feed->n_runs == 1 ? name : NULL, error))
      return FALSE;
  return feed != NULL;
}

/* How many trials advice takes is not known ahead, so the last fifth is approached ever slower. */
static void
report_progress(double passes, gpointer data)
{
  QcAnalyzer *self = data;
  double foreseen = MIN(self->findings->layers->len, QC_EFFECT_PASSES) + OTHER_PASSES;

  self->passes_done += passes;
  double done = self->passes_done / foreseen;
  g_signal_emit(self, progress_signal, 0, done < 1 ? 0.8 * done : 1 - 0.2 / pow(done, 4));
}

static gboolean
run_experiments(QcAnalyzer *self, GError **error)
{
  QcFindings *findings = self->findings;
  g_auto(QcExperiment) experiment = {.threads = self->threads,
                                     .by_channel = TRUE,
                                     .on_progress = report_progress,
                                     .user_data = self};

  g_clear_pointer(&self->comparison, qc_comparison_free);
  self->passes_done = 0;
  findings->n_effect_samples = self->reservoir.samples->len * self->samples_per_run;
  if (!qc_experiment_start(&experiment, self->float_graph, &self->reservoir, error))
    return FALSE;
  if (!qc_findings_measure_effects(findings, &experiment, error))
    return FALSE;
  if (!qc_findings_find_causes(findings, error))
    return FALSE;
  return qc_findings_try_remedies(findings, self->reference, &experiment, error);
}

static gboolean
write_dumps(QcAnalyzer *self, const char *folder, GError **error)
{
  return prepare_comparison(self, self->first_inputs, error) &&
         qc_comparison_write_dumps(self->comparison, self->findings->pairing.pairs,
                                   self->first_inputs, folder, error);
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
  if (!self->first_inputs) {
    g_set_error(error, QC_ERROR, QC_ERROR_INVALID_DATA, "there were no samples to analyze");
    return NULL;
  }

  if (cancellable)
    g_cancellable_push_current(cancellable);
  gboolean done = run_experiments(self, error);
  if (done && dump_dir)
    done = write_dumps(self, dump_dir, error);
  if (cancellable)
    g_cancellable_pop_current(cancellable);
  if (!done)
    return NULL;

  g_clear_pointer(&self->comparison, qc_comparison_free);
  qc_findings_conclude(self->findings);
  g_signal_emit(self, progress_signal, 0, 1.0);
  return qc_report_new(g_steal_pointer(&self->findings));
}
