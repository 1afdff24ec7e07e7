/* Plans of one given convolution, with their memory. */
#pragma once

#include "cpu/qc-cpu-executor.h"

typedef struct {
  int size; /* of the square input */
  int inputs, outputs, kernel, stride;
  gboolean depthwise;
  QcDType input_type, output_type;
} LayerShape;

/* Input, weights and bias start as zeros, and multipliers as ones. */
typedef struct {
  QcPlan *plan;
  QcConvStep *conv;
  gpointer input, output;
  gsize input_size, output_size;
} Layer;

Layer layer_new(const LayerShape *shape);
void layer_clear(Layer *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Layer, layer_clear)

void layer_run(const Layer *self, QcExecutor *executor);

/* What the processor has, of that which `mask` would allow as QCORE_CPU. */
QcCpuKernels find_kernels(const char *mask);
