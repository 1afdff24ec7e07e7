/* The thresholds of Paddle's PostTrainingQuantization, from streamed statistics. */
#include "qc-paddle.h"

#include <math.h>

#define N_BINS 2048
#define FIRST_CANDIDATE 1023
#define HIST_SHARE 0.99999

struct _PdAbsMaxObserver {
  QcObserver parent;
};

struct _PdAvgObserver {
  QcObserver parent;
};

struct _PdHistObserver {
  QcObserver parent;
};

struct _PdKlObserver {
  QcObserver parent;
};

G_DEFINE_FINAL_TYPE(PdAbsMaxObserver, pd_abs_max_observer, QC_TYPE_OBSERVER)
G_DEFINE_FINAL_TYPE(PdAvgObserver, pd_avg_observer, QC_TYPE_OBSERVER)
G_DEFINE_FINAL_TYPE(PdHistObserver, pd_hist_observer, QC_TYPE_OBSERVER)
G_DEFINE_FINAL_TYPE(PdKlObserver, pd_kl_observer, QC_TYPE_OBSERVER)

/* Magnitudes from the least to the largest, zeros included. */
typedef struct {
  double bins[N_BINS];
  double width, total;
} Histogram;

static double
abs_max(QcDistribution *distribution)
{
  float min, max;

  qc_distribution_get_range(distribution, &min, &max);
  return MAX(-min, max);
}

/* The statistics' bins are at least twice as fine, but have other edges. One that straddles an edge
 * is shared out in whole counts, since it matters below which bins are empty. */
static void
share_out(Histogram *self, double from, double to, double count)
{
  for (int bin = (int)CLAMP(from, 0, N_BINS - 1); count > 0; bin++) {
    double part =
        bin == N_BINS - 1 || to <= bin + 1 ? count : rint(count * (bin + 1 - from) / (to - from));
    self->bins[bin] += part;
    count -= part;
    from = bin + 1;
  }
}

static void
fill_histogram(Histogram *self, QcDistribution *distribution)
{
  double start, width;
  gsize count;
  const guint64 *fine = qc_distribution_get_histogram(distribution, &start, &width, &count);
  float min, max;

  qc_distribution_get_range(distribution, &min, &max);
  double least = MAX(MAX(min, -max), 0);
  *self = (Histogram){{(double)qc_distribution_get_zeros(distribution)},
                      (abs_max(distribution) - least) / N_BINS,
                      (double)qc_distribution_get_count(distribution)};
  for (gsize i = 0; i < count && self->width > 0; i++) {
    double low = start + (double)i * width, nearest = low < 0 ? -low - width : low;
    share_out(self, (nearest - least) / self->width, (nearest + width - least) / self->width,
              (double)fine[i]);
  }
}

static double
entropy_term(const Histogram *self, double count)
{
  return count > 0 ? count * log(count / self->total) : 0;
}

/* The sum of p log q. p is the first `kept` bins, with the `tail` of the others added to the last;
 * q is those bins, merged into `levels`. */
static double
cross_entropy_term(const Histogram *self, int kept, int levels, double tail)
{
  int length = MAX(kept / levels, 1);
  double sum = 0;

  for (int first = 0, level = 1, end; first < kept; first = end, level++) {
    double mass = 0, used = 0;
    end = level == levels ? kept : first + length;
    for (int bin = first; bin < end; bin++) {
      mass += self->bins[bin];
      used += self->bins[bin] > 0;
    }
    if (mass > 0)
      sum += (mass + (end == kept ? tail : 0)) * log(mass / used / (self->total - tail));
  }
  return sum;
}

/* In bins. The divergence is a sum of p log p, most of which candidates share, less one of p log q.
 */
static int
search_divergence(const Histogram *self, int levels)
{
  double tail = self->total, least = INFINITY, earlier = 0;
  int best = 0;

  for (int kept = 1; kept < N_BINS; kept++) {
    double last = self->bins[kept - 1];
    tail -= last;
    double loss = kept >= FIRST_CANDIDATE && last > 0
                      ? earlier + entropy_term(self, last + tail) -
                            cross_entropy_term(self, kept, levels, tail)
                      : INFINITY;
    earlier += entropy_term(self, last);
    if (loss < least) {
      least = loss;
      best = kept;
    }
  }
  if (best > 0)
    return best;
  best = FIRST_CANDIDATE;
  while (best > 0 && self->bins[best] == 0)
    best--;
  return best;
}

static int
search_share(const Histogram *self)
{
  double below = self->bins[0];
  int bin = 0;

  while (bin < N_BINS - 1 && below < HIST_SHARE * self->total)
    below += self->bins[++bin];
  return bin;
}

static double
find_threshold(QcObserver *self, QcDistribution *distribution, int levels)
{
  Histogram histogram;

  if (PD_IS_ABS_MAX_OBSERVER(self))
    return abs_max(distribution);
  if (PD_IS_AVG_OBSERVER(self))
    return qc_distribution_get_mean_peak(distribution);
  fill_histogram(&histogram, distribution);
  if (histogram.width <= 0)
    return abs_max(distribution);
  return histogram.width *
         (0.5 + (PD_IS_HIST_OBSERVER(self) ? search_share(&histogram)
                                           : search_divergence(&histogram, levels)));
}

static void
choose_range(QcObserver *self, QcDistribution *distribution, guint steps, gboolean symmetric,
             float *min, float *max)
{
  float threshold = (float)find_threshold(self, distribution, (int)CLAMP(steps / 2, 1, N_BINS));

  qc_distribution_get_range(distribution, min, max);
  *min = symmetric ? -threshold : CLAMP(*min, -threshold, threshold);
  *max = symmetric ? threshold : CLAMP(*max, -threshold, threshold);
}

#define DEFINE_METHOD(Type, prefix)                        \
  static void prefix##_class_init(Type##Class *klass)      \
  {                                                        \
    QC_OBSERVER_CLASS(klass)->choose_range = choose_range; \
  }                                                        \
  static void prefix##_init(struct _##Type *self)          \
  {                                                        \
  }

DEFINE_METHOD(PdAbsMaxObserver, pd_abs_max_observer)
DEFINE_METHOD(PdAvgObserver, pd_avg_observer)
DEFINE_METHOD(PdHistObserver, pd_hist_observer)
DEFINE_METHOD(PdKlObserver, pd_kl_observer)
