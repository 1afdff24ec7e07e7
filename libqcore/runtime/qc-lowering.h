/* What the files that turn fused nodes into steps share. */
#pragma once

#include "qgraph/qc-fusion.h"
#include "qgraph/qc-layer.h"
#include "qgraph/qc-pattern.h"
#include "qgraph/qc-quantized-graph.h"
#include "runtime/qc-view.h"

/* A value as a plan holds it. */
typedef struct {
  QcView view;                       /* int8 values are held as uint8, shifted by 128 */
  const QcQuantParams *quantization; /* NULL unless the view holds it quantized */
} QcOperand;

typedef struct {
  gboolean bound, has_real, has_concat_buffer;
  QcOperand operand;
  QcView real;          /* a quantized value, dequantized for the nodes that run in float */
  QcView concat_buffer; /* a Concat's output, allocated early so that inputs are written in place */
} QcValueState;

typedef struct {
  QcPlan *plan;
  QcGraph *graph;
  const QcFusion *fusion;
  GHashTable *observed;
  QcValueState *values;       /* by value id */
  guint8 *done;               /* by node id */
  guint8 *reserved;           /* by node id: it ends a pattern, such as a norm */
  QcNode *node;               /* the one being lowered */
  gboolean transformer_steps; /* whether the plan may have them */
} QcLowering;

/* What a step does to its result before it stores it: it may clamp it, and it may quantize it. */
typedef struct {
  QcValue *value; /* the one that is stored */
  QcNode *clamp_node;
  QcClamp clamp;
  const QcQuantParams *quantization; /* NULL for a float result */
  QcSaturation saturation;
} QcEpilogue;

/* qc-lower-epilogue.c */
/* The zero point among uint8 values, as a plan holds int8 ones too; 0 for NULL. */
int qc_unsigned_zero_point(const QcQuantParams *params);
/* For a step that computes `value`. Unless it `can_quantize`, the result is float. */
QcEpilogue qc_lowering_find_epilogue(QcLowering *self, QcValue *value, gboolean can_quantize);
/* One that stores the value as it is in the graph, with no clamp. */
QcEpilogue qc_epilogue_store(QcValue *value);
/* Whether it would leave every value with these parameters, which may be NULL, as it is. */
gboolean qc_epilogue_keeps(const QcEpilogue *epilogue, const QcQuantParams *params);
guint8 qc_epilogue_quantize(const QcEpilogue *epilogue, float value);

/* qc-lowering.c: values and their memory */
QcView qc_lowering_allocate(QcLowering *self, QcDType dtype, const QcShape *shape, QcOrder order);
QcView qc_lowering_add_constant(QcLowering *self, QcTensor *tensor);
/* Memory for a step that writes `value` with these parameters, or NULL: a slice of the Concat that
 * it goes to, where it can be. */
QcOperand qc_lowering_place(QcLowering *self, const QcValue *value, const QcQuantParams *params,
                            QcOrder order);
/* Call once the step that writes it is emitted. It is quantized here if that step could not. */
void qc_lowering_bind(QcLowering *self, QcValue *value, QcOperand operand);
QcOperand qc_lowering_operand(QcLowering *self, const QcValue *value);
QcOperand qc_lowering_real(QcLowering *self, const QcValue *value);
QcView qc_lowering_make_dense(QcLowering *self, const QcView *view, QcOrder order);
QcView qc_lowering_make_image(QcLowering *self, const QcView *view);
/* Swaps between int8 and its shifted form, into `to`. */
void qc_lowering_shift(QcLowering *self, const QcView *from, const QcView *to);
QcStep *qc_lowering_emit(QcLowering *self, QcStepKind kind, const QcView *input,
                         const QcView *second_input, const QcView *output);
/* Copies, dequantizes, quantizes or requantizes `from` into `to`. `epilogue` may be NULL. */
void qc_lowering_convert(QcLowering *self, const QcOperand *from, const QcView *to,
                         const QcEpilogue *epilogue);
/* Records that a node, which may be NULL, is part of a step. */
void qc_lowering_mark(QcLowering *self, const QcNode *node, gboolean integer);
/* Sets a pattern aside to be lowered at its last node. If an inner value is observed, the inner
 * nodes run as well, so that observing changes no result. */
void qc_lowering_reserve(QcLowering *self, const QcPattern *pattern);
gboolean qc_lowering_is_observed(const QcLowering *self, const QcValue *value);
/* The one node that reads a float value, if a step may take it and so never store the value. */
QcNode *qc_lowering_find_sole_reader(const QcLowering *self, const QcValue *value);

/* qc-lower-pointwise.c */
/* The longest chain that `first` starts, if none of its nodes is taken. */
gboolean qc_lowering_find_chain(const QcLowering *self, QcNode *first, QcChain *chain);
gboolean qc_lowering_observes_inside(const QcLowering *self, const QcChain *chain);
/* Gives an integer layer's step the chain as its gate, and marks its nodes, if that can be done.
 * The step's multipliers must give real values, and the chain's channels must be the layer's. */
gboolean qc_lowering_take_gate(QcLowering *self, const QcChain *chain, const QcLayer *layer,
                               QcConvStep *conv);
/* The chain's result for each quantized input, in a row for each of its channels; marks its nodes.
 * NULL unless both ends are quantized. */
guint8 *qc_lowering_take_table(QcLowering *self, const QcChain *chain, const QcQuantParams *input);
/* The same for x * gate(x) with a quantized gate, as other tools write SiLU. It gives the bytes of
 * a table and a multiplication, and sets `result`. NULL if `x` has any other readers. */
guint8 *qc_lowering_take_gated_table(QcLowering *self, const QcValue *x, QcValue **result);
/* `a` and `b` are both NULL for a float addition. */
QcAddStep qc_add_step_new(const QcQuantParams *a, const QcQuantParams *b,
                          const QcEpilogue *epilogue);

/* Each of these lowers self->node and whatever fuses with it, or returns FALSE to leave it to the
 * reference. */
gboolean qc_lower_table(QcLowering *self);
gboolean qc_lower_arithmetic(QcLowering *self);
gboolean qc_lower_convolution(QcLowering *self);
gboolean qc_lower_product(QcLowering *self);
gboolean qc_lower_swish(QcLowering *self);
gboolean qc_lower_norm(QcLowering *self);
gboolean qc_lower_attention(QcLowering *self);
gboolean qc_lower_token_scales(QcLowering *self);
gboolean qc_lower_pool(QcLowering *self);
gboolean qc_lower_resize(QcLowering *self);
gboolean qc_lower_concat(QcLowering *self);
gboolean qc_lower_rearrangement(QcLowering *self);
gboolean qc_lower_view(QcLowering *self);
void qc_lower_reference(QcLowering *self);

/* These reserve the pattern that `node` ends, if there is one. */
void qc_lowering_reserve_norm(QcLowering *self, const QcNode *node);
void qc_lowering_reserve_attention(QcLowering *self, const QcNode *node);
void qc_lowering_reserve_token_scales(QcLowering *self, const QcNode *node);

/* qc-lower-view.c: from the view of a node's input to that of an output, for a Split, a Slice, or a
 * Gather of one index. FALSE for any other node. */
gboolean qc_node_narrow_view(const QcNode *node, guint port, QcView *view);

/* qc-lower-concat.c: the slice of a Concat's output that `value` can be written straight into. */
gboolean qc_lowering_find_concat_slice(QcLowering *self, const QcValue *value,
                                       const QcQuantParams *params, QcView *slice);
