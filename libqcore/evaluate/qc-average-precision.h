/* COCO's average precision for one class, with the matching and the interpolation of pycocotools.
 */
#pragma once

#include "results/qc-prediction.h"

/* IoU thresholds from 0.5 to 0.95. */
#define QC_N_IOU_THRESHOLDS 10

typedef struct {
  QcBox box;
  double score;   /* of a detection */
  gboolean crowd; /* of ground truth */
} QcScoredBox;

/* What became of a detection, with a bit for each threshold. */
typedef struct {
  double score;
  guint16 matched, ignored;
} QcMatch;

/* Appends a QcMatch for each of one image's detections, which come best first. The other
 * arrays hold QcScoredBox. */
void qc_match_boxes(const GArray *detections, const GArray *truths, GArray *matches);

/* The mean over the first `n_thresholds`, from 0 to 1. It sorts `matches`. `n_truths` leaves out
 * crowds, and is not 0. */
double qc_average_precision(GArray *matches, guint64 n_truths, int n_thresholds);
