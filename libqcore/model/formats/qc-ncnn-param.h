/* Finds a graph's layers in the .param file that it was converted to. */
#pragma once

#include "graph/qc-graph.h"

typedef struct {
  /* From each QcNode that is one of the file's Convolution, ConvolutionDepthWise or InnerProduct
   * layers to that layer's name. */
  GHashTable *names;
  /* The type and name of the first layer that ncnn2int8 quantizes without the table, or NULL. */
  char *always_quantized;
} QcNcnnParam;

/* Fails, naming the file, also where a layer's weights are not those of its node. */
QcNcnnParam *qc_ncnn_param_match(const char *path, const QcGraph *graph, GError **error);
void qc_ncnn_param_free(QcNcnnParam *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QcNcnnParam, qc_ncnn_param_free)
