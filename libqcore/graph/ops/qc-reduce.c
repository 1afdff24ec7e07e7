/* Reductions, CumSum and CumProd. Float32 is reduced as it is; other types go through float64. */
#include "graph/ops/qc-math.h"
#include "graph/ops/qc-ops.h"

typedef enum {
  SUM,
  SUM_OF_MAGNITUDES,
  SUM_OF_SQUARES,
  LOG_OF_EXPONENTIALS,
  PRODUCT,
  LARGEST,
  SMALLEST,
} Fold;

typedef enum {
  AS_IS,
  MEAN,
  ROOT,
  LOGARITHM,
} Finish;

typedef struct {
  Fold fold;
  Finish finish;
} Reduction;

/* Elements that are converted and folded at a time. */
#define BLOCK 512

gboolean
qc_node_read_reduced_axes(const QcNode *node, QcInts *axes, GError **error)
{
  int rank = node->inputs[0]->shape.rank;

  if (!qc_node_read_axes(node, 1, rank, axes, error))
    return FALSE;
  if (!qc_node_get_int(node, "noop_with_empty_axes", 0))
    qc_ints_default_to_range(axes, rank);
  return TRUE;
}

static gboolean
keeps_axes(const QcNode *node)
{
  return qc_node_get_int(node, "keepdims", 1) != 0;
}

static gboolean
infer_reduce(QcNode *node, GError **error)
{
  const QcShape *input = &node->inputs[0]->shape;
  QcShape *output = &node->outputs[0]->shape;
  QcInts axes;

  if (!qc_node_read_reduced_axes(node, &axes, error))
    return FALSE;
  if (!axes.known) {
    *output = qc_shape_dynamic(keeps_axes(node) ? input->rank : QC_DYNAMIC);
    return TRUE;
  }
  output->rank = 0;
  for (int axis = 0; axis < input->rank; axis++)
    if (keeps_axes(node) || !qc_ints_contain(&axes, axis))
      output->dims[output->rank++] = qc_ints_contain(&axes, axis) ? 1 : input->dims[axis];
  return TRUE;
}

static inline double
add_exponentials(double a, double b)
{
  double high = MAX(a, b);

  return isinf(high) ? high : high + log1p(exp(-fabs(a - b)));
}

/* With a stride of 0 the elements fold into one total; with 1, each into its own. */
#define FOLD(expression)                 \
  if (stride == 0) {                     \
    double total = *totals;              \
    for (gint64 i = 0; i < count; i++)   \
      total = (expression);              \
    *totals = total;                     \
  } else {                               \
    for (gint64 i = 0; i < count; i++) { \
      double total = totals[i];          \
      totals[i] = (expression);          \
    }                                    \
  }                                      \
  break

/* The folds that only vectorize in float32. FALSE for any other. */
G_ALWAYS_INLINE static inline gboolean
fold_floats(Fold fold, double *totals, gint64 stride, const float *x, gint64 count)
{
  float sum;

  if (fold == LOG_OF_EXPONENTIALS && stride == 1) {
    for (gint64 i = 0; i < count; i++) {
      float total = totals[i], high = qc_select(total > x[i], total, x[i]);
      float rest = qc_log(1 + qc_exp(-fabsf(total - x[i])));
      totals[i] = qc_select(fabsf(high) == INFINITY, high, high + rest);
    }
  } else if (fold == LOG_OF_EXPONENTIALS) {
    float high = qc_fold_extreme(x, count, -INFINITY, 1);
    QC_SUM(sum, count, qc_exp(x[i] - high));
    *totals = add_exponentials(*totals, isinf(high) ? high : high + logf(sum));
  } else if (fold == SUM && stride == 0) {
    QC_SUM(sum, count, x[i]);
    *totals += sum;
  } else if (fold == LARGEST && stride == 0) {
    *totals = qc_fold_extreme(x, count, *totals, 1);
  } else if (fold == SMALLEST && stride == 0) {
    *totals = qc_fold_extreme(x, count, *totals, -1);
  } else {
    return FALSE;
  }
  return TRUE;
}

static QC_MULTIVERSION(void, fold_block,
                       (Fold fold, double *totals, gint64 stride, const QcArray *input,
                        gint64 start, gint64 count),
                       (fold, totals, stride, input, start, count))
{
  double x[BLOCK];

  if (input->dtype == QC_DTYPE_FLOAT32 &&
      fold_floats(fold, totals, stride, (const float *)input->data + start, count))
    return;
  qc_convert(x, QC_DTYPE_FLOAT64, qc_array_at(input, start), input->dtype, count);
  switch (fold) {
  case SUM:
    FOLD(total + x[i]);
  case SUM_OF_MAGNITUDES:
    FOLD(total + fabs(x[i]));
  case SUM_OF_SQUARES:
    FOLD(total + x[i] * x[i]);
  case LOG_OF_EXPONENTIALS:
    FOLD(add_exponentials(total, x[i]));
  case PRODUCT:
    FOLD(total * x[i]);
  case LARGEST:
    FOLD(MAX(x[i], total));
  case SMALLEST:
    FOLD(MIN(x[i], total));
  }
}

/* Folds each row of a dense plane into its own total. Short rows are common, and a call for each
 * would take longer than they do. */
static QC_MULTIVERSION(void, fold_rows,
                       (Fold fold, double *totals, const float *x, gint64 rows, gint64 width),
                       (fold, totals, x, rows, width))
{
  for (gint64 row = 0; fold == SUM && row < rows; row++)
    fold_floats(SUM, totals + row, 0, x + row * width, width);
  for (gint64 row = 0; fold == LARGEST && row < rows; row++)
    fold_floats(LARGEST, totals + row, 0, x + row * width, width);
  for (gint64 row = 0; fold == SMALLEST && row < rows; row++)
    fold_floats(SMALLEST, totals + row, 0, x + row * width, width);
}

static void
fold_all(Fold fold, double *totals, const QcArray *input, const QcInts *axes)
{
  gint64 strides[QC_MAX_RANK] = {0}, done = 0;
  QcShape kept = input->shape;
  QcWalk walk = {0};

  for (int i = 0; i < axes->count; i++)
    kept.dims[axes->items[i]] = 1;
  qc_shape_strides(&kept, kept.rank, strides);
  for (int axis = 0; axis < kept.rank; axis++)
    qc_walk_add(&walk, (QcWalkAxis){input->shape.dims[axis], {strides[axis]}});
  for (qc_walk_start(&walk); !walk.done; qc_walk_next(&walk)) {
    gint64 stride = walk.columns.strides[0], width = walk.columns.size;
    if (input->dtype == QC_DTYPE_FLOAT32 && (fold == SUM || fold == LARGEST || fold == SMALLEST) &&
        stride == 0 && walk.rows.strides[0] == 1 && width <= BLOCK) {
      fold_rows(fold, totals + walk.offsets[0], (const float *)input->data + done, walk.rows.size,
                width);
      done += walk.rows.size * width;
      continue;
    }
    for (gint64 row = 0; row < walk.rows.size; row++, done += width)
      for (gint64 column = 0; column < width; column += BLOCK)
        fold_block(fold, totals + walk.offsets[0] + row * walk.rows.strides[0] + column * stride,
                   stride, input, done + column, MIN(BLOCK, width - column));
  }
}

static double
saturate(double number, QcDType dtype)
{
  double levels = dtype == QC_DTYPE_BOOL ? 2 : ldexp(1, 8 * (int)qc_dtype_size(dtype));
  double min = g_str_has_prefix(qc_dtype_name(dtype), "int") ? -levels / 2 : 0;

  return CLAMP(number, min, min + levels - 1);
}

static gboolean
run_reduce(const QcNode *node, const QcArray *inputs, const QcArray *outputs, GError **error)
{
  static const double neutral[] = {[LOG_OF_EXPONENTIALS] = -INFINITY,
                                   [PRODUCT] = 1,
                                   [LARGEST] = -INFINITY,
                                   [SMALLEST] = INFINITY};
  const Reduction *reduction = node->op->details;
  g_autoptr(QcTensor) scratch = qc_tensor_alloc(QC_DTYPE_FLOAT64, &outputs->shape, error);
  gint64 count = qc_shape_count(&outputs->shape);
  QcInts axes;

  if (!scratch || !qc_node_read_reduced_axes(node, &axes, error))
    return FALSE;

  double *totals = qc_tensor_array(scratch).data;
  double terms = (double)qc_shape_count(&inputs->shape) / count;
  qc_fill(totals, &neutral[reduction->fold], sizeof *totals, count);
  fold_all(reduction->fold, totals, inputs, &axes);
  for (gint64 i = 0; reduction->finish != AS_IS && i < count; i++)
    totals[i] = reduction->finish == MEAN   ? totals[i] / terms
                : reduction->finish == ROOT ? sqrt(totals[i])
                                            : log(totals[i]);
  /* An empty reduction is infinite, which an integer type saturates at. */
  for (gint64 i = 0; terms == 0 && !qc_dtype_is_float(outputs->dtype) && i < count; i++)
    totals[i] = saturate(totals[i], outputs->dtype);
  qc_convert(outputs->data, outputs->dtype, totals, QC_DTYPE_FLOAT64, count);
  return TRUE;
}

static QcAxisLink
link_reduce(const QcNode *node, guint input, int axis)
{
  QcInts axes;
  int place = axis;

  if (input > 0 || !qc_node_read_reduced_axes(node, &axes, NULL) || !axes.known)
    return QC_NO_LINK;
  if (keeps_axes(node))
    return (QcAxisLink){axis, qc_ints_contain(&axes, axis)};
  for (int i = 0; i < axes.count; i++)
    place -= axes.items[i] < axis;
  return qc_ints_contain(&axes, axis) ? QC_NO_LINK : (QcAxisLink){place, FALSE};
}

static void
permute_reduce(QcGraph *graph, QcNode *node, const int *place)
{
  QcInts axes;

  qc_node_read_axes(node, 1, node->inputs[0]->shape.rank, &axes, NULL);
  qc_permute_axes(graph, node, 1, &axes, place);
}

static gboolean
upgrade_reduce(QcGraph *graph, QcNode *node, int opset, GError **error)
{
  if (opset >= 18 || qc_node_is(node, "ReduceSum"))
    qc_node_move_ints_to_input(graph, node, "axes", 1);
  return TRUE;
}

static gboolean
infer_cumulative(QcNode *node, GError **error)
{
  node->outputs[0]->shape = node->inputs[0]->shape;
  return qc_check_indices(node, 1, error) && qc_check_scalar(node, 1, error);
}

static gboolean
run_cumulative(const QcNode *node, const QcArray *inputs, const QcArray *outputs, GError **error)
{
  gboolean exclusive = qc_node_get_int(node, "exclusive", 0) != 0;
  gboolean reverse = qc_node_get_int(node, "reverse", 0) != 0;
  gboolean multiplies = qc_node_is(node, "CumProd");
  g_autoptr(QcTensor) scratch = qc_array_convert(inputs, QC_DTYPE_FLOAT64, error);
  gint64 given;
  int axis;

  qc_convert(&given, QC_DTYPE_INT64, inputs[1].data, inputs[1].dtype, 1);
  if (!scratch || !qc_resolve_axis(given, inputs->shape.rank, &axis, error))
    return FALSE;

  QcSpan span = qc_shape_span(&inputs->shape, axis, axis + 1);
  double *values = qc_tensor_array(scratch).data;
  for (gint64 line = 0; line < span.outer * span.inner; line++) {
    double *first = values + line / span.inner * span.size * span.inner + line % span.inner;
    double total = multiplies ? 1 : 0;
    for (gint64 i = 0; i < span.size; i++) {
      double *value = first + (reverse ? span.size - 1 - i : i) * span.inner, before = total;
      total = multiplies ? total * *value : total + *value;
      *value = exclusive ? before : total;
    }
  }
  qc_convert(outputs->data, outputs->dtype, values, QC_DTYPE_FLOAT64,
             qc_shape_count(&inputs->shape));
  return TRUE;
}

static QcAxisLink
link_cumulative(const QcNode *node, guint input, int axis)
{
  QcInts axes;

  if (!qc_node_read_axes(node, 1, node->inputs[0]->shape.rank, &axes, NULL) || !axes.known)
    return QC_NO_LINK;
  return qc_link_along(input, axis, axes.items[0]);
}

#define REDUCE(name, fold, finish)                                               \
  name, QC_OP_GENERIC, infer_reduce, run_reduce, QC_INPUTS(1, 2),                \
      .upgrade = upgrade_reduce, .link = link_reduce, .permute = permute_reduce, \
      .details = &(const Reduction)                                              \
  {                                                                              \
    fold, finish                                                                 \
  }

const QcOp qc_reduce_ops[] = {
    {"CumProd", QC_OP_GENERIC, infer_cumulative, run_cumulative, QC_INPUTS(2, 2),
     .link = link_cumulative},
    {"CumSum", QC_OP_GENERIC, infer_cumulative, run_cumulative, QC_INPUTS(2, 2),
     .link = link_cumulative},
    {REDUCE("ReduceL1", SUM_OF_MAGNITUDES, AS_IS)},
    {REDUCE("ReduceL2", SUM_OF_SQUARES, ROOT)},
    {REDUCE("ReduceLogSum", SUM, LOGARITHM)},
    {REDUCE("ReduceLogSumExp", LOG_OF_EXPONENTIALS, AS_IS)},
    {REDUCE("ReduceMax", LARGEST, AS_IS)},
    {REDUCE("ReduceMean", SUM, MEAN)},
    {REDUCE("ReduceMin", SMALLEST, AS_IS)},
    {REDUCE("ReduceProd", PRODUCT, AS_IS)},
    {REDUCE("ReduceSum", SUM, AS_IS)},
    {REDUCE("ReduceSumSquare", SUM_OF_SQUARES, AS_IS)},
    {0},
};
