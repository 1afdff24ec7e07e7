/* What the operators' files share. Unless its `upgrade` says otherwise, an operator has the meaning
 * of opset 13 and later. Before `infer`, outputs have the first input's type and an unknown rank.
 */
#pragma once

#include "graph/ops/qc-array.h"
#include "graph/qc-edit.h"

/* A family's entries, ended by one without a name. */
extern const QcOp qc_activation_ops[], qc_arithmetic_ops[], qc_attention_ops[], qc_composite_ops[],
    qc_control_ops[], qc_conv_ops[], qc_deform_conv_ops[], qc_einsum_ops[], qc_filter_ops[],
    qc_fourier_ops[], qc_fused_ops[], qc_gather_ops[], qc_generate_ops[], qc_grid_sample_ops[],
    qc_integer_ops[], qc_logic_ops[], qc_loop_ops[], qc_matmul_ops[], qc_matrices_ops[],
    qc_normalization_ops[], qc_pad_ops[], qc_pool_ops[], qc_qoperator_ops[], qc_quantize_ops[],
    qc_rearrange_ops[], qc_recurrent_ops[], qc_reduce_ops[], qc_reshape_ops[], qc_resize_ops[],
    qc_roi_ops[], qc_scatter_ops[], qc_select_ops[], qc_sequence_ops[], qc_slice_ops[],
    qc_softmax_ops[], qc_suppression_ops[], qc_unpool_ops[];

#define QC_INPUTS(min, max) .min_inputs = (min), .max_inputs = (max)
#define qc_invalid(error, ...) qc_fail(error, QC_ERROR_INVALID_MODEL, __VA_ARGS__)
#define qc_unsupported(error, ...) qc_fail(error, QC_ERROR_UNSUPPORTED, __VA_ARGS__)

/* No size is larger, so the product of two never overflows. */
#define QC_MAX_SIZE G_MAXINT32

gboolean qc_node_check_ports(const QcNode *node, GError **error);
/* Of all its inputs and its first output, as `link` needs. */
gboolean qc_node_knows_ranks(const QcNode *node);
gboolean qc_value_check_size(const QcValue *value, GError **error);
/* Whether a graph's input can be fed this shape. */
gboolean qc_value_check_takes(const QcValue *input, const QcShape *shape, GError **error);
/* A list of `count` NULLs, which owns the tensors that take their places. */
GPtrArray *qc_tensor_list_new(guint count);
/* Whether inference has found all the elements of its outputs. */
gboolean qc_node_knows_outputs(const QcNode *node);
/* Runs an inferred node whose inputs' elements are all known. Gives a QcTensor for each output
 * port, or NULL for one that is left out. */
GPtrArray *qc_node_compute(const QcNode *node, GError **error);
/* Works out what it can of the elements of an inferred node's small outputs. */
gboolean qc_node_infer_elements(QcNode *node, GError **error);

/* Checks of a node's inputs. One that is left out passes. */
gboolean qc_check_floats(const QcNode *node, GError **error);
gboolean qc_check_dtype(const QcNode *node, guint index, QcDType dtype, GError **error);
gboolean qc_check_indices(const QcNode *node, guint index, GError **error);
gboolean qc_check_rank(const QcNode *node, guint index, int min, int max, GError **error);
gboolean qc_check_scalar(const QcNode *node, guint index, GError **error);
gboolean qc_check_vector(const QcNode *node, guint index, gint64 length, GError **error);
/* Fails, saying that the shapes of two inputs do not fit together. */
gboolean qc_fail_shapes(const QcNode *node, guint first, guint second, GError **error);

/* Finds a string attribute among the NULL-terminated `names`; the first is the default. */
gboolean qc_node_read_choice(const QcNode *node, const char *name, const char *const *names,
                             int *choice, GError **error);

gboolean qc_resolve_axis(gint64 given, int rank, int *axis, GError **error);
/* The attribute "axis", which counts in the first input. */
gboolean qc_node_read_axis(const QcNode *node, gint64 fallback, int *axis, GError **error);
/* The same, for an inferred node. */
int qc_node_axis(const QcNode *node, gint64 fallback);

/* A list of sizes, axes or the like. Items that are not known satisfy qc_is_unknown(). */
typedef struct {
  int count; /* QC_DYNAMIC when even that is not known */
  gboolean known;
  gint64 items[2 * QC_MAX_RANK];
} QcInts;

/* Exports compute sizes with ordinary operators (Shape, Gather, Concat), and inference runs those
 * on int64 lists in which dynamic sizes are symbols. A symbol must pass through them unchanged, so
 * it is an int64 too, from a reserved range: QC_UNKNOWN is any unknown number, and the 2^32 above
 * it each stand for one axis of one value. The range lies between -2^62 and G_MININT64, and away
 * from both, since exporters write those for "no bound". */
#define QC_UNKNOWN (-3 * (G_GINT64_CONSTANT(1) << 61))

static inline gboolean
qc_is_unknown(gint64 item)
{
  return item >= QC_UNKNOWN && item <= QC_UNKNOWN + G_MAXUINT32;
}

/* The size of an axis, or else its symbol. */
static inline gint64
qc_value_size(const QcValue *value, int axis)
{
  if (value->shape.dims[axis] >= 0)
    return value->shape.dims[axis];
  return value->symbols[axis] ? value->symbols[axis]
                              : QC_UNKNOWN + 1 + (gint64)value->id * QC_MAX_RANK + axis;
}

static inline void
qc_value_set_size(QcValue *value, int axis, gint64 size)
{
  value->shape.dims[axis] = size < 0 ? QC_DYNAMIC : size;
  value->symbols[axis] = qc_is_unknown(size) && size != QC_UNKNOWN ? size : 0;
}

/* An input that is left out gives a known, empty list. */
gboolean qc_node_read_ints(const QcNode *node, guint index, QcInts *ints, GError **error);
/* The attribute "axes" or else input `index`: distinct, and made positive where known. */
gboolean qc_node_read_axes(const QcNode *node, guint index, int rank, QcInts *axes, GError **error);
/* For Pad: what is added ahead of each axis, then behind each. */
gboolean qc_node_read_pads(const QcNode *node, QcInts *pads, GError **error);
/* For reductions: the axes that are reduced. */
gboolean qc_node_read_reduced_axes(const QcNode *node, QcInts *axes, GError **error);
/* Sets an output's shape from a list of sizes. */
gboolean qc_value_set_sizes(QcValue *value, const QcInts *sizes, GError **error);
/* Fills an empty list with all the axes. */
void qc_ints_default_to_range(QcInts *axes, int count);
gboolean qc_ints_contain(const QcInts *ints, gint64 item);

/* Arithmetic on sizes that may be QC_DYNAMIC. */
gboolean qc_sizes_agree(gint64 a, gint64 b);
gint64 qc_size_of_axes(const QcShape *shape, int first, int end);
QcShape qc_shape_dynamic(int rank);
void qc_shape_insert_axis(QcShape *shape, int axis, gint64 size);
void qc_shape_remove_axis(QcShape *shape, int axis);
/* Widens `shape` as NumPy would to hold `other` too. FALSE when they do not fit. */
gboolean qc_shape_broadcast(QcShape *shape, const QcShape *other);
/* Whether `shape` has the rank and the sizes that `declared` fixes. */
gboolean qc_shape_fits(const QcShape *shape, const QcShape *declared);
gboolean qc_shape_broadcasts_to(const QcShape *shape, const QcShape *target);

/* NULL when the port is left out. */
const QcArray *qc_optional_input(const QcNode *node, const QcArray *inputs, guint index);

/* Calls `run`, which takes only float32 and has one output, on arrays of any float type. */
gboolean
qc_run_in_float32(gboolean (*run)(const QcNode *, const QcArray *, const QcArray *, GError **),
                  const QcNode *node, const QcArray *inputs, const QcArray *output, GError **error);

/* Element `at` of int32 or int64 indices into an axis of `size`, counted from its start. */
static inline gboolean
qc_read_index(const QcArray *indices, gint64 at, gint64 size, gint64 *index, GError **error)
{
  gint64 given = indices->dtype == QC_DTYPE_INT32 ? ((const gint32 *)indices->data)[at]
                                                  : ((const gint64 *)indices->data)[at];

  *index = given < 0 ? given + size : given;
  if (*index >= 0 && *index < size)
    return TRUE;
  return qc_fail(error, QC_ERROR_INVALID_DATA,
                 "index %" G_GINT64_FORMAT " is out of range for size %" G_GINT64_FORMAT, given,
                 size);
}

/* Dense float32 matrices: `y` is `a` times `b`, which may be stored transposed. */
void qc_multiply_matrices(float *y, const float *a, const float *b, gboolean b_transposed,
                          gint64 rows, gint64 depth, gint64 columns);
/* For operators that have MatMul's or Conv's shapes, whatever their types. */
gboolean qc_matmul_infer_shape(QcNode *node, GError **error);
gboolean qc_conv_infer_shape(QcNode *node, guint bias, GError **error);
/* Which matrix of each operand gives the output's matrix number `product`. */
void qc_matmul_find_operands(const QcArray *inputs, const QcArray *output, gint64 product,
                             gint64 matrices[2]);

/* Rules that many operators have. */
#define QC_NO_LINK ((QcAxisLink){-1, TRUE})
QcAxisLink qc_link_broadcast(const QcNode *node, guint input, int axis);
/* The first input's axes stay in place, and only the batch axis is left alone. */
QcAxisLink qc_link_samples(const QcNode *node, guint input, int axis);
/* The same, but only `along` is mixed. */
QcAxisLink qc_link_along(guint input, int axis, int along);
void qc_layout_channels_first(const QcNode *node);
/* Moves the attribute "axis", whose default is `fallback`. */
void qc_permute_axis(QcNode *node, gint64 fallback, const int *place);
/* Lists these axes at their new places, in the attribute "axes" or else in input `index`. */
void qc_permute_axes(QcGraph *graph, QcNode *node, guint index, QcInts *axes, const int *place);

/* Labels the axes that have no letter yet. In `pattern`, '*' stands for the
 * spatial axes, and a leading '.' skips all but the last ones. `value` may be NULL. */
void qc_value_label(QcValue *value, const char *pattern);
/* FALSE when the axis has a letter, or another axis has this one. '?' is no letter. */
gboolean qc_value_label_axis(QcValue *value, int axis, char letter);
