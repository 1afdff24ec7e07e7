#include "model/qc-batcher.h"

#include "model/qc-model-private.h"
#include "model/qc-session-private.h"
#include "threads/qc-job-queue.h"

/* While the device computes one batch, the next is quantized and sent. */
#define BATCHES_IN_FLIGHT 2

typedef struct {
  QcFeed *feed;
  gpointer tag;
  GDestroyNotify free_tag;
  GPtrArray *outputs;
} Sample;

typedef struct {
  GArray *samples;
  guint n_popped;
  GError *error;
} Batch;

/**
 * QcBatcher:
 *
 * Runs a stream of samples through a session, in batches of the session's size, and gives the
 * results back in order. It is for one thread at a time.
 */
struct _QcBatcher {
  GObject parent;
  QcSession *session;
  Batch *filling;
  QcJobQueue *running;
  Batch *finished; /* whose results are being popped */
};

G_DEFINE_FINAL_TYPE(QcBatcher, qc_batcher, G_TYPE_OBJECT)

static void
clear_sample(gpointer data)
{
  Sample *sample = data;

  g_clear_pointer(&sample->feed, qc_feed_unref);
  g_clear_pointer(&sample->outputs, g_ptr_array_unref);
  if (sample->free_tag)
    sample->free_tag(sample->tag);
}

static void
free_batch(gpointer data)
{
  Batch *batch = data;

  g_array_unref(batch->samples);
  g_clear_error(&batch->error);
  g_free(batch);
}

static void
qc_batcher_finalize(GObject *object)
{
  QcBatcher *self = QC_BATCHER(object);

  qc_job_queue_free(self->running);
  g_clear_pointer(&self->filling, free_batch);
  g_clear_pointer(&self->finished, free_batch);
  g_object_unref(self->session);
  G_OBJECT_CLASS(qc_batcher_parent_class)->finalize(object);
}

static void
qc_batcher_class_init(QcBatcherClass *klass)
{
  G_OBJECT_CLASS(klass)->finalize = qc_batcher_finalize;
}

static void
qc_batcher_init(QcBatcher *self)
{
}

static Sample *
sample_at(const Batch *batch, guint index)
{
  return &g_array_index(batch->samples, Sample, index);
}

static gboolean
run_together(QcEngine *engine, const Batch *batch, GError **error)
{
  guint count = batch->samples->len;
  g_autofree const QcFeed **feeds = g_new(const QcFeed *, count);

  for (guint i = 0; i < count; i++)
    feeds[i] = sample_at(batch, i)->feed;

  g_autoptr(GPtrArray) runs = qc_engine_run_samples(engine, feeds, count, count, NULL, error);
  for (guint i = 0; runs && i < runs->len; i++)
    sample_at(batch, i)->outputs = g_ptr_array_ref(runs->pdata[i]);
  return runs != NULL;
}

static gboolean
run_batch(gpointer data, gpointer user_data, GError **error)
{
  QcSession *session = user_data;
  Batch *batch = data;
  Sample *first = sample_at(batch, 0);

  if (batch->error) {
    g_propagate_error(error, g_steal_pointer(&batch->error));
    return FALSE;
  }
  if (batch->samples->len == 1) {
    first->outputs = qc_engine_run_feed(session->engine, first->feed, session->batch_size,
                                        g_cancellable_get_current(), error);
    return first->outputs != NULL;
  }
  if (run_together(session->engine, batch, error))
    return TRUE;
  g_prefix_error(error, "in a batch of %u: ", batch->samples->len);
  return FALSE;
}

/**
 * qc_batcher_new:
 * @session: a session
 * @overlap: whether a GPU may have several batches in flight, so that a result can lag that many
 *   batches behind its sample
 *
 * Returns: (transfer full): a batcher
 */
QcBatcher *
qc_batcher_new(QcSession *session, gboolean overlap)
{
  g_return_val_if_fail(QC_IS_SESSION(session), NULL);

  QcBatcher *self = g_object_new(QC_TYPE_BATCHER, NULL);
  self->session = g_object_ref(session);
  overlap = overlap && qc_session_is_on_gpu(session);
  self->running = qc_job_queue_new(overlap ? BATCHES_IN_FLIGHT : 1, run_batch, free_batch, session);
  return self;
}

static void
start_batch(QcBatcher *self)
{
  if (self->filling)
    qc_job_queue_push(self->running, g_steal_pointer(&self->filling));
}

static gboolean
is_one_run(const QcFeed *feed)
{
  return feed && feed->n_runs == 1 && feed->copies == 1;
}

static gboolean
can_join(const Batch *batch, const QcFeed *feed)
{
  gboolean fits = is_one_run(feed);

  for (guint port = 0; fits && port < feed->n_inputs; port++)
    fits = qc_shape_equal(&sample_at(batch, 0)->feed->shapes[port], &feed->shapes[port]);
  return fits;
}

/**
 * qc_batcher_push: (skip)
 * @self: a batcher
 * @inputs: (array length=n_inputs): as for qc_session_run()
 * @n_inputs: their number
 * @tag: comes back with the result
 * @free_tag: (nullable): frees @tag if the result is never taken
 *
 * Adds a sample; whatever is wrong with it comes back as its result. Take all results that
 * qc_batcher_has_result() announces before the next push, and memory stays flat.
 */
void
qc_batcher_push(QcBatcher *self, QcTensor **inputs, gsize n_inputs, gpointer tag,
                GDestroyNotify free_tag)
{
  g_return_if_fail(QC_IS_BATCHER(self));

  GError *error = NULL;
  Sample sample = {qc_feed_new(self->session->engine->graph, inputs, n_inputs, &error), tag,
                   free_tag, NULL};

  if (self->filling && !can_join(self->filling, sample.feed))
    start_batch(self);
  if (!self->filling) {
    self->filling = g_new(Batch, 1);
    *self->filling = (Batch){g_array_new(FALSE, FALSE, sizeof(Sample)), 0, error};
    g_array_set_clear_func(self->filling->samples, clear_sample);
  }
  g_array_append_val(self->filling->samples, sample);
  if (!is_one_run(sample.feed) || self->filling->samples->len >= self->session->batch_size)
    start_batch(self);
}

/**
 * qc_batcher_has_result: (skip)
 * @self: a batcher
 * @drain: whether to run a batch that is not full, and wait for whatever is under way
 *
 * Without @drain, it waits only while more batches are started than can be in flight.
 *
 * Returns: whether qc_batcher_pop() may be called
 */
gboolean
qc_batcher_has_result(QcBatcher *self, gboolean drain)
{
  g_return_val_if_fail(QC_IS_BATCHER(self), FALSE);

  if (drain)
    start_batch(self);

  guint may_stay_running = drain ? 0 : BATCHES_IN_FLIGHT;
  gboolean must_wait = qc_job_queue_get_length(self->running) > may_stay_running;
  if (!self->finished && (must_wait || qc_job_queue_is_ready(self->running))) {
    GError *error = NULL;
    if (!qc_job_queue_pop(self->running, (gpointer *)&self->finished, &error))
      g_propagate_prefixed_error(&self->finished->error, error, "%s: ", self->session->model->name);
  }
  return self->finished != NULL;
}

/**
 * qc_batcher_pop: (skip)
 * @self: a batcher that has a result
 * @tag: (out): the oldest sample's, which the caller now owns, after a failure too
 * @error: return location for an error
 *
 * Returns: (transfer container) (element-type QcTensor): that sample's outputs
 */
GPtrArray *
qc_batcher_pop(QcBatcher *self, gpointer *tag, GError **error)
{
  g_return_val_if_fail(qc_batcher_has_result(self, FALSE), NULL);

  Batch *batch = self->finished;
  Sample *sample = sample_at(batch, batch->n_popped++);
  GPtrArray *outputs = g_steal_pointer(&sample->outputs);

  *tag = sample->tag;
  sample->free_tag = NULL;
  if (batch->error)
    g_propagate_error(error, g_error_copy(batch->error));
  if (batch->n_popped == batch->samples->len)
    g_clear_pointer(&self->finished, free_batch);
  return outputs;
}
