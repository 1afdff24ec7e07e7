#include "runtime/qc-feed.h"

#include "base/qc-error.h"
#include "graph/ops/qc-array.h"
#include "graph/qc-batch-axis.h"
#include "image/qc-pending-sample.h"

/* `given` as a count of entries that have the declared rank. */
static gboolean
find_entries(const QcShape *declared, const QcShape *given, QcShape *entry, gint64 *count)
{
  int extra = declared->rank < 0 ? 0 : given->rank - declared->rank;

  if (extra < -1)
    return FALSE;
  entry->rank = given->rank - extra;
  for (int axis = 0; axis < entry->rank; axis++)
    entry->dims[axis] = axis + extra < 0 ? 1 : given->dims[axis + extra];
  for (int axis = 1; axis < declared->rank; axis++)
    if (declared->dims[axis] >= 0 && declared->dims[axis] != entry->dims[axis])
      return FALSE;
  *count = qc_shape_product(given, 0, extra);
  return *count > 0 && (entry->rank == 0 || entry->dims[0] > 0);
}

/* Sets the shape of one run, how many runs there are, and how often each repeats its sample. */
static gboolean
cut(const QcGraph *graph, const QcValue *input, const QcShape *given, QcShape *shape,
    gint64 *n_runs, gint64 *copies)
{
  *copies = 1;
  if (!find_entries(&input->shape, given, shape, n_runs))
    return FALSE;
  if (input->shape.rank <= 0 || shape->dims[0] == input->shape.dims[0])
    return TRUE;

  gint64 wanted = input->shape.dims[0], rows = shape->dims[0];
  if (wanted == QC_DYNAMIC && (rows == 1 || !qc_graph_has_batch_axis(graph, input)))
    return TRUE;
  if (wanted > 1 && (input->shape.rank == 1 || !qc_value_may_be_batched(input)))
    return FALSE;

  shape->dims[0] = MAX(wanted, 1);
  /* One image fills a fixed batch with copies of itself. */
  if (rows == 1) {
    *copies = shape->dims[0];
    return TRUE;
  }
  *n_runs *= rows / shape->dims[0];
  return *n_runs > 0 && rows % shape->dims[0] == 0;
}

static QcTensor *
convert(QcTensor *tensor, QcDType dtype, GError **error)
{
  QcArray array = qc_tensor_array(tensor);

  return array.dtype == dtype ? qc_tensor_ref(tensor) : qc_array_convert(&array, dtype, error);
}

static QcTensor *
repeat_samples(QcTensor *tensor, gint64 n_samples, gint64 copies, GError **error)
{
  QcArray from = qc_tensor_array(tensor);
  QcShape shape = {2, {copies, qc_shape_count(&from.shape)}};
  QcTensor *repeated = qc_tensor_alloc(from.dtype, &shape, error);
  gsize size = shape.dims[1] / n_samples * qc_dtype_size(from.dtype);

  for (gint64 i = 0; repeated && i < n_samples * copies; i++)
    memcpy((guint8 *)qc_tensor_array(repeated).data + i * size,
           (guint8 *)from.data + i / copies * size, size);
  return repeated;
}

static gboolean
add_input(QcFeed *self, const QcGraph *graph, guint port, QcTensor *given, GError **error)
{
  const QcValue *input = graph->inputs->pdata[port], *first = graph->inputs->pdata[0];
  gint64 n_runs, copies;

  if (!cut(graph, input, qc_tensor_shape(given), &self->shapes[port], &n_runs, &copies)) {
    g_autofree char *wanted = qc_shape_to_string(&input->shape);
    g_autofree char *got = qc_shape_to_string(qc_tensor_shape(given));
    return qc_fail(error, QC_ERROR_MISMATCH,
                   "input '%s' takes samples of shape %s, but the data has shape %s", input->name,
                   wanted, got);
  }
  if (port > 0 && n_runs != self->n_runs)
    return qc_fail(error, QC_ERROR_MISMATCH,
                   "input '%s' is given %" G_GINT64_FORMAT " samples, but '%s' %" G_GINT64_FORMAT,
                   first->name, self->n_runs, input->name, n_runs);
  if (port == 0) {
    self->n_runs = n_runs;
    self->copies = copies;
    if (copies == 1 && input->shape.rank > 1 && qc_value_may_be_batched(input))
      self->run_samples = self->shapes[0].dims[0];
  }

  gboolean runs_as_it_is = self->n_inputs == 1 && n_runs == 1 && copies == 1 &&
                           qc_tensor_get_dtype(given) == input->dtype;
  if (!runs_as_it_is && !qc_sample_finish(given, error))
    return FALSE;

  g_autoptr(QcTensor) typed = convert(given, input->dtype, error);
  QcTensor *tensor =
      typed && copies > 1 ? repeat_samples(typed, n_runs, copies, error) : g_steal_pointer(&typed);
  if (tensor)
    g_ptr_array_add(self->tensors, tensor);
  return tensor != NULL;
}

static gboolean
check_count(const QcGraph *graph, gsize n_inputs, GError **error)
{
  if (n_inputs == graph->inputs->len)
    return TRUE;

  g_autoptr(GString) names = g_string_new(NULL);
  for (guint port = 0; port < graph->inputs->len; port++)
    g_string_append_printf(names, "%s'%s'", port ? ", " : "",
                           ((QcValue *)graph->inputs->pdata[port])->name);
  return qc_fail(error, QC_ERROR_MISMATCH,
                 "the model needs a tensor for each of its inputs (%s), but is given %zu",
                 names->str, n_inputs);
}

QcFeed *
qc_feed_new(const QcGraph *graph, QcTensor *const *inputs, gsize n_inputs, GError **error)
{
  if (!check_count(graph, n_inputs, error))
    return NULL;

  g_autoptr(QcFeed) self = g_atomic_rc_box_new0(QcFeed);
  *self = (QcFeed){
      .n_inputs = n_inputs,
      .n_runs = 1,
      .run_samples = 1,
      .copies = 1,
      .shapes = g_new0(QcShape, n_inputs),
      .tensors = g_ptr_array_new_with_free_func((GDestroyNotify)qc_tensor_unref),
  };
  for (guint port = 0; port < n_inputs; port++)
    if (!add_input(self, graph, port, inputs[port], error))
      return NULL;
  return g_steal_pointer(&self);
}

QcFeed *
qc_feed_ref(QcFeed *self)
{
  return g_atomic_rc_box_acquire(self);
}

static void
clear_feed(gpointer data)
{
  QcFeed *self = data;

  g_free(self->shapes);
  g_ptr_array_unref(self->tensors);
}

void
qc_feed_unref(QcFeed *self)
{
  g_atomic_rc_box_release_full(self, clear_feed);
}

gconstpointer *
qc_feed_get_run(const QcFeed *self, gint64 run)
{
  gconstpointer *pointers = g_new(gconstpointer, self->n_inputs);

  for (guint port = 0; port < self->n_inputs; port++) {
    gsize size;
    const guint8 *data = g_bytes_get_data(qc_tensor_get_bytes(self->tensors->pdata[port]), &size);
    pointers[port] = data + size / self->n_runs * run;
  }
  return pointers;
}
