#pragma once

#include "evaluate/qc-evaluator.h"
#include "evaluate/qc-similarity.h"
#include "evaluate/qc-tally.h"

struct _QcEvaluator {
  GObject parent;
  QcTensorDecoder *decoder, *reference_decoder;
  QcTask task;
  GHashTable *classes_by_label; /* the model's; made when it is first needed */
  GHashTable *unmatched_labels; /* the dataset's names that the model lacks */
  char *first_unmatched;        /* what the first of them was taken for, in words */
  QcTally *labelled, *reference_labelled, *compared;
  GArray *similarities;     /* QcSimilarity, for each output or for the embedding */
  double moved_probability; /* summed over a classifier's samples */
  guint64 n_samples, n_labelled, n_compared;
  guint64 n_with_nan, n_unknown_labels, n_unequal_sizes;
};
