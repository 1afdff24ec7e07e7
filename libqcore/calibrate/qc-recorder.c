#include "calibrate/qc-recorder.h"

#include "base/qc-error.h"
#include "calibrate/qc-observed.h"
#include "calibrate/qc-scanner.h"
#include "runtime/qc-engine.h"

#include <math.h>

typedef struct {
  GMutex lock;
  QcDistribution *distribution;
} Record;

struct _QcRecorder {
  QcEngine *engine;
  GMutex lock;
  GHashTable *records;  /* a tensor's name to its Record */
  QcStatistics *shapes; /* only its input shapes are used */
  QcVariety variety;
  GAsyncQueue *idle_scanners;
};

typedef struct {
  QcRecorder *recorder;
  const GArray *probes;
  guint next_probe;
  QcScanner *scanner;
} Pass;

static void
free_record(gpointer data)
{
  Record *record = data;

  g_mutex_clear(&record->lock);
  qc_distribution_unref(record->distribution);
  g_free(record);
}

QcRecorder *
qc_recorder_new(QcGraph *graph, const char *backend, QcNeeds needs, GError **error)
{
  g_autoptr(GHashTable) observed = qc_graph_list_observed(graph, needs);
  QcEngine *engine = qc_engine_new(graph, backend, 1, observed, error);

  if (!engine)
    return NULL;
  QcRecorder *self = g_new0(QcRecorder, 1);
  self->engine = engine;
  self->records = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_record);
  self->shapes = qc_statistics_new(0, NULL);
  self->idle_scanners = g_async_queue_new_full((GDestroyNotify)qc_scanner_free);
  g_mutex_init(&self->lock);
  return self;
}

void
qc_recorder_free(QcRecorder *self)
{
  g_async_queue_unref(self->idle_scanners);
  qc_statistics_unref(self->shapes);
  g_hash_table_unref(self->records);
  g_mutex_clear(&self->lock);
  qc_engine_free(self->engine);
  g_free(self);
}

const QcGraph *
qc_recorder_get_graph(const QcRecorder *self)
{
  return self->engine->graph;
}

static Record *
find_record(QcRecorder *self, const QcProbe *probe)
{
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&self->lock);
  Record *record = g_hash_table_lookup(self->records, probe->value->name);

  if (!record) {
    record = g_new(Record, 1);
    g_mutex_init(&record->lock);
    record->distribution = qc_distribution_new(probe->view.shape.dims[1]);
    g_hash_table_insert(self->records, g_strdup(probe->value->name), record);
  }
  return record;
}

static gboolean
fail_on(const QcProbe *probe, GError **error)
{
  return qc_fail(error, QC_ERROR_INVALID_DATA, "tensor '%s' holds NaN or infinity",
                 probe->value->name);
}

static gboolean
scan_probes(int step, gpointer const *bases, gpointer user_data, GError **error)
{
  Pass *pass = user_data;

  for (; pass->next_probe < pass->probes->len; pass->next_probe++) {
    const QcProbe *probe = &g_array_index(pass->probes, QcProbe, pass->next_probe);
    if (probe->step > step)
      break;
    Record *record = find_record(pass->recorder, probe);
    if (!qc_scanner_add(pass->scanner, qc_view_data(&probe->view, bases), probe->view.shape.dims[0],
                        probe->view.strides[0], record->distribution, &record->lock))
      return fail_on(probe, error);
  }
  return TRUE;
}

static gboolean
run_and_scan(QcRecorder *self, QcRunner *runner, const gconstpointer *inputs, GPtrArray *outputs,
             GError **error)
{
  QcScanner *scanner = g_async_queue_try_pop(self->idle_scanners);
  Pass pass = {self, runner->plan->probes, 0, scanner ? scanner : qc_scanner_new(NULL)};
  gboolean done = qc_runner_run(runner, inputs, outputs, 0, 1, scan_probes, &pass, error);

  g_async_queue_push(self->idle_scanners, pass.scanner);
  return done;
}

/* What a QcScanner would have made of the same values. */
static QcDistribution *
distribution_of(const QcScan *scan, const QcShape *shape)
{
  QcDistribution *result = qc_distribution_new(shape->dims[1]);

  result->exponent = qc_exponent_for(scan->peak);
  result->count = result->zeros = qc_shape_count(shape);
  result->n_peaks = 1;
  result->peaks = qc_sum_from(scan->peak);
  for (int bin = 0; bin < QC_N_BINS; bin++) {
    result->bins[bin] = scan->bins[bin];
    result->zeros -= scan->bins[bin];
  }
  for (guint i = 0; i < result->n_channels; i++) {
    const QcScanChannel *channel = &scan->channels[i];
    double sum = ldexp((double)channel->sum, result->exponent - QC_FINE_BITS);
    /* Adding 0 makes -0 into 0. */
    result->channels[i] = (QcChannel){qc_sum_from(sum), channel->min + 0.0f, channel->max + 0.0f};
    result->min = MIN(result->min, result->channels[i].min);
    result->max = MAX(result->max, result->channels[i].max);
  }
  return result;
}

static gboolean
collect_scans(QcRecorder *self, const QcRunner *runner, GError **error)
{
  for (guint i = 0; i < runner->plan->probes->len; i++) {
    const QcProbe *probe = &g_array_index(runner->plan->probes, QcProbe, i);
    g_autofree QcScanChannel *channels = g_new(QcScanChannel, probe->view.shape.dims[1]);
    QcScan scan = {.channels = channels};

    QC_BACKEND_GET_CLASS(self->engine->backend)->read_scan(runner->executor, i, &scan);
    if (!isfinite(scan.peak))
      return fail_on(probe, error);

    Record *record = find_record(self, probe);
    g_autoptr(QcDistribution) sample = distribution_of(&scan, &probe->view.shape);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&record->lock);
    qc_distribution_add(record->distribution, sample);
  }
  return TRUE;
}

gboolean
qc_recorder_run(QcRecorder *self, const QcFeed *feed, gint64 run, GError **error)
{
  g_autoptr(QcRunner) runner = qc_engine_borrow(self->engine, feed->shapes, error);
  g_autoptr(GPtrArray) outputs = runner ? qc_runner_alloc_outputs(runner, 1, error) : NULL;

  if (!outputs)
    return FALSE;
  g_mutex_lock(&self->lock);
  qc_statistics_note_shapes(self->shapes, feed->shapes, feed->n_inputs);
  qc_variety_add_run(&self->variety, feed, run);
  g_mutex_unlock(&self->lock);

  g_autofree gconstpointer *inputs = qc_feed_get_run(feed, run);
  if (!QC_BACKEND_GET_CLASS(self->engine->backend)->read_scan)
    return run_and_scan(self, runner, inputs, outputs, error);
  return qc_runner_run(runner, inputs, outputs, 0, 1, NULL, NULL, error) &&
         collect_scans(self, runner, error);
}

void
qc_recorder_move_to(QcRecorder *self, QcStatistics *statistics)
{
  const GArray *shapes = self->shapes->input_shapes;
  GHashTableIter iter;
  gpointer name, record;

  qc_statistics_note_shapes(statistics, (const QcShape *)shapes->data, shapes->len);
  statistics->variety = self->variety;
  self->variety = (QcVariety){0};
  g_hash_table_iter_init(&iter, self->records);
  while (g_hash_table_iter_next(&iter, &name, &record))
    g_hash_table_insert(statistics->tensors, g_strdup(name),
                        qc_distribution_ref(((Record *)record)->distribution));
  g_hash_table_remove_all(self->records);
}
