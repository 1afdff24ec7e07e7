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

/* Where an axis of an input is found in the outputs. */
typedef struct {
  int axis;       /* -1 when it is gone */
  gboolean mixed; /* positions along it are combined, moved or dropped */
} QcAxisLink;

#define QC_VARIADIC G_MAXUINT

struct _QcOp {
  const char *name;
  QcOpKind kind;
  /* Checks the node, and sets its outputs' types and shapes as far as they can be known. */
  gboolean (*infer)(QcNode *node, GError **error);
  /* The plain reference. There is an array per port, with NULL data for one left out; outputs are
   * allocated. Sizes come from the arrays, not the node's values. Several threads may call it. */
  gboolean (*run)(const QcNode *node, const QcArray *inputs, const QcArray *outputs,
                  GError **error);

  /* The first `min_inputs` are required, and so is each of a variadic list. */
  guint min_inputs, max_inputs;
  guint extra_outputs; /* how many may follow the first */
  QcDType dtype;       /* of the first output, where that is not the first input's */
  gboolean any_rank;   /* `infer` copes with inputs of unknown rank; otherwise it is left out */
  guint size_input;    /* the input that lists the output's sizes, or 0 */

  /* Rewrites a node from its own opset's meaning to that of `opset`; its inputs are inferred. It
   * may add nodes around it, with the meaning of opset 13. An operator without `infer` exists only
   * in files, and is always rewritten. */
  gboolean (*upgrade)(QcGraph *graph, QcNode *node, int opset, GError **error);
  /* Carries layouts, dynamic sizes and the batch axis through the node. Ranks are known. */
  QcAxisLink (*link)(const QcNode *node, guint input, int axis);
  /* Labels the axes whose meaning the operator itself fixes. */
  void (*layout)(const QcNode *node);
  /* Adjusts the node for data whose axis i has moved to place[i]. Parameters are constant. */
  void (*permute)(QcGraph *graph, QcNode *node, const int *place);
  gconstpointer details; /* for functions that a family of operators shares */
  /* For an operator whose outputs' sizes can depend on the data. It allocates a tensor for each
   * output port in use, and the caller frees those, after a failure too. */
  gboolean (*evaluate)(const QcNode *node, QcTensor *const *inputs, QcTensor **outputs,
                       GError **error);
};

QC_API const QcOp *qc_op_find(const char *name);
QC_API gboolean qc_op_is_pointwise(const QcOp *op);
/* Every operator's name, sorted. Free the list, but not the names. */
QC_DEPRECATED const char **qc_op_list(void);

/* Checks the node's ports, then infers its outputs from its inputs. Errors name the node. */
QC_API gboolean qc_node_infer(QcNode *node, GError **error);

/* What follows describes nodes whose shapes are inferred and static. */

/* A window over height and width. With one spatial axis, that is the width and the height is 1. */
typedef struct {
  int kernel[2], stride[2], dilation[2];
  int pad_begin[2], pad_end[2]; /* with auto_pad and output_shape resolved */
} QcWindow;

/* For convolutions and pools. FALSE with more than two spatial axes. What ceil_mode and
 * output_padding add at the end shows only in the output's shape. */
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
