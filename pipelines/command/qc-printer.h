/* What `run` shows of each sample: its classes, its objects, or the ranges of its outputs. */
#pragma once

#include "qc-job.h"
#include "results/qc-tensor-decoder.h"

typedef struct {
  QcModel *model;
  QcTensorDecoder *decoder;
  gboolean guessed; /* no decoder was named, so any vector of scores is shown as classes */
  guint top;
  double threshold, iou_threshold;
  JsonBuilder *json; /* with an array open; NULL when the results are printed as they come */
} QcPrinter;

/* A QcResultFunc, for a QcPrinter. */
gboolean qc_printer_show(GstBuffer *buffer, GPtrArray *outputs, gpointer printer, GError **error);
