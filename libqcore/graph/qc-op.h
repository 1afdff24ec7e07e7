/* The operator table: everything that is known about an operator stands in its one QcOp. */
#pragma once

#include "graph/qc-graph.h"

G_BEGIN_DECLS

/* What the quantizer and the planner may assume. A GENERIC operator needs no edit outside its
 * entry, and runs in float through `run`; so does a POINTWISE one, which also joins tables. */
typedef enum {
  QC_OP_GENERIC,
  /* Each output element depends only on the inputs' elements at its place, after NumPy
   * broadcasting, so `run` also works on arrays whose axes are all permuted alike. */
  QC_OP_POINTWISE,
  QC_OP_CLAMP, /* pointwise: Relu, Clip */
  QC_OP_ADD,   /* pointwise */
  QC_OP_MUL,   /* pointwise */
  QC_OP_CONV,
  QC_OP_CONV_TRANSPOSE,
  QC_OP_GEMM,
  QC_OP_MATMUL,
  QC_OP_MAX_POOL,     /* also global */
  QC_OP_AVERAGE_POOL, /* also global */
  QC_OP_RESIZE,
  QC_OP_CONCAT,
  QC_OP_RESHAPE, /* the first input's elements in the same order: Reshape, Flatten, Squeeze ... */
  QC_OP_TRANSPOSE,
  QC_OP_SLICE,
  QC_OP_SPLIT,
  /* Every output element is a copy of one of the first input's, and `run` takes any element type:
   * Gather, Tile, Expand, DepthToSpace, SpaceToDepth. */
  QC_OP_MOVE,
  QC_OP_QUANTIZE,
  QC_OP_DEQUANTIZE,
} QcOpKind;

struct _QcOp {
  const char *name;
  QcOpKind kind;
  /* Checks the node, and sets its outputs' types and shapes as far as they can be known. */
  gboolean (*infer)(QcNode *node, GError **error);
  /* The plain reference. There is an array per port, with NULL data for one left out; outputs are
   * allocated. Sizes come from the arrays, not the node's values. Several threads may call it. */
  gboolean (*run)(const QcNode *node, const QcArray *inputs, const QcArray *outputs,
                  GError **error);
};

QC_API const QcOp *qc_op_find(const char *name);
QC_API gboolean qc_op_is_pointwise(const QcOp *op);

/* What follows describes nodes whose shapes are inferred and static. */

/* A window over height and width. With one spatial axis, that is the width and the height is 1. */
typedef struct {
  int kernel[2], stride[2], dilation[2];
  int pad_begin[2], pad_end[2]; /* with auto_pad and output_shape resolved */
} QcWindow;

/* For convolutions and pools. FALSE with more than two spatial axes. */
QC_API gboolean qc_node_get_window(const QcNode *node, QcWindow *window);

/* For QC_OP_CLAMP; an open end is infinite. FALSE when a bound is not constant. Needs no shapes. */
QC_API gboolean qc_node_get_clamp(const QcNode *node, float *min, float *max);

/* For QC_OP_TRANSPOSE: output axis i is input axis perm[i]. */
QC_API void qc_node_get_permutation(const QcNode *node, int perm[QC_MAX_RANK]);

/* For QC_OP_SLICE: per input axis, the first index taken and the step. */
QC_API gboolean qc_node_get_slice(const QcNode *node, gint64 starts[QC_MAX_RANK],
                                  gint64 steps[QC_MAX_RANK]);

/* One output position along a resized axis: in[low] * (1 - weight) + in[high] * weight. */
typedef struct {
  gint32 low, high;
  float weight;
} QcResizeTap;

/* For QC_OP_RESIZE: fills a tap per output position of `axis`; for "nearest", low equals high and
 * the weight is 0. FALSE when two taps cannot express the node (cubic, antialias, extrapolation).
 */
QC_API gboolean qc_node_get_resize_taps(const QcNode *node, int axis, QcResizeTap *taps);

G_END_DECLS
