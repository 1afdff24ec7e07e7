/* The error in the terms of the model's task, and the samples on which it is largest. */
#pragma once

#include "evaluate/qc-evaluator.h"

/* One model's answer to a sample. */
typedef struct {
  QcResults *results;
  char *picture; /* the model's input as a data URI, with any masks; NULL if it is no image */
} QcAnswer;

typedef struct {
  guint64 index; /* from 0, in the order of arrival */
  char *name;    /* or NULL */
  double value;  /* of the task's measure */
  double badness;
  QcAnswer expected, actual;
} QcWorstSample;

typedef struct {
  QcModel *model;
  QcTensorDecoder *decoder;
  QcEvaluator *evaluator;
  GPtrArray *worst; /* QcWorstSample, the worst first */
} QcTaskError;

/* Leaves `self` zeroed if neither model has outputs with a known meaning. */
gboolean qc_task_error_init(QcTaskError *self, QcModel *reference, QcModel *model, GError **error);
void qc_task_error_clear(QcTaskError *self);

/* Adds one sample. The lists hold QcTensor. `noise`, of its outputs, decides between equal losses.
 */
gboolean qc_task_error_add(QcTaskError *self, const char *name, const GPtrArray *inputs,
                           const GPtrArray *expected, const GPtrArray *actual, double noise,
                           GError **error);

/* qc-thumbnail.c: a small JPEG of an image tensor, as a data URI; or NULL. The masks of `results`
 * are tinted. `preprocess` may be NULL. */
char *qc_make_thumbnail(const QcTensor *tensor, const QcPreprocess *preprocess,
                        const QcResults *results);
/* The colour that stands for a class. */
void qc_get_class_colour(int class_id, guint8 rgb[3]);
