#include "evaluate/qc-average-precision.h"

#include <math.h>

#define RECALL_POINTS 101

static double
area_of(QcBox box)
{
  return (box.right - box.left) * (box.bottom - box.top);
}

/* A crowd is measured by how much of the detection lies inside it. */
static double
overlap_of(QcBox detection, const QcScoredBox *truth)
{
  double width = fmin(detection.right, truth->box.right) - fmax(detection.left, truth->box.left);
  double height = fmin(detection.bottom, truth->box.bottom) - fmax(detection.top, truth->box.top);

  if (width <= 0 || height <= 0)
    return 0;

  double shared = width * height;
  return shared /
         (truth->crowd ? area_of(detection) : area_of(detection) + area_of(truth->box) - shared);
}

void
qc_match_boxes(const GArray *detections, const GArray *truths, GArray *matches)
{
  const QcScoredBox *truth = (const QcScoredBox *)truths->data;
  g_autofree guint16 *taken = g_new0(guint16, truths->len); /* a bit for each threshold */
  g_autofree double *overlaps = g_new(double, truths->len);

  for (guint i = 0; i < detections->len; i++) {
    const QcScoredBox *detection = &g_array_index(detections, QcScoredBox, i);
    QcMatch match = {.score = detection->score};

    for (guint j = 0; j < truths->len; j++)
      overlaps[j] = overlap_of(detection->box, &truth[j]);
    for (int level = 0; level < QC_N_IOU_THRESHOLDS; level++) {
      double threshold = 0.5 + level * ((0.95 - 0.5) / (QC_N_IOU_THRESHOLDS - 1));
      double best_overlap = threshold;
      guint16 bit = 1 << level;
      gboolean in_crowd = FALSE;
      gint64 best = -1;

      for (guint j = 0; j < truths->len; j++)
        if (truth[j].crowd) {
          in_crowd = in_crowd || overlaps[j] >= threshold;
        } else if (!(taken[j] & bit) && overlaps[j] >= best_overlap) {
          best_overlap = overlaps[j];
          best = j;
        }
      if (best >= 0) {
        taken[best] |= bit;
        match.matched |= bit;
      } else if (in_crowd) {
        match.ignored |= bit;
      }
    }
    g_array_append_val(matches, match);
  }
}

static int
best_first(gconstpointer a, gconstpointer b)
{
  double first = ((const QcMatch *)a)->score, second = ((const QcMatch *)b)->score;

  return (first < second) - (first > second);
}

/* The mean, over evenly spaced recalls, of the best precision at that recall or a higher one. */
static double
interpolate(const GArray *matches, guint64 n_truths, guint16 bit)
{
  double best[RECALL_POINTS + 1] = {0}, sum = 0;
  guint64 n_found = 0, n_counted = 0;
  int point = 0; /* the highest recall that is reached */

  for (guint i = 0; i < matches->len; i++) {
    const QcMatch *match = &g_array_index(matches, QcMatch, i);

    n_counted += !(match->ignored & bit);
    if (!(match->matched & bit))
      continue;
    n_found++;
    while (point + 1 < RECALL_POINTS && (point + 1) * 0.01 <= (double)n_found / (double)n_truths)
      point++;
    best[point] = fmax(best[point], (double)n_found / (double)n_counted);
  }
  for (point = RECALL_POINTS - 1; point >= 0; point--) {
    best[point] = fmax(best[point], best[point + 1]);
    sum += best[point];
  }
  return sum / RECALL_POINTS;
}

double
qc_average_precision(GArray *matches, guint64 n_truths, int n_thresholds)
{
  double sum = 0;

  g_array_sort(matches, best_first);
  for (int level = 0; level < n_thresholds; level++)
    sum += interpolate(matches, n_truths, 1 << level);
  return sum / n_thresholds;
}
