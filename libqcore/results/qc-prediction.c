#include "results/qc-results-private.h"

#include <math.h>

/* Bounds the quadratic work when a threshold lets everything through. */
#define MAX_DETECTIONS 1000

G_DEFINE_ENUM_TYPE(QcDecoder, qc_decoder, G_DEFINE_ENUM_VALUE(QC_DECODER_AUTO, "auto"),
                   G_DEFINE_ENUM_VALUE(QC_DECODER_CLASSES, "classes"),
                   G_DEFINE_ENUM_VALUE(QC_DECODER_BOXES, "boxes"),
                   G_DEFINE_ENUM_VALUE(QC_DECODER_YOLOV8, "yolov8"))

static double
area_of(QcBox box)
{
  return fmax(box.right - box.left, 0) * fmax(box.bottom - box.top, 0);
}

static double
overlap_of(QcBox a, QcBox b)
{
  double shared = area_of((QcBox){fmax(a.left, b.left), fmax(a.top, b.top), fmin(a.right, b.right),
                                  fmin(a.bottom, b.bottom)});

  return shared > 0 ? shared / (area_of(a) + area_of(b) - shared) : 0;
}

static int
best_first(gconstpointer a, gconstpointer b)
{
  double first = ((const QcPrediction *)a)->confidence;
  double second = ((const QcPrediction *)b)->confidence;

  return (first < second) - (first > second);
}

void
qc_suppress_overlaps(GArray *predictions, double max_overlap)
{
  QcPrediction *all = (QcPrediction *)predictions->data;
  guint kept = 0;

  g_array_sort(predictions, best_first);
  for (guint i = 0; i < predictions->len && kept < MAX_DETECTIONS; i++) {
    gboolean covered = FALSE;

    for (guint j = 0; j < kept && !covered; j++)
      covered =
          all[j].class_id == all[i].class_id && overlap_of(all[j].box, all[i].box) > max_overlap;
    if (!covered)
      all[kept++] = all[i];
  }
  g_array_set_size(predictions, kept);
}
