/* The threshold at which the rounded distribution Q is nearest to the clipped one, P, in
 * Kullback-Leibler divergence. P has the clipped values in its last bin; Q spreads each level
 * evenly over its bins that are not empty, and leaves the clipped values out. */
#include "calibrate/methods/qc-methods.h"
#include "calibrate/qc-tail.h"

#include <math.h>

/* The histogram is coarsened to between this many bins and half as many. */
#define MAX_BINS 4096
#define CANDIDATES 512
/* Divergence counts a clipped value the same however far out it lies, so it would cut off rare
 * peaks, such as objects on a plain background. It may clip this share of the energy at most. */
#define MAX_LOST_ENERGY 0.002

struct _QcKlObserver {
  QcObserver parent;
};

G_DEFINE_FINAL_TYPE(QcKlObserver, qc_kl_observer, QC_TYPE_OBSERVER)

/* Sums over the bins before this one. */
typedef struct {
  double count, occupied, count_log_count;
} Prefix;

static double
times_log(double count)
{
  return count > 0 ? count * log(count) : 0;
}

static Prefix *
sum_bins(const QcTail *tail, int merged, int n_bins)
{
  Prefix *before = g_new0(Prefix, n_bins + 1);

  for (int bin = 0; bin < n_bins; bin++) {
    double count = tail->beyond[bin * merged].count -
                   tail->beyond[MIN((bin + 1) * merged, tail->n_bins)].count;
    before[bin + 1] = (Prefix){before[bin].count + count, before[bin].occupied + (count > 0),
                               before[bin].count_log_count + times_log(count)};
  }
  return before;
}

static double
divergence(const Prefix *before, int n_bins, int kept, int levels)
{
  double total = before[n_bins].count, clipped = total - before[kept].count;
  double last = before[kept].count - before[kept - 1].count;
  double sum = before[kept - 1].count_log_count + times_log(last + clipped);

  for (int level = 0; level < levels; level++) {
    const Prefix *first = &before[(gint64)kept * level / levels],
                 *end = &before[(gint64)kept * (level + 1) / levels];
    double count = end->count - first->count;
    if (count > 0)
      sum -= (count + (level == levels - 1 ? clipped : 0)) *
             log(count / (end->occupied - first->occupied));
  }
  return sum / total + log(before[kept].count / total);
}

static double
find_threshold(const QcTail *tail, int levels)
{
  int merged = (tail->n_bins + MAX_BINS - 1) / MAX_BINS,
      n_bins = (tail->n_bins + merged - 1) / merged;
  g_autofree Prefix *before = sum_bins(tail, merged, n_bins);
  double best = tail->extreme, least = INFINITY;

  for (int kept = n_bins; kept >= levels; kept -= MAX(n_bins / CANDIDATES, 1)) {
    int fine = MIN(kept * merged, tail->n_bins);
    if (qc_tail_clipping_error(tail, fine) > MAX_LOST_ENERGY * tail->beyond[0].squares)
      break;
    if (before[kept].count == before[kept - 1].count)
      continue;
    double distance = divergence(before, n_bins, kept, levels);
    if (distance < least) {
      least = distance;
      best = qc_tail_edge(tail, fine);
    }
  }
  return best;
}

static void
choose_range(QcObserver *observer, QcDistribution *distribution, guint steps, gboolean symmetric,
             float *min, float *max)
{
  g_auto(QcTail) tail = {0};

  qc_distribution_get_range(distribution, min, max);
  qc_tail_init(&tail, distribution, QC_TAIL_BOTH);
  if (tail.beyond[0].count == 0)
    return;

  gboolean two_sided = symmetric || (*min < 0 && *max > 0);
  float threshold = find_threshold(&tail, MAX((steps + 1) / (two_sided ? 2 : 1), 1));
  *min = MAX(*min, -threshold);
  *max = MIN(*max, threshold);
}

static void
qc_kl_observer_class_init(QcKlObserverClass *klass)
{
  QC_OBSERVER_CLASS(klass)->choose_range = choose_range;
}

static void
qc_kl_observer_init(QcKlObserver *self)
{
}
