#pragma once

#include "image/qc-model-input.h"
#include "results/qc-results.h"

typedef enum {
  QC_MASK_CLASSES,    /* one channel of class numbers */
  QC_MASK_SCORES,     /* a channel for each class */
  QC_MASK_FOREGROUND, /* one channel, or a weighted sum of several, against a threshold */
} QcMaskKind;

/* A map that covers the model's input. It is scaled to the image only when someone asks for it. */
typedef struct {
  QcMaskKind kind;
  QcTensor *tensor; /* float32; NULL without a mask */
  int channels, height, width;
  gboolean channels_last;
  float threshold;
  float *weights; /* one for each channel, or NULL */
} QcMask;

struct _QcResult {
  int class_id;
  double score;
  char *label;
  gboolean has_box, has_angle, crowd;
  double x, y, width, height, angle;
  double *keypoints;
  gsize n_keypoint_values;
  QcMask mask;
  QcTensor *embedding;
  QcImageMapping mapping;
};

struct _QcResults {
  GPtrArray *items; /* QcResult */
  QcImageMapping mapping;
  gboolean mapped; /* whether coordinates are the image's yet, and no longer the input's */
  double threshold, iou_threshold;
  guint max_results;
};

/* qc-result.c: a reference to the tensor if it is float32, or else a converted copy. */
QcTensor *qc_tensor_as_floats(QcTensor *tensor, GError **error);
/* Moves a result from the input's pixels to the image's. FALSE if its box is not in the image. */
gboolean qc_result_map_to_image(QcResult *self);

/* qc-results.c */
QcResults *qc_results_new_for_decoding(const QcImageMapping *mapping, double threshold,
                                       double iou_threshold, guint max_results);
/* Sorts the best first, and drops what is under the threshold. Equal scores keep their order. */
void qc_results_sort(QcResults *self);
/* Sorts them, maps them to the image, and keeps `max_results`. */
void qc_results_finish(QcResults *self);
