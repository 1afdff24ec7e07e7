/* The description that MediaPipe's tasks and Android Studio read, as far as it tells how an image
 * is normalised. It is a FlatBuffer of its own, in the metadata. */
#pragma once

#include "qc-tflite-file.h"

#define TFL_KEY_DESCRIPTION "TFLITE_METADATA"

typedef struct {
  float mean[3], std[3];
} TflNormalization;

/* That of the first input. FALSE if there is none. */
gboolean tfl_description_read(const TflFile *file, TflNormalization *normalization);
/* For a file whose one input is an RGB image. */
void tfl_description_write(TflFile *file, const TflNormalization *normalization);
