/* A graph lowered for fixed input shapes: a list of fused steps over views of a few buffers.
 * Every backend runs this same plan, with the arithmetic that is written here.
 *
 * Quantized activations are always uint8; int8 ones are shifted by 128, with their zero point.
 * rne() rounds half to even. Float operations in integer steps are float32, and never fused. */
#pragma once

#include "graph/qc-op.h"

G_BEGIN_DECLS

#define QC_ARENA_ALIGNMENT 64

typedef enum {
  QC_BUFFER_ARENA,
  QC_BUFFER_INPUT, /* the caller's memory, aligned to its element only */
  QC_BUFFER_OUTPUT,
  QC_BUFFER_CONSTANT,
} QcBufferKind;

typedef struct {
  QcBufferKind kind;
  gsize size;         /* bytes */
  gsize arena_offset; /* ARENA: a multiple of QC_ARENA_ALIGNMENT */
  guint port;         /* INPUT, OUTPUT: which one */
  QcTensor *constant; /* CONSTANT */
} QcBuffer;

/* Element (i, j, ...) is at offset + i * strides[0] + j * strides[1] ... elements into the buffer.
 *
 * An *image* is a view of shape N, H, W, C with strides H*W*p, W*p, p, 1. The pixel stride p is at
 * least C; the elements between two pixels are another tensor's, and must not be written. */
typedef struct {
  guint buffer;
  QcDType dtype;
  gint64 offset;
  QcShape shape;
  gint64 strides[QC_MAX_RANK];
} QcView;

/* How a result becomes uint8: clamp(rne(x) + zero_point, min, max). */
typedef struct {
  int zero_point, min, max;
} QcSaturation;

/* For float results: the bounds of a fused Relu or Clip, infinite where there is none. */
typedef struct {
  float min, max;
} QcClamp;

/* uint8: y = clamp(rne((a * a_scale + b * b_scale) + offset), min, max)
 * float: y = clamp(a + b) */
typedef struct {
  float a_scale, b_scale, offset;
  int min, max;
  QcClamp clamp;
} QcAddStep;

/* uint8: y = saturation(float((a - a_zero_point) * (b - b_zero_point)) * multiplier)
 * float: y = clamp(a * b) */
typedef struct {
  int a_zero_point, b_zero_point;
  float multiplier;
  QcSaturation saturation;
  QcClamp clamp;
} QcMulStep;

#define QC_GATE_SIZE 32

/* Activations such as SiLU and GELU are x times a *gate* that rises from 0 to 1. This is a
 * piecewise linear one in 16-bit fixed point, small enough for vector registers. Segments -16 to 15
 * are stored at their number modulo 32. The first and last do not rise, and no segment ends above
 * 32767. */
typedef struct {
  guint16 starts[QC_GATE_SIZE], rises[QC_GATE_SIZE];
} QcGate;

/* From a float v to uint8. int16() saturates, and times(a, b) = (a * b + 2^14) >> 15.
 *
 *   x = int16(rne(v))
 *   p = x * span, whose high half is the segment and whose low half the place in it
 *   i = clamp(p >> 16, -16, 15)
 *   g = starts[i] + (((p & 65535) * rises[i]) >> 16)
 *   y = clamp(times(int16(times(x, g) + offset), gain), min, max) */
typedef struct {
  gint32 span;   /* how many segments the range of x covers; 1 to 32767 */
  gint32 offset; /* fits int16 */
  gint32 gain;   /* 0 to 32767 */
} QcGateChannel;

/* Images. Matrix products are 1x1 convolutions. Padding stands for real zero.
 *
 * uint8 input:    sum = bias[c] + the sum of (x - input_zero_point) * (w - weight_zero_points[c])
 *   uint8 output: y = saturation(float(sum) * multipliers[c]); then y = table[y], if there is one
 *     with a gate: y is as QcGateChannel says, for v = float(sum) * multipliers[c], never NaN
 *   float output: y = clamp(float(sum) * multipliers[c])
 * float input:    y = clamp(bias[c] + the sum of x * w)
 *
 * With a second input, an image like the output, the result is `residual` of a = y and b = that. */
typedef struct {
  QcWindow window;
  int groups;
  QcTensor *weights; /* int8 or float32, dense: output channels, input channels / groups, H, W */
  QcTensor *bias;    /* int32 or float32, per output channel; never NULL */
  gint8 *weight_zero_points; /* per output channel; NULL when all are 0, as in our own models */
  int input_zero_point;
  float *multipliers;
  QcSaturation saturation;
  QcClamp clamp;
  guint8 *table; /* 256 entries, or NULL */
  QcAddStep residual;
  QcGate *gate; /* or NULL. Only a backend that says so in `supports_step` is given one. */
  QcGateChannel *gate_channels;
} QcConvStep;

/* Images. Only the part of a window inside the image counts, and that part is never empty.
 * multipliers[] has an entry for each of the output's H * W positions.
 *
 * maximum:       y = the largest x
 * uint8 average: y = saturation(float(the sum of (x - input_zero_point)) * multipliers[position])
 * float average: y = the sum of x * multipliers[position] */
typedef struct {
  QcWindow window;
  int input_zero_point;
  float *multipliers;
  QcSaturation saturation;
} QcPoolStep;

/* Images. With mix(a, b, w) = a * (1 - w) + b * w, columns are mixed first and then rows; a uint8
 * result is rne() of that. */
typedef struct {
  gboolean nearest; /* every weight is 0: y = x[rows[].low, columns[].low] */
  QcResizeTap *rows, *columns;
} QcResizeStep;

/* y = tables[256 * c + x]. n_tables is 1, and c is 0; or it is the last axis's size, and c the
 * index along that axis. */
typedef struct {
  guint8 *tables;
  int n_tables;
} QcTableStep;

/* quantize:   y = saturation(x / scale); NaN gives the minimum
 * dequantize: y = float(x - zero_point) * scale */
typedef struct {
  float scale;
  QcSaturation saturation;
} QcConvertStep;

/* In the steps of transformers, reciprocal(), inverse_root(), exp2() and coarse_exp2() are those of
 * runtime/qc-functions.h. */

/* Images: LayerNormalization or RMSNormalization of each pixel's channels. A uint8 input is first
 * dequantized by `input`. total() adds element i, in order, to partial sum i % 16, and then those
 * 16 in a tree of neighbours: ((0 + 1) + (2 + 3)) + ...
 *
 *   d = x - total(x) * share, or x itself unless `centres`
 *   y = (d * inverse_root(total(d * d) * share + epsilon)) * gains[c] + offsets[c]
 *
 * A uint8 result is saturation(y). */
typedef struct {
  QcConvertStep input;
  gboolean centres;
  float share; /* 1 over the number of channels */
  float epsilon;
  float *gains, *offsets;
  QcSaturation saturation;
} QcNormStep;

#define QC_ATTENTION_MAX_INTEGER_KEYS 8191
#define QC_ATTENTION_MAX_INTEGER_FEATURES 4096

/* Softmax(Q K^T * scale + bias) V. The inputs are Q, K and V, all uint8 or all float, and perhaps a
 * float bias. For one query, with k going through the keys in order:
 *
 *   x[k] = s[k] * scale + bias[k]
 *   t[k] = (x[k] - the largest of x and -FLT_MAX) * QC_LOG2_E
 *   y    = float(the sum of p[k] * v[k]) * (multiplier * reciprocal(max(float(the sum of p), 1)))
 *
 * uint8: s[k] = float(the sum of (q - query_zero_point) * key). The keys' zero point would add the
 *               same to every score.
 *        p[k] = rne(coarse_exp2(max(t[k], -32)) * 2^share_bits), and v = V - value_zero_point.
 *               `share_bits` is at most 14, and so low that the int32 sums are exact.
 * float: s[k] = the sum of q * key, and p[k] = t[k] < -64 ? 0 : exp2(t[k]). Products may be fused.
 *
 * A uint8 result is saturation(y). A query whose bias is -infinity for every key gives y = 0. The
 * bias of a uint8 step is never NaN or +infinity in a sound model; the result is then unspecified.
 */
typedef struct {
  float scale, multiplier;
  int query_zero_point, value_zero_point, share_bits;
  QcSaturation saturation;
} QcAttentionStep;

#define QC_SWISH_TERMS 5

/* Floats. SiLU and both kinds of GELU are x times the sigmoid of an odd polynomial:
 *
 *   u = min(x * x, largest_square)
 *   t = x * (terms[0] + u * (terms[1] + u * ...)), over `n_terms`
 *   y = x * reciprocal(1 + exp2(clamp(t, -120, 120))) */
typedef struct {
  int n_terms;
  float terms[QC_SWISH_TERMS]; /* the rest are 0 */
  float largest_square;
} QcSwishStep;

/* Images, from float to uint8 with a scale for each pixel. That is the second output, a float image
 * of one channel. The extremes skip NaN, and start from 0.
 *
 *   scale = max(the largest x * above, the least x * below, least_scale)
 *   y     = saturation(x * reciprocal(scale)) */
typedef struct {
  float above, below, least_scale;
  QcSaturation saturation;
} QcQuantizeRowsStep;

/* What a kind of step asks of its views. */
typedef enum {
  QC_VIEWS_IMAGES,
  /* All views have one shape, of rank 1 or more, with any strides (0 to broadcast). Axes are sorted
   * by the output's strides, and merged wherever all views allow. */
  QC_VIEWS_ELEMENTWISE,
  QC_VIEWS_DENSE, /* a port left out has QC_DTYPE_UNKNOWN */
  /* Axes: batch, head, token, feature. Features are adjacent, and other strides are free. Where
   * they are uint8, their number is a multiple of 4. The bias has the axes batch, head, query, key,
   * and a stride of 0 or 1 along the queries. */
  QC_VIEWS_HEADS,
} QcViewForm;

/* The order means nothing: ask qc_step_get_form(). New kinds go at the end. */
typedef enum {
  QC_STEP_CONV,
  QC_STEP_DEPTHWISE, /* a convolution with groups = input channels = output channels */
  QC_STEP_MAX_POOL,
  QC_STEP_AVERAGE_POOL,
  QC_STEP_RESIZE,
  QC_STEP_ADD,
  QC_STEP_MUL,
  QC_STEP_TABLE,
  QC_STEP_QUANTIZE,
  QC_STEP_DEQUANTIZE,
  QC_STEP_COPY,      /* any element type */
  QC_STEP_REFERENCE, /* node->op->run() on the host */
  QC_STEP_NORM,
  QC_STEP_ATTENTION,
  QC_STEP_SWISH,
  QC_STEP_QUANTIZE_ROWS,
} QcStepKind;

#define QC_N_STEP_KINDS (QC_STEP_QUANTIZE_ROWS + 1)

/* A step's outputs never share elements with its inputs, and no view but a reference's is empty. */
typedef struct {
  QcStepKind kind;
  /* The node that it mainly stands for; NULL for some copies of inputs and outputs. */
  const QcNode *node;
  guint n_inputs, n_outputs;
  QcView *inputs, *outputs;
  union {
    QcConvStep conv;
    QcPoolStep pool;
    QcResizeStep resize;
    QcAddStep add;
    QcMulStep mul;
    QcTableStep table;
    QcConvertStep convert;
    QcNormStep norm;
    QcAttentionStep attention;
    QcSwishStep swish;
    QcQuantizeRowsStep quantize_rows;
  };
} QcStep;

/* Where an observed activation is to be found once `step` has run (-1: before the first). */
typedef struct {
  const QcValue *value;
  int step;
  QcView view; /* float32 rows, with a column per channel; columns are adjacent */
} QcProbe;

/* Consecutive steps that a backend may run interleaved, for instance a band of rows at a time. No
 * two buffers that they use share bytes. */
typedef struct {
  guint first_step, last_step;
} QcStepGroup;

typedef struct {
  QcGraph *graph;  /* static; it owns the nodes and values that are named here */
  GArray *buffers; /* QcBuffer */
  GArray *steps;   /* QcStep */
  GArray *probes;  /* QcProbe, by step */
  gsize arena_size;
  guint8 *node_is_integer; /* by node id */
  GArray *groups;          /* private: see qc_plan_find_group() */
} QcPlan;

/* An empty plan. It frees its steps' views, arrays and tensors. `graph` may be NULL. */
QC_API QcPlan *qc_plan_new(QcGraph *graph);
QC_API QcPlan *qc_plan_ref(QcPlan *plan);
QC_API void qc_plan_unref(QcPlan *plan);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QcPlan, qc_plan_unref)

/* Appends a zeroed step with room for its views. The pointer holds until the next call. */
QC_API QcStep *qc_plan_add_step(QcPlan *plan, QcStepKind kind, guint n_inputs, guint n_outputs);

/* For QcBackendClass.group_steps, which adds its groups in running order. */
QC_API void qc_plan_group_steps(QcPlan *plan, guint first_step, guint last_step);
/* A step that is in no group is one by itself. */
QC_API QcStepGroup qc_plan_find_group(const QcPlan *plan, guint step);

QC_API void qc_conv_step_clear(QcConvStep *conv);
QC_API const char *qc_step_kind_name(QcStepKind kind);
QC_API QcViewForm qc_step_get_form(const QcStep *step);
QC_API gint64 qc_step_count_macs(const QcStep *step);

/* `bases` has the address of each buffer. */
static inline gpointer
qc_view_data(const QcView *view, gpointer const *bases)
{
  return (guint8 *)bases[view->buffer] + view->offset * (gint64)qc_dtype_size(view->dtype);
}

G_END_DECLS
