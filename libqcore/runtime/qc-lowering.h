/* What the files that turn nodes into steps share.
 *
 * DequantizeLinear emits nothing: its output is *encoded*, held as uint8 codes with a scale. Nodes
 * with an integer step read the codes, and real values are made only if some node asks for them.
 * On the other side, a node with an integer step swallows the QuantizeLinear that follows it. */
#pragma once

#include "runtime/qc-chain.h"
#include "runtime/qc-view.h"

/* real = (code - zero_point) * scale */
typedef struct {
  float scale;
  int zero_point;
} QcAffine;

typedef struct {
  QcView view; /* int8 values are held as uint8, shifted by 128 */
  gboolean encoded;
  QcAffine affine; /* when encoded */
} QcOperand;

typedef struct {
  gboolean bound, has_real, has_home;
  QcOperand operand;
  QcView real; /* an encoded value, dequantized */
  QcView home; /* a Concat's output, allocated early so that its inputs are written in place */
} QcSlot;

typedef struct {
  QcPlan *plan;
  QcGraph *graph;
  GHashTable *observed;
  QcSlot *slots; /* by value id */
  guint8 *done;  /* by node id */
  QcNode *node;  /* the one being lowered */
} QcLowering;

/* Where a node's result goes: through any clamp, then into a QuantizeLinear if there is one. */
typedef struct {
  QcValue *value; /* the last one */
  QcNode *clamp_node, *quantize_node;
  QcClamp clamp;
  QcAffine affine;
  QcSaturation saturation;
} QcSink;

/* qc-lowering.c: values and their memory */
QcView qc_lowering_allocate(QcLowering *self, QcDType dtype, const QcShape *shape, QcOrder order);
/* Memory for a step's result: inside the Concat that it goes to, where it can be. */
QcView qc_lowering_place(QcLowering *self, const QcValue *value, QcOrder order);
/* Call once the step that writes it is emitted. */
void qc_lowering_bind(QcLowering *self, const QcValue *value, QcOperand operand);
QcOperand qc_lowering_operand(QcLowering *self, const QcValue *value);
QcView qc_lowering_real(QcLowering *self, const QcValue *value);
QcView qc_lowering_make_dense(QcLowering *self, const QcView *view, QcOrder order);
QcView qc_lowering_make_image(QcLowering *self, const QcView *view);
/* Swaps between int8 and its shifted form, into `to`. */
void qc_lowering_shift(QcLowering *self, const QcView *from, const QcView *to);
QcStep *qc_lowering_emit(QcLowering *self, QcStepKind kind, const QcView *input,
                         const QcView *second_input, const QcView *output);
/* Copies, dequantizes, quantizes or requantizes `from` into `to`, as the sink (or NULL) needs. */
void qc_lowering_convert(QcLowering *self, const QcOperand *from, const QcView *to,
                         const QcSink *sink);
void qc_lowering_mark(QcLowering *self, const QcNode *node, gboolean integer);

/* qc-lower-qdq.c: patterns of QuantizeLinear and DequantizeLinear */
gboolean qc_affine_equal(QcAffine a, QcAffine b);
/* For a node of either kind with constant, per-tensor, 8-bit parameters. */
gboolean qc_node_get_affine(const QcNode *node, QcAffine *affine);
/* NULL unless one node alone needs the value. */
QcNode *qc_lowering_sole_consumer(QcLowering *self, const QcValue *value);
QcSink qc_lowering_find_sink(QcLowering *self, QcValue *value, gboolean quantize);
gboolean qc_sink_keeps_codes(const QcSink *sink, QcAffine affine);
guint8 qc_sink_quantize(const QcSink *sink, float value);
void qc_lowering_take_sink(QcLowering *self, const QcSink *sink, gboolean integer);
/* Runs a node whose inputs are all constant. */
QcTensor *qc_node_fold(const QcNode *node, GError **error);
gboolean qc_lowering_fold_constants(QcGraph *graph, GError **error);

/* qc-lower-pointwise.c */
typedef struct {
  QcChain chain;
  QcSink sink;
  guint8 *tables;
} QcTableMatch;

typedef struct {
  QcSink sink;
  QcAddStep step;
} QcAddMatch;

gboolean qc_lowering_match_table(QcLowering *self, QcNode *first, QcAffine affine,
                                 QcTableMatch *match);
void qc_lowering_take_table(QcLowering *self, const QcTableMatch *match);
/* `a` and `b` are both NULL for a float addition. */
gboolean qc_lowering_match_add(QcLowering *self, QcNode *add, const QcAffine *a, const QcAffine *b,
                               QcAddMatch *match);

/* Each of these lowers self->node and whatever fuses with it, or returns FALSE to leave it to the
 * reference. */
gboolean qc_lower_quantize(QcLowering *self);
gboolean qc_lower_dequantize(QcLowering *self);
gboolean qc_lower_table(QcLowering *self);
gboolean qc_lower_arithmetic(QcLowering *self);
gboolean qc_lower_convolution(QcLowering *self);
gboolean qc_lower_pool(QcLowering *self);
gboolean qc_lower_resize(QcLowering *self);
gboolean qc_lower_concat(QcLowering *self);
gboolean qc_lower_view(QcLowering *self);
void qc_lower_reference(QcLowering *self);

/* qc-lower-concat.c: the part of a Concat's output that `value` can be written straight into. */
gboolean qc_lowering_find_home(QcLowering *self, const QcValue *value, QcView *home);
