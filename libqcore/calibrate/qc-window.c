#include "calibrate/qc-window.h"

/* More blocks would forget more smoothly, at 128 KiB for each tensor in each. */
#define N_BLOCKS 4

void
qc_statistics_accumulate(QcStatistics **total, QcStatistics *part)
{
  g_autoptr(QcStatistics) before = *total;

  *total = before ? qc_statistics_merge(before, part, NULL) : qc_statistics_ref(part);
}

static guint64
block_size(const QcSampleWindow *self)
{
  return self->limit ? (self->limit + N_BLOCKS - 1) / N_BLOCKS : G_MAXUINT64;
}

static guint64
count_in_open_block(const QcSampleWindow *self)
{
  const QcStatistics *newest = self->blocks.tail ? self->blocks.tail->data : NULL;

  return newest && newest->n_samples < block_size(self) ? newest->n_samples : 0;
}

guint64
qc_sample_window_get_room(const QcSampleWindow *self)
{
  return block_size(self) - count_in_open_block(self);
}

void
qc_sample_window_add(QcSampleWindow *self, QcStatistics *part)
{
  QcStatistics *block = count_in_open_block(self) ? g_queue_pop_tail(&self->blocks) : NULL;

  qc_statistics_accumulate(&block, part);
  g_queue_push_tail(&self->blocks, block);
  self->n_samples += part->n_samples;
  while (self->limit && self->n_samples > self->limit && self->blocks.length > 1) {
    g_autoptr(QcStatistics) oldest = g_queue_pop_head(&self->blocks);
    self->n_samples -= oldest->n_samples;
  }
}

QcStatistics *
qc_sample_window_sum(const QcSampleWindow *self, QcPreprocess *preprocess)
{
  g_autoptr(QcStatistics) total = qc_statistics_ref(self->blocks.head->data);

  for (const GList *link = self->blocks.head->next; link; link = link->next)
    qc_statistics_accumulate(&total, link->data);

  QcStatistics *sum = qc_statistics_copy(total);
  qc_reservoir_add(&sum->reservoir, &total->reservoir);
  sum->preprocess = preprocess ? qc_preprocess_ref(preprocess) : NULL;
  return sum;
}

void
qc_sample_window_clear(QcSampleWindow *self)
{
  g_queue_clear_full(&self->blocks, (GDestroyNotify)qc_statistics_unref);
}
