/* A model's results against some truth, class by class. The truth is labels, or a reference's own
 * results. Memory is flat, but for 16 bytes for each detection. */
#pragma once

#include "results/qc-results.h"

typedef enum {
  QC_TALLY_TOP1,
  QC_TALLY_TOP5,
  QC_TALLY_MAP,
  QC_TALLY_MAP50,
  QC_TALLY_MIOU,
} QcTallyMeasure;

typedef struct _QcTally QcTally;

/* Of each class in each image, only the best `max_detections` count. */
QcTally *qc_tally_new(guint max_detections);
void qc_tally_free(QcTally *self);

void qc_tally_add_class(QcTally *self, const QcResults *results, int true_class);

/* Each of `truth` counts as the class that `true_classes` gives it, unless that is QC_NO_CLASS. */
void qc_tally_add_boxes(QcTally *self, const QcResults *results, const QcResults *truth,
                        const int *true_classes);

/* A pixel that is QC_MASK_VOID in either is left out. */
void qc_tally_add_pixels(QcTally *self, const guint8 *classes, const guint8 *true_classes,
                         gsize count);

/* From 0 to 100, for one class or with QC_NO_CLASS for all. NaN where there was no truth. */
double qc_tally_get(QcTally *self, QcTallyMeasure measure, int class_id);

/* The mAP with all classes ranked as one, which a few samples measure with less noise. */
double qc_tally_get_pooled_map(QcTally *self);

/* The lowest class above `class_id` that was seen, or QC_NO_CLASS. */
int qc_tally_next_class(QcTally *self, int class_id);

/* A class's true images, objects or pixels. */
guint64 qc_tally_count_truths(QcTally *self, int class_id);
