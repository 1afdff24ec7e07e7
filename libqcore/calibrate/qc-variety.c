#include "calibrate/qc-variety.h"

#include "graph/ops/qc-array.h"

#include <math.h>

/* Neighbours are averaged, which quietens a sensor's noise. */
#define PLACE_LENGTH 4
/* Its multiples fall evenly, and never in step with an image's rows. */
#define GOLDEN_FRACTION 0.6180339887498949
#define LARGEST 1e8

static double
read_place(const QcArray *sample, gint64 count, int place)
{
  int length = MIN(count, PLACE_LENGTH);
  gint64 first = fmod((place + 1) * GOLDEN_FRACTION, 1) * (double)(count - length + 1);
  float values[PLACE_LENGTH];
  double sum = 0;

  qc_convert(values, QC_DTYPE_FLOAT32, qc_array_at(sample, first), sample->dtype, length);
  for (int i = 0; i < length; i++)
    sum += values[i];
  return fmin(fmax(sum / length, -LARGEST), LARGEST);
}

void
qc_variety_add_run(QcVariety *self, const QcFeed *feed, gint64 run)
{
  if (feed->n_inputs == 0)
    return;

  QcArray all = qc_tensor_array(feed->tensors->pdata[0]);
  gint64 run_size = qc_shape_count(&feed->shapes[0]);
  gint64 count = run_size / (feed->run_samples * feed->copies);
  for (gint64 i = 0; count > 0 && i < feed->run_samples; i++) {
    QcArray sample = {.dtype = all.dtype, .data = qc_array_at(&all, run * run_size + i * count)};
    for (int place = 0; place < QC_VARIETY_PLACES; place++) {
      double value = read_place(&sample, count, place);
      self->sums[place] += qc_sum_from(value);
      self->squares += qc_sum_from(value * value);
    }
    self->n_samples++;
  }
}

void
qc_variety_add(QcVariety *self, const QcVariety *other)
{
  self->n_samples += other->n_samples;
  self->squares += other->squares;
  for (int place = 0; place < QC_VARIETY_PLACES; place++)
    self->sums[place] += other->sums[place];
}

double
qc_variety_get_share(const QcVariety *self)
{
  double n = (double)self->n_samples, mean = 0, squared_means = 0;

  if (n < 2)
    return NAN;
  for (int place = 0; place < QC_VARIETY_PLACES; place++) {
    double own = qc_sum_mean(self->sums[place], self->n_samples);
    mean += own / QC_VARIETY_PLACES;
    squared_means += own * own / QC_VARIETY_PLACES;
  }
  double squares = qc_sum_mean(self->squares, self->n_samples) / QC_VARIETY_PLACES;
  double between = (squares - squared_means) * n / (n - 1), within = squared_means - mean * mean;
  /* What is left of identical samples is rounding. */
  return between > 1e-9 * squares ? between / (between + fmax(within, 0)) : 0;
}
