#include "model/qc-calibrator.h"

#include "base/qc-error.h"
#include "calibrate/qc-drift.h"
#include "calibrate/qc-recorder.h"
#include "calibrate/qc-window.h"
#include "model/qc-model-outputs.h"
#include "model/qc-model-private.h"
#include "threads/qc-job-queue.h"
#include "threads/qc-processors.h"

/* Enough that no worker waits for the next image, and few enough that memory stays flat. */
#define QUEUED_PER_THREAD 2

/**
 * QcCalibrator:
 *
 * Runs samples through a float model, one on each thread, and gathers statistics in flat memory.
 */
struct _QcCalibrator {
  GObject parent;
  QcModel *model;
  QcRecorder *recorder;
  guint max_pending;

  GMutex lock;
  QcJobQueue *jobs;
  guint64 n_pushed;
  guint64 n_fresh; /* samples that the recorder and the reservoir hold, or soon will */
  QcReservoir reservoir;
  QcSampleWindow window;
  QcStatistics *latest, *recent; /* the latest snapshot, and what has entered the window since */
  double drift;
  char *drifted_tensor;
  GError *error; /* of the earliest run that failed */
};

typedef struct {
  QcFeed *feed;
  gint64 run;
  char *name;
  GPtrArray *sample; /* a copy of the run's inputs, if samples are kept */
} Job;

G_DEFINE_FINAL_TYPE(QcCalibrator, qc_calibrator, G_TYPE_OBJECT)

static void
qc_calibrator_finalize(GObject *object)
{
  QcCalibrator *self = QC_CALIBRATOR(object);

  g_clear_pointer(&self->jobs, qc_job_queue_free);
  g_clear_pointer(&self->recorder, qc_recorder_free);
  g_clear_object(&self->model);
  qc_reservoir_clear(&self->reservoir);
  qc_sample_window_clear(&self->window);
  g_clear_pointer(&self->latest, qc_statistics_unref);
  g_clear_pointer(&self->recent, qc_statistics_unref);
  g_free(self->drifted_tensor);
  g_clear_error(&self->error);
  g_mutex_clear(&self->lock);
  G_OBJECT_CLASS(qc_calibrator_parent_class)->finalize(object);
}

static void
qc_calibrator_class_init(QcCalibratorClass *klass)
{
  G_OBJECT_CLASS(klass)->finalize = qc_calibrator_finalize;
}

static void
qc_calibrator_init(QcCalibrator *self)
{
  g_mutex_init(&self->lock);
  qc_reservoir_init(&self->reservoir, 0);
}

static void
free_job(gpointer data)
{
  Job *job = data;

  qc_feed_unref(job->feed);
  g_free(job->name);
  g_clear_pointer(&job->sample, g_ptr_array_unref);
  g_free(job);
}

static gboolean
run_job(gpointer data, gpointer user_data, GError **error)
{
  QcCalibrator *self = user_data;
  Job *job = data;

  if (self->reservoir.limit > 0) {
    job->sample = qc_feed_copy_run(job->feed, job->run, error);
    if (!job->sample)
      return FALSE;
  }
  return qc_recorder_run(self->recorder, job->feed, job->run, error);
}

/**
 * qc_calibrator_new:
 * @model: a float model
 * @backend: (nullable): a registered name, or "auto" or %NULL
 * @threads: how many samples run at once; 0 for all the processors that the process may use,
 *   which is also the limit
 * @needs: what to record
 * @error: return location for an error
 *
 * Returns: (transfer full): a calibrator that has seen nothing yet
 */
QcCalibrator *
qc_calibrator_new(QcModel *model, const char *backend, guint threads, QcNeeds needs, GError **error)
{
  g_return_val_if_fail(QC_IS_MODEL(model), NULL);

  g_autoptr(QcCalibrator) self = g_object_new(QC_TYPE_CALIBRATOR, NULL);
  threads = qc_resolve_threads(threads);
  self->model = g_object_ref(model);
  self->max_pending = QUEUED_PER_THREAD * threads;
  self->reservoir.limit = needs & QC_NEEDS_SAMPLES ? QC_DEFAULT_KEPT_SAMPLES : 0;
  if (self->reservoir.limit == 0 && needs & QC_NEEDS_CHECK) {
    self->reservoir.limit = QC_CHECK_SAMPLES;
    self->reservoir.unsaved = TRUE;
  }
  self->jobs = qc_job_queue_new(threads, run_job, free_job, self);
  if (!qc_model_check_quantizable(model, error) || !qc_model_check_operators(model, error))
    return NULL;
  self->recorder = qc_recorder_new(model->graph, backend, needs, error);
  return self->recorder ? g_steal_pointer(&self) : NULL;
}

/**
 * qc_calibrator_keep_samples:
 * @self: a calibrator that has seen nothing yet
 * @count: how many at most
 *
 * Keeps some samples with the statistics. Without this, %QC_NEEDS_SAMPLES keeps 128.
 */
void
qc_calibrator_keep_samples(QcCalibrator *self, guint count)
{
  g_return_if_fail(QC_IS_CALIBRATOR(self) && self->n_pushed == 0);

  self->reservoir.limit = count;
  self->reservoir.unsaved = FALSE;
}

/**
 * qc_calibrator_set_window:
 * @self: a calibrator that has seen nothing yet
 * @count: how many samples a snapshot covers at most; 0, the default, for all
 *
 * Makes it forget its oldest samples, a quarter of @count at a time.
 */
void
qc_calibrator_set_window(QcCalibrator *self, guint count)
{
  g_return_if_fail(QC_IS_CALIBRATOR(self) && self->n_pushed == 0);

  self->window.limit = count;
}

/* With the lock held. Takes in the jobs that are done, and waits until at most `pending` are left.
 */
static gboolean
wait_for(QcCalibrator *self, guint pending, GError **error)
{
  while (!self->error &&
         (qc_job_queue_get_length(self->jobs) > pending || qc_job_queue_is_ready(self->jobs))) {
    Job *job;
    if (!qc_job_queue_pop(self->jobs, (gpointer *)&job, &self->error))
      g_prefix_error(&self->error, "%s, on %s: ", self->model->name, job->name);
    else if (job->sample)
      qc_reservoir_offer(&self->reservoir, job->sample);
    free_job(job);
  }
  if (self->error)
    g_propagate_error(error, g_error_copy(self->error));
  return !self->error;
}

/* With the lock held. Moves the fresh samples into the window. */
static gboolean
collect(QcCalibrator *self, GError **error)
{
  if (!wait_for(self, 0, error))
    return FALSE;
  if (self->n_fresh == 0)
    return TRUE;

  g_autoptr(QcStatistics) fresh = qc_statistics_new(self->model->hash, NULL);
  fresh->n_samples = self->n_fresh;
  self->n_fresh = 0;
  qc_reservoir_add(&fresh->reservoir, &self->reservoir);
  g_array_set_size(self->reservoir.samples, 0);
  qc_recorder_move_to(self->recorder, fresh);
  qc_sample_window_add(&self->window, fresh);
  if (self->latest)
    qc_statistics_accumulate(&self->recent, fresh);
  return TRUE;
}

static char *
name_run(const char *name, const QcFeed *feed, gint64 run, guint64 number)
{
  if (!name)
    return g_strdup_printf("sample %" G_GUINT64_FORMAT, number + 1);
  return feed->n_runs > 1 ? g_strdup_printf("sample %" G_GINT64_FORMAT " of %s", run + 1, name)
                          : g_strdup(name);
}

/**
 * qc_calibrator_push:
 * @self: a calibrator
 * @inputs: (array length=n_inputs): a tensor for each input, with any number of samples on axis 0
 * @n_inputs: their number
 * @name: (nullable): what an error calls these samples, such as an image's path
 * @error: return location for an error, which may be that of an earlier sample
 *
 * Queues samples, and waits only while the queue is full. With one thread, it runs them itself.
 *
 * Returns: %FALSE if these do not fit the model, or once any sample has failed
 */
gboolean
qc_calibrator_push(QcCalibrator *self, QcTensor **inputs, gsize n_inputs, const char *name,
                   GError **error)
{
  g_return_val_if_fail(QC_IS_CALIBRATOR(self), FALSE);

  g_autoptr(QcFeed) feed =
      qc_feed_new(qc_recorder_get_graph(self->recorder), inputs, n_inputs, error);
  if (!feed) {
    g_prefix_error(error, "%s%s%s: ", self->model->name, name ? ", on " : "", name ? name : "");
    return FALSE;
  }

  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&self->lock);
  for (gint64 run = 0; run < feed->n_runs; run++) {
    gboolean ends_block = self->n_fresh >= qc_sample_window_get_room(&self->window);
    if (!(ends_block ? collect(self, error) : wait_for(self, self->max_pending - 1, error)))
      return FALSE;
    Job *job = g_new(Job, 1);
    *job = (Job){
        .feed = qc_feed_ref(feed), .run = run, .name = name_run(name, feed, run, self->n_pushed)};
    self->n_pushed++;
    self->n_fresh += feed->run_samples;
    qc_job_queue_push(self->jobs, job);
  }
  return TRUE;
}

/**
 * qc_calibrator_snapshot:
 * @self: a calibrator
 * @preprocess: (nullable): how the samples were made from images
 * @error: return location for an error
 *
 * Waits for the queued samples. More may be pushed afterwards.
 *
 * Returns: (transfer full): the model, with the statistics of all samples so far, or of the window
 */
QcModel *
qc_calibrator_snapshot(QcCalibrator *self, QcPreprocess *preprocess, GError **error)
{
  g_return_val_if_fail(QC_IS_CALIBRATOR(self), NULL);

  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&self->lock);
  if (!collect(self, error))
    return NULL;
  if (self->window.n_samples == 0) {
    g_set_error(error, QC_ERROR, QC_ERROR_INVALID_DATA, "%s: there are no samples to calibrate on",
                self->model->name);
    return NULL;
  }

  const char *tensor = NULL;
  self->drift = self->recent ? qc_measure_drift(self->latest, self->recent, &tensor) : 0;
  g_free(self->drifted_tensor);
  self->drifted_tensor = g_strdup(tensor);
  g_clear_pointer(&self->recent, qc_statistics_unref);
  g_clear_pointer(&self->latest, qc_statistics_unref);
  self->latest = qc_sample_window_sum(&self->window, preprocess);
  return qc_model_with_statistics(self->model, self->latest, error);
}

/**
 * qc_calibrator_get_drift:
 * @self: a calibrator
 * @tensor: (out) (optional) (nullable) (transfer none): the tensor that drifted most
 *
 * Compares the samples between the last two snapshots with the earlier of the two.
 *
 * Returns: the share of that tensor's values that left its 0.01 to 99.99% range
 */
double
qc_calibrator_get_drift(QcCalibrator *self, const char **tensor)
{
  g_return_val_if_fail(QC_IS_CALIBRATOR(self), 0);

  if (tensor)
    *tensor = self->drifted_tensor;
  return self->drift;
}
