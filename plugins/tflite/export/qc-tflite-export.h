/* From a quantized graph with static shapes to a TflFile.
 *
 * A node runs in int8 if its inputs and its result are quantized, and otherwise in float. Scales
 * that an operator demands are met with a QUANTIZE, so the file is valid whatever the platform was.
 *
 * The first error is kept in `error`, and the walk ends with that node. */
#pragma once

#include "../file/qc-tflite-file.h"

#include "qgraph/qc-fusion.h"

/* A value of the graph, as a tensor that holds its elements with the axes in some order. Transposes
 * and most reshapes only change the view, so the elements move only where an operator needs that.
 * The tensor's own shape may join or split those axes. */
typedef struct {
  TflTensor *tensor;
  QcShape shape;          /* as the graph sees it */
  int order[QC_MAX_RANK]; /* its axes in memory, outermost first */
} TflView;

typedef struct {
  TflFile *file;
  const QcGraph *graph;
  TflView *views;          /* by value id */
  GPtrArray *params;       /* by value id: an activation's QcQuantParams as int8, or NULL */
  GHashTable *conversions; /* so that a tensor is reshaped or requantized once for all readers */
  const char *stem;        /* new tensors are named after it */
  guint first_tensor;      /* of those that the present node has added */
  const char *float_layer; /* the first that has integer inputs, but gives float */
  GError *error;
} TflExport;

/* `ends` is the type of the real inputs and outputs. `float_layer` may be NULL. */
TflFile *tfl_graph_export(const QcGraph *graph, QcDType ends, char **float_layer, GError **error);
/* Whether an input or an output is written as NHWC, though the graph has it as NCHW. */
gboolean tfl_port_is_reordered(const QcValue *port);

/* qc-tflite-export-tensors.c */

void tfl_export_refuse(TflExport *self, const char *format, ...) G_GNUC_PRINTF(2, 3);

QcQuantParams *tfl_params_new(float scale, int zero_point);
QcQuantParams *tfl_params_covering(float min, float max);
/* The same levels in int8 or uint8. */
QcQuantParams *tfl_params_as(const QcQuantParams *params, QcDType dtype);
/* What int8 kernels demand of the result of LOGISTIC, SOFTMAX and TANH. */
QcQuantParams *tfl_params_fixed(TflCode code);

TflTensor *tfl_export_constant(TflExport *self, const char *role, QcTensor *data);
TflTensor *tfl_export_list(TflExport *self, const gint64 *ints, gint64 count);
/* A number in the type and on the levels of `like`. */
TflTensor *tfl_export_number(TflExport *self, float number, const TflTensor *like);

/* Adds an operator. Its result has `params`, or without them the type of `first`. */
TflOperator *tfl_export_emit(TflExport *self, TflCode code, const QcShape *shape,
                             QcQuantParams *params, TflTensor *first, TflTensor *second);
TflTensor *tfl_operator_result(const TflOperator *op);
/* The same for a result of the shape of `first`. */
TflTensor *tfl_export_map(TflExport *self, TflCode code, QcQuantParams *params, TflTensor *first,
                          TflTensor *second);
/* Quantizes, requantizes, or without `params` dequantizes. Plain integers stay as they are. */
TflTensor *tfl_export_convert(TflExport *self, TflTensor *tensor, QcQuantParams *params);
TflTensor *tfl_export_reshape(TflExport *self, TflTensor *tensor, const QcShape *shape);
TflTensor *tfl_export_transpose(TflExport *self, TflTensor *tensor, const int *perm);
TflTensor *tfl_export_clamp(TflExport *self, TflTensor *tensor, float min, float max);
/* The result of `op` behind a clamp, which may be NULL. `slot` holds its fused activation. */
TflTensor *tfl_export_activate(TflExport *self, TflOperator *op, guint slot, const QcNode *clamp);

/* qc-tflite-export-views.c */

extern const int tfl_plain_order[QC_MAX_RANK], tfl_channels_last[QC_MAX_RANK];

TflView tfl_view_new(TflTensor *tensor, const QcShape *shape, const int *order);
/* The sizes of `shape` in that order. */
QcShape tfl_shape_in_order(const QcShape *shape, const int *order);
/* Where in memory an axis is. */
int tfl_view_place(const TflView *view, int axis);
/* The view's order with one axis moved innermost. */
void tfl_view_order_ending_in(const TflView *view, int axis, int *order);
TflView tfl_view_transpose(const TflView *view, const int *perm);
TflView tfl_export_view_reshape(TflExport *self, const TflView *view, const QcShape *shape);
/* A tensor whose axes are the view's, in that order. */
TflTensor *tfl_export_arrange(TflExport *self, const TflView *view, const int *order);

/* Constants come dequantized. */
TflView tfl_export_get(TflExport *self, const QcValue *value);
/* The parameters with which `value` is computed in int8 from `input`; NULL for float. */
QcQuantParams *tfl_export_target(const TflExport *self, const TflView *input, const QcValue *value);
/* Makes the view the value, quantized as that is. One that is not may stay in integers. */
void tfl_export_bind(TflExport *self, const QcValue *value, TflView view);

/* The operators. Each is FALSE if the node is not of its family. */

gboolean tfl_export_layer(TflExport *self, const QcFusedNode *fused);
gboolean tfl_export_image_node(TflExport *self, const QcFusedNode *fused);
gboolean tfl_export_move(TflExport *self, const QcNode *node);
gboolean tfl_export_reduction(TflExport *self, const QcFusedNode *fused);
gboolean tfl_export_pointwise(TflExport *self, const QcNode *node, const QcNode *clamp);
gboolean tfl_export_chain(TflExport *self, const QcChain *chain, const QcNode **refused);

/* What the families share. */

/* NHWC, with a height of 1 for a signal; and back. */
TflTensor *tfl_export_to_image(TflExport *self, const TflView *view);
TflView tfl_export_from_image(TflExport *self, TflTensor *image, const QcShape *shape);
/* Sets the padding and strides with which a window gives `output`, an NHWC shape. Where neither
 * SAME nor VALID does, or unless `may_be_same`, it returns the image padded with `filler`. */
TflTensor *tfl_export_window(TflExport *self, TflTensor *image, const QcWindow *window,
                             const QcShape *output, float filler, gboolean may_be_same,
                             gint32 *options);
/* `pads` has a pair for each axis. */
TflTensor *tfl_export_pad(TflExport *self, TflTensor *tensor, const gint64 *pads, float filler);
TflTensor *tfl_export_slice(TflExport *self, TflTensor *tensor, const gint64 *starts,
                            const gint64 *steps, const QcShape *shape);
TflTensor *tfl_export_gather(TflExport *self, TflTensor *tensor, int axis, const gint64 *indices,
                             gint64 count);
/* Of two views that broadcast to `shape`: in int8 with `params`, and otherwise in float. */
TflView tfl_export_binary(TflExport *self, TflCode code, const TflView *a, const TflView *b,
                          QcQuantParams *params, const QcNode *clamp);
/* int8 x * factors[c] + offsets[c] along the last axis, with one rounding. */
TflTensor *tfl_export_affine(TflExport *self, TflTensor *tensor, const float *factors,
                             const float *offsets, gint64 count, QcQuantParams *params);
