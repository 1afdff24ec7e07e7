/* What a classifier or a detector says of an image. */
#pragma once

#include "base/qc-api.h"

G_BEGIN_DECLS

typedef struct {
  double left, top, right, bottom;
} QcBox;

typedef struct {
  int class_id;
  double confidence;
  const char *label; /* NULL without names; it belongs to the predictor */
  gboolean has_box;  /* a detection, and not the class of the whole image */
  QcBox box;
} QcPrediction;

/* The built-in decoders. Each value's nick is the name that qc_tensor_decoder_new() takes. */
typedef enum {
  QC_DECODER_AUTO,
  QC_DECODER_CLASSES, /* one score for each class */
  QC_DECODER_BOXES,   /* scores [1, N, classes] and corners [1, N, 4] */
  QC_DECODER_YOLOV8,  /* [1, 4 + classes, N]: centres and sizes, then scores */
  QC_DECODER_YOLOV5,
  QC_DECODER_YOLOX,
  QC_DECODER_END2END,
  QC_DECODER_DETR,
  QC_DECODER_YOLOV8_POSE,
  QC_DECODER_YOLOV8_SEG,
  QC_DECODER_YOLOV8_OBB,
  QC_DECODER_MASK,
  QC_DECODER_EMBEDDING,
  QC_DECODER_NONE,
  QC_DECODER_DETECTIONS,
} QcDecoder;

#define QC_TYPE_DECODER (qc_decoder_get_type())
QC_API GType qc_decoder_get_type(void);

/* Which detections are kept. */
typedef struct {
  double min_confidence;
  double max_overlap; /* intersection over union with a better one of the same class */
} QcDetectionLimits;

G_END_DECLS
