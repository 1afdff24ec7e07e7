/* The properties that say what a model's outputs mean. */
#pragma once

#include "common/qc-element.h"
#include "results/qc-tensor-decoder.h"

typedef struct {
  char *decoder, *labels_file;
} QcDecoderProperties;

/* Adds "decoder" and "labels-file", for the QcDecoderProperties at `offset`. */
void qc_element_class_add_decoder(gpointer klass, gsize offset);

/* Returns `model` with what those properties say stored in it; as it is if they are unset. */
QcModel *qc_element_store_decoder(gpointer element, const QcDecoderProperties *source,
                                  QcModel *model, GError **error);

/* Gives a decoder that has no labels those that `dataset` states, if they fit. It may be NULL. */
gboolean qc_decoder_adopt_class_names(QcTensorDecoder *decoder, QcDataset *dataset);

/* `sample`, or a copy, that has a mapping. Without an image, results stay in the input's pixels. */
GstBuffer *qc_buffer_with_mapping(GstBuffer *sample, QcModel *model, const GPtrArray *inputs);
