/* The range that leaves a given share of all values outside. */
#include "base/qc-error.h"
#include "calibrate/methods/qc-methods.h"
#include "calibrate/qc-tail.h"

struct _QcPercentileObserver {
  QcObserver parent;
  double percent;
};

G_DEFINE_FINAL_TYPE(QcPercentileObserver, qc_percentile_observer, QC_TYPE_OBSERVER)

static float
find_edge(QcDistribution *distribution, QcTailSides sides, double allowed)
{
  g_auto(QcTail) tail = {0};

  qc_tail_init(&tail, distribution, sides);
  /* So few values are not 0 that all would go. */
  if (tail.beyond[0].count <= allowed && sides == QC_TAIL_BOTH)
    return tail.extreme;

  int kept = tail.n_bins;
  while (kept > 0 && tail.beyond[kept - 1].count <= allowed)
    kept--;
  return qc_tail_edge(&tail, kept);
}

static void
choose_range(QcObserver *observer, QcDistribution *distribution, guint steps, gboolean symmetric,
             float *min, float *max)
{
  double outside = (1 - QC_PERCENTILE_OBSERVER(observer)->percent / 100) *
                   (double)qc_distribution_get_count(distribution);
  float low, high;

  qc_distribution_get_range(distribution, &low, &high);
  if (symmetric || low >= 0 || high <= 0) {
    float edge = find_edge(distribution, QC_TAIL_BOTH, outside);
    *min = MAX(low, -edge);
    *max = MIN(high, edge);
  } else {
    *min = -find_edge(distribution, QC_TAIL_NEGATIVE, outside / 2);
    *max = find_edge(distribution, QC_TAIL_POSITIVE, outside / 2);
  }
}

static gboolean
set_argument(QcObserver *observer, const char *argument, GError **error)
{
  char *end;
  double percent = g_ascii_strtod(argument, &end);

  if (*end != '\0' || !(percent > 50 && percent <= 100))
    return qc_fail(error, QC_ERROR_INVALID_OPTION,
                   "write a percentage above 50 and up to 100, as in percentile:99.99");
  QC_PERCENTILE_OBSERVER(observer)->percent = percent;
  return TRUE;
}

static void
qc_percentile_observer_class_init(QcPercentileObserverClass *klass)
{
  QC_OBSERVER_CLASS(klass)->choose_range = choose_range;
  QC_OBSERVER_CLASS(klass)->set_argument = set_argument;
}

static void
qc_percentile_observer_init(QcPercentileObserver *self)
{
  self->percent = 99.999;
}
