/* A variant's error in the terms of the model's task: flips, boxes, masks or a cosine. */
#pragma once

#include "evaluate/qc-evaluator.h"
#include "experiment/qc-experiment.h"

/* A mapping that leaves results in the pixels of the model's input. */
QcImageMapping *qc_map_sample(QcModel *model, const GPtrArray *inputs);
/* Adds one sample. The lists hold QcTensor. */
gboolean qc_evaluator_compare(QcEvaluator *evaluator, QcModel *model, const GPtrArray *inputs,
                              const GPtrArray *expected, const GPtrArray *actual, GError **error);

/* Runs `graph`, a variant of `model`, and returns an evaluator that has seen the samples. */
QcEvaluator *qc_experiment_evaluate(const QcExperiment *self, QcModel *model,
                                    QcTensorDecoder *decoder, QcGraph *graph, QcSampleRange samples,
                                    GError **error);
