#pragma once

#include "evaluate/qc-evaluator.h"
#include "evaluate/qc-similarity.h"
#include "evaluate/qc-tally.h"

struct _QcEvaluator {
  GObject parent;
  QcTensorDecoder *decoder, *reference_decoder;
  QcTask task;
  GHashTable *classes_by_label; /* the model's; made when it is first needed */
  QcTally *labelled, *reference_labelled, *compared;
  GArray *similarities;     /* QcSimilarity, for each output or for the embedding */
  double moved_probability; /* summed over a classifier's samples */
  guint64 n_samples, n_labelled, n_compared;
  guint64 n_with_nan, n_unknown_labels;
};
