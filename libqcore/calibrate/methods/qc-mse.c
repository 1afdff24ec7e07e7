/* The range with the least squared error: rounding inside it, and clipping outside. */
#include "calibrate/methods/qc-methods.h"
#include "calibrate/qc-tail.h"

#include <math.h>

/* The two ends are searched in turns; they hardly move after the second. */
#define ROUNDS 3
#define NEARLY_ALL 0.998

struct _QcAutoObserver {
  QcMseObserver parent;
};

G_DEFINE_TYPE(QcMseObserver, qc_mse_observer, QC_TYPE_OBSERVER)
G_DEFINE_FINAL_TYPE(QcAutoObserver, qc_auto_observer, qc_mse_observer_get_type())

/* With the other end at `other_edge`. `noise` is the rounding error of a range of width 1. */
static double
best_edge(const QcTail *tail, double other_edge, double noise, double clipping_weight)
{
  double best = 0, least = INFINITY;

  for (int kept = tail->n_bins; kept > 0; kept--) {
    double edge = qc_tail_edge(tail, kept), width = edge + other_edge;
    double clipping = clipping_weight * qc_tail_clipping_error(tail, kept);
    if (clipping > least)
      break;
    if (clipping + noise * width * width < least) {
      least = clipping + noise * width * width;
      best = edge;
    }
  }
  /* A hard limit, such as white or a Relu6's 6, is kept exactly. */
  return best > NEARLY_ALL * tail->extreme ? tail->extreme : best;
}

static void
choose_range(QcObserver *observer, QcDistribution *distribution, guint steps, gboolean symmetric,
             float *min, float *max)
{
  double weight = QC_MSE_OBSERVER_GET_CLASS(observer)->clipping_weight;
  double rounded =
      (double)(qc_distribution_get_count(distribution) - qc_distribution_get_zeros(distribution));
  double noise = rounded / (12.0 * steps * steps);
  g_auto(QcTail) below = {0};
  g_auto(QcTail) above = {0};

  qc_tail_init(&above, distribution, symmetric ? QC_TAIL_BOTH : QC_TAIL_POSITIVE);
  if (symmetric) {
    *max = best_edge(&above, 0, 4 * noise, weight);
    *min = -*max;
    return;
  }

  qc_tail_init(&below, distribution, QC_TAIL_NEGATIVE);
  *min = -below.extreme;
  for (int round = 0; round < ROUNDS; round++) {
    *max = best_edge(&above, -*min, noise, weight);
    *min = -best_edge(&below, *max, noise, weight);
  }
}

static void
qc_mse_observer_class_init(QcMseObserverClass *klass)
{
  QC_OBSERVER_CLASS(klass)->choose_range = choose_range;
  klass->clipping_weight = 1;
}

static void
qc_mse_observer_init(QcMseObserver *self)
{
}

/* Clipping errors all point one way and hit the strongest responses, and new photos go beyond those
 * of calibration. So they cost more than their size says. */
static void
qc_auto_observer_class_init(QcAutoObserverClass *klass)
{
  QC_MSE_OBSERVER_CLASS(klass)->clipping_weight = 16;
}

static void
qc_auto_observer_init(QcAutoObserver *self)
{
}
