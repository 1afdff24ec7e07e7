/* Non-maximum suppression. */
#include "results/qc-results-private.h"

#include <math.h>

/* Bounds the quadratic work when a threshold lets everything through. */
#define MAX_CANDIDATES 30000

static double
intersection_over_union(const QcResult *a, const QcResult *b)
{
  double width = fmin(a->x + a->width, b->x + b->width) - fmax(a->x, b->x);
  double height = fmin(a->y + a->height, b->y + b->height) - fmax(a->y, b->y);

  if (width <= 0 || height <= 0)
    return 0;
  return width * height / (a->width * a->height + b->width * b->height - width * height);
}

typedef struct {
  double xx, yy, xy;
} Covariance;

/* Of points that are spread evenly over the box. */
static Covariance
covariance_of(const QcResult *box)
{
  double along = box->width * box->width / 12, across = box->height * box->height / 12;
  double cosine = cos(box->angle), sine = sin(box->angle);

  return (Covariance){
      .xx = along * cosine * cosine + across * sine * sine,
      .yy = along * sine * sine + across * cosine * cosine,
      .xy = (along - across) * cosine * sine,
  };
}

/* ProbIoU (Llerena et al., 2021): one less the Hellinger distance between the boxes as Gaussians.
 */
static double
probabilistic_iou(const QcResult *a, const QcResult *b)
{
  Covariance first = covariance_of(a), second = covariance_of(b);
  Covariance mean = {(first.xx + second.xx) / 2, (first.yy + second.yy) / 2,
                     (first.xy + second.xy) / 2};
  double dx = a->x + a->width / 2 - b->x - b->width / 2;
  double dy = a->y + a->height / 2 - b->y - b->height / 2;
  double determinant = mean.xx * mean.yy - mean.xy * mean.xy;
  double own_determinant = fabs(a->width * a->height * b->width * b->height) / 144;
  double mahalanobis =
      (mean.yy * dx * dx - 2 * mean.xy * dx * dy + mean.xx * dy * dy) / determinant;
  double bhattacharyya = mahalanobis / 8 + log(determinant / own_determinant) / 2;

  return isfinite(bhattacharyya) ? 1 - sqrt(1 - exp(-fmax(bhattacharyya, 0))) : 0;
}

static gboolean
is_covered(const QcResult *box, QcResult *const *better, guint count, double threshold)
{
  for (guint i = 0; i < count; i++) {
    if (better[i]->class_id != box->class_id)
      continue;

    double overlap = box->has_angle ? probabilistic_iou(box, better[i])
                                    : intersection_over_union(box, better[i]);
    if (overlap > threshold)
      return TRUE;
  }
  return FALSE;
}

/**
 * qc_results_suppress_overlaps:
 * @self: results that a decoder has just added
 *
 * Drops each box that overlaps a better one of its class by more than the caller's threshold.
 */
void
qc_results_suppress_overlaps(QcResults *self)
{
  qc_results_sort(self);

  g_autoptr(GPtrArray) all = self->items;
  GPtrArray *kept = g_ptr_array_new_with_free_func((GDestroyNotify)qc_result_unref);

  for (guint i = 0; i < MIN(all->len, MAX_CANDIDATES) && kept->len < self->max_results; i++) {
    QcResult *box = all->pdata[i];
    /* Among turned boxes, dropped ones suppress others too: the Fast NMS that Ultralytics uses. */
    const GPtrArray *better = box->has_angle ? all : kept;
    guint count = box->has_angle ? i : kept->len;

    if (!is_covered(box, (QcResult *const *)better->pdata, count, self->iou_threshold))
      g_ptr_array_add(kept, qc_result_ref(box));
  }
  self->items = kept;
}
