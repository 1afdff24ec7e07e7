#include "calibrate/qc-reservoir.h"

#include "base/qc-hash.h"

static void
clear_sample(gpointer data)
{
  g_ptr_array_unref(((QcSample *)data)->tensors);
}

void
qc_reservoir_init(QcReservoir *self, guint limit)
{
  self->limit = limit;
  self->samples = g_array_new(FALSE, FALSE, sizeof(QcSample));
  g_array_set_clear_func(self->samples, clear_sample);
}

void
qc_reservoir_clear(QcReservoir *self)
{
  g_clear_pointer(&self->samples, g_array_unref);
}

static void
insert(QcReservoir *self, QcSample sample)
{
  const QcSample *kept = (const QcSample *)self->samples->data;
  guint place = self->samples->len;

  while (place > 0 && kept[place - 1].hash > sample.hash)
    place--;
  if (place >= self->limit || (place > 0 && kept[place - 1].hash == sample.hash))
    return;
  g_ptr_array_ref(sample.tensors);
  g_array_insert_val(self->samples, place, sample);
  g_array_set_size(self->samples, MIN(self->samples->len, self->limit));
}

void
qc_reservoir_offer(QcReservoir *self, GPtrArray *tensors)
{
  QcSample sample = {0, tensors};

  for (guint i = 0; i < tensors->len; i++) {
    GBytes *bytes = qc_tensor_get_bytes(tensors->pdata[i]);
    sample.hash = qc_hash(sample.hash, g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
  }
  insert(self, sample);
}

void
qc_reservoir_add(QcReservoir *self, const QcReservoir *other)
{
  if (other->limit > self->limit)
    self->unsaved = other->unsaved;
  self->limit = MAX(self->limit, other->limit);
  for (guint i = 0; i < other->samples->len; i++)
    insert(self, g_array_index(other->samples, QcSample, i));
}

GPtrArray *
qc_feed_copy_run(const QcFeed *feed, gint64 run, GError **error)
{
  g_autoptr(GPtrArray) tensors = g_ptr_array_new_with_free_func((GDestroyNotify)qc_tensor_unref);
  g_autofree gconstpointer *data = qc_feed_get_run(feed, run);

  for (guint port = 0; port < feed->n_inputs; port++) {
    QcTensor *copy = qc_tensor_alloc(qc_tensor_get_dtype(feed->tensors->pdata[port]),
                                     &feed->shapes[port], error);
    if (!copy)
      return NULL;
    memcpy(qc_tensor_array(copy).data, data[port], g_bytes_get_size(qc_tensor_get_bytes(copy)));
    g_ptr_array_add(tensors, copy);
  }
  return g_steal_pointer(&tensors);
}
