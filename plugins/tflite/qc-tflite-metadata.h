/* What a file says of its preprocessing, its decoder and its labels. Whatever cannot be read of
 * that is left out, since the network runs without it. */
#pragma once

#include "file/qc-tflite-file.h"

#include "graph/qc-graph.h"
#include "model/qc-model.h"

/* `bytes` is the whole file. */
void tfl_metadata_import(const TflFile *file, GBytes *bytes, QcGraph *graph);
/* The model, with the mean and std of the file's description if it has no others. */
QcModel *tfl_metadata_add_normalization(const TflFile *file, QcModel *model);

void tfl_metadata_export(TflFile *file, QcModel *model, gboolean input_is_reordered);
