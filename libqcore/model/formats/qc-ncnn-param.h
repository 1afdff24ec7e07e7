/* Finds a graph's layers in the .param file that it was converted to. */
#pragma once

#include "graph/qc-graph.h"

/* Maps each QcNode that is one of the file's Convolution, ConvolutionDepthWise or InnerProduct
 * layers to that layer's name. Errors name the file. */
GHashTable *qc_ncnn_param_match(const char *path, const QcGraph *graph, GError **error);
