/* The built-in decoders, and what they share. */
#pragma once

#include "base/qc-shape.h"
#include "results/qc-tensor-decoder.h"

void qc_register_decoders(void);

GType qc_classes_decoder_get_type(void);
GType qc_boxes_decoder_get_type(void);
GType qc_detr_decoder_get_type(void);
GType qc_detections_decoder_get_type(void);
GType qc_yolo_decoder_get_type(void);
GType qc_mask_decoder_get_type(void);
GType qc_embedding_decoder_get_type(void);
GType qc_null_decoder_get_type(void);

/* qc-guess.c: the name of the decoder that a model's metadata and shapes show, or "none". */
const char *qc_guess_decoder(QcModel *model);

/* qc-stored-labels.c: qcore's own or Ultralytics'; or NULL. */
GStrv qc_read_stored_labels(QcModel *model);

/* qc-classes-decoder.c: the output that holds one vector, where all are vectors; or -1. */
int qc_find_vector_output(QcModel *model);

/* qc-boxes-decoder.c: the outputs of scores 1xNxC and of boxes 1xNx4. */
gboolean qc_find_scores_and_boxes(QcModel *model, guint *scores, guint *boxes);

typedef struct {
  int boxes, scores, classes;
} QcDetectionOutputs;

/* qc-detections-decoder.c: whether the first three outputs are these, in any order. */
gboolean qc_find_detection_outputs(QcModel *model, QcDetectionOutputs *found);

/* qc-decoders.c: an error that lists the model's outputs, and says what they should be. */
gboolean qc_refuse_outputs(QcModel *model, const char *wanted, GError **error);
/* "1x100x92, 1x100x4" */
char *qc_describe_outputs(QcModel *model);

/* Options that several decoders have. Each is a string that is "auto" by default. */
void qc_install_units_option(GObjectClass *klass, gsize offset);
void qc_install_scores_option(GObjectClass *klass, gsize offset);

static inline gboolean
qc_option_is_auto(const char *value)
{
  return !value || g_str_equal(value, "auto");
}
