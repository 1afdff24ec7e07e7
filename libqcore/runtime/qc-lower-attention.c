/* Attention, as one step that never stores the scores. */
#include "qgraph/qc-attention.h"
#include "runtime/qc-lowering.h"

#include <math.h>

/* A value less its zero point has 8 bits and a sign, which leaves 23 for the sum of the shares. */
#define BITS_FOR_SHARES 23
#define MOST_SHARE_BITS 14

enum {
  BATCH,
  HEAD,
  QUERY,
  KEY,
};

/* Swaps the last two of a step's axes. */
static const int swap_matrices[] = {BATCH, HEAD, KEY, QUERY};

/* The scores' shape, with all axes ahead of the heads as one. */
static QcShape
shape_of_scores(const QcAttention *attention)
{
  const QcShape *shape = &attention->scores->outputs[0]->shape;
  int rank = shape->rank;

  return (QcShape){4,
                   {qc_shape_product(shape, 0, MAX(rank - 3, 0)),
                    rank > 2 ? shape->dims[rank - 3] : 1, shape->dims[rank - 2],
                    shape->dims[rank - 1]}};
}

/* Each matrix of scores must meet one of values, and a bias that changes cannot be scaled. */
static gboolean
find_attention(const QcLowering *self, const QcNode *node, QcAttention *attention)
{
  if (!self->transformer_steps || !qc_attention_find(self->graph, node, attention))
    return FALSE;
  if (!self->observed)
    qc_attention_take_operand_scales(attention, self->graph);

  const QcShape *scores = &attention->scores->outputs[0]->shape, *result = &node->outputs[0]->shape;
  if (qc_shape_count(&attention->queries->shape) == 0 || qc_shape_count(scores) == 0 ||
      qc_shape_count(result) == 0 || scores->rank != result->rank ||
      !qc_shape_equal(scores, &node->inputs[0]->shape) || !isfinite(attention->scale) ||
      memcmp(scores->dims, result->dims, (scores->rank - 1) * sizeof *scores->dims) != 0)
    return FALSE;
  for (guint i = 0; i < attention->n_terms; i++) {
    const QcScoreTerm *term = &attention->terms[i];
    if (!term->value->constant && term->value->dtype == QC_DTYPE_FLOAT32 && term->factor != 1)
      return FALSE;
  }
  return TRUE;
}

void
qc_lowering_reserve_attention(QcLowering *self, const QcNode *node)
{
  QcAttention attention;

  if (find_attention(self, node, &attention))
    qc_lowering_reserve(self, &attention.pattern);
}

/* `view`, broadcast to `full`, with the step's axes. */
static QcView
with_step_axes(QcLowering *self, const QcView *view, const QcShape *full, const QcShape *shape)
{
  QcView result = qc_view_broadcast(view, full);

  if (!qc_view_reshape(&result, shape, &result)) {
    result = qc_lowering_make_dense(self, &result, qc_order_plain());
    qc_view_reshape(&result, shape, &result);
  }
  return result;
}

static QcView
as_heads(QcLowering *self, const QcAttention *attention, const QcView *view, gboolean transposed)
{
  QcShape full = attention->scores->outputs[0]->shape, shape = shape_of_scores(attention);

  for (int i = 1; i <= 2; i++)
    full.dims[full.rank - i] = shape.dims[4 - i] = view->shape.dims[view->shape.rank - i];

  QcView heads = with_step_axes(self, view, &full, &shape);
  if (transposed)
    heads = qc_view_permute(&heads, swap_matrices);
  if (heads.strides[3] != 1)
    heads = qc_lowering_make_dense(self, &heads, qc_order_plain());
  heads.strides[3] = 1;
  return heads;
}

/* The bias */

static gint64
find_offset(const QcView *view, gint64 index)
{
  gint64 offset = 0;

  for (int axis = view->shape.rank - 1; axis >= 0; axis--) {
    offset += index % view->shape.dims[axis] * view->strides[axis];
    index /= view->shape.dims[axis];
  }
  return offset;
}

static QcView
broadcast_constant(const QcScoreTerm *term)
{
  QcView view = qc_view_dense(0, term->value->dtype, &term->value->shape, qc_order_plain());

  return qc_view_broadcast(&view, term->shape);
}

static float
read_term(const QcScoreTerm *term, gconstpointer data, gint64 offset)
{
  if (term->value->dtype == QC_DTYPE_FLOAT32)
    return ((const float *)data)[offset] * term->factor;
  return !((const guint8 *)data)[offset] == !term->hides ? -INFINITY : 0;
}

static gboolean
is_all_zero(const QcScoreTerm *term)
{
  gconstpointer data = qc_tensor_array(term->value->constant).data;

  for (gint64 i = 0, count = qc_shape_count(&term->value->shape); i < count; i++)
    if (read_term(term, data, i) != 0)
      return FALSE;
  return TRUE;
}

/* `sum` has its queries last, and a size of 1 along any axis on which no term depends. */
static void
add_constant_term(const QcScoreTerm *term, const QcShape *scores, const QcArray *sum)
{
  const gint64 *dims = sum->shape.dims;
  gconstpointer data = qc_tensor_array(term->value->constant).data;
  QcView view = broadcast_constant(term);
  const gint64 *strides = &view.strides[view.shape.rank - 2];
  float *target = sum->data;

  for (gint64 i = 0; i < dims[BATCH] * dims[HEAD]; i++) {
    gint64 matrix = i / dims[HEAD] * scores->dims[HEAD] + i % dims[HEAD];
    gint64 start = find_offset(&view, matrix * scores->dims[QUERY] * scores->dims[KEY]);
    for (gint64 key = 0; key < dims[2]; key++)
      for (gint64 query = 0; query < dims[3]; query++)
        *target++ += read_term(term, data, start + query * strides[0] + key * strides[1]);
  }
}

/* Leaves `bias` as it is if the constant terms add nothing. FALSE without the memory. */
static gboolean
sum_constant_terms(QcLowering *self, const QcAttention *attention, QcView *bias)
{
  const QcShape scores = shape_of_scores(attention);
  const QcScoreTerm *terms[QC_ATTENTION_MAX_TERMS];
  QcShape shape = {4, {1, 1, 1, 1}};
  guint n_terms = 0;

  for (guint i = 0; i < attention->n_terms; i++) {
    const QcScoreTerm *term = &attention->terms[i];
    if (!term->value->constant || is_all_zero(term))
      continue;
    QcView view = broadcast_constant(term);
    gboolean is_regular = qc_view_reshape(&view, &scores, &view);
    for (int axis = 0; axis < 4; axis++)
      if (!is_regular || view.strides[axis] != 0)
        shape.dims[swap_matrices[axis]] = scores.dims[axis];
    terms[n_terms++] = term;
  }
  if (n_terms == 0)
    return TRUE;

  g_autoptr(QcTensor) tensor = qc_tensor_alloc(QC_DTYPE_FLOAT32, &shape, NULL);
  if (!tensor)
    return FALSE;
  QcArray sum = qc_tensor_array(tensor);
  for (guint i = 0; i < n_terms; i++)
    add_constant_term(terms[i], &scores, &sum);
  *bias = qc_lowering_add_constant(self, tensor);
  *bias = qc_view_permute(bias, swap_matrices);
  return TRUE;
}

/* A mask's bytes become 2 where it hides, and twice the lowest float is -infinity. */
static QcView
mask_as_bias(QcLowering *self, const QcScoreTerm *term)
{
  QcView mask = qc_lowering_operand(self, term->value).view;
  QcView bias = qc_lowering_allocate(self, QC_DTYPE_FLOAT32, &mask.shape, qc_order_of(&mask));
  QcView bytes = qc_lowering_allocate(self, QC_DTYPE_UINT8, &mask.shape, qc_order_of(&mask));

  mask.dtype = QC_DTYPE_UINT8;
  QcStep *step = qc_lowering_emit(self, QC_STEP_TABLE, &mask, NULL, &bytes);
  qc_step_align_views(step, -1);
  step->table = (QcTableStep){g_malloc(256), 1};
  for (int i = 0; i < 256; i++)
    step->table.tables[i] = !i == !term->hides ? 2 : 0;

  step = qc_lowering_emit(self, QC_STEP_DEQUANTIZE, &bytes, NULL, &bias);
  qc_step_align_views(step, -1);
  step->convert = (QcConvertStep){-G_MAXFLOAT, {0, 0, 255}};
  return bias;
}

/* Without the axes along which it only repeats. */
static QcView
shrink(QcView view)
{
  for (int axis = 0; axis < view.shape.rank; axis++)
    view.shape.dims[axis] = view.strides[axis] == 0 ? 1 : view.shape.dims[axis];
  return view;
}

static void
add_changing_term(QcLowering *self, const QcScoreTerm *term, const QcShape *scores, QcView *bias)
{
  const QcOrder queries_last = qc_order_with_innermost(qc_order_plain(), 4, QUERY);
  QcView view = term->value->dtype == QC_DTYPE_FLOAT32 ? qc_lowering_real(self, term->value).view
                                                       : mask_as_bias(self, term);

  view = shrink(with_step_axes(self, &view, term->shape, scores));
  if (bias->dtype == QC_DTYPE_UNKNOWN) {
    *bias = qc_lowering_make_dense(self, &view, queries_last);
    return;
  }

  QcShape shape = view.shape;
  for (int axis = 0; axis < 4; axis++)
    shape.dims[axis] = MAX(shape.dims[axis], bias->shape.dims[axis]);
  QcView so_far = qc_view_broadcast(bias, &shape);
  view = qc_view_broadcast(&view, &shape);
  *bias = qc_lowering_allocate(self, QC_DTYPE_FLOAT32, &shape, queries_last);
  QcStep *step = qc_lowering_emit(self, QC_STEP_ADD, &so_far, &view, bias);
  qc_step_align_views(step, -1);
  step->add.clamp = (QcClamp){-INFINITY, INFINITY};
}

/* The step */

static gboolean
suits_integers(const QcOperand *operands, const QcAttention *attention)
{
  const QcShape *queries = &attention->queries->shape, *values = &attention->values->shape;
  gint64 features = queries->dims[queries->rank - 1];

  return operands[0].quantization && operands[1].quantization && operands[2].quantization &&
         features % 4 == 0 && features <= QC_ATTENTION_MAX_INTEGER_FEATURES &&
         values->dims[values->rank - 1] % 4 == 0 &&
         values->dims[values->rank - 2] <= QC_ATTENTION_MAX_INTEGER_KEYS;
}

static float
scale_of(const QcQuantParams *params)
{
  return params ? params->scales[0] : 1;
}

/* A token's heads lie side by side, so that joining them for the next product moves nothing. */
static QcOrder
order_of_result(int rank)
{
  QcOrder order = qc_order_plain();

  if (rank > 2) {
    order.axes[rank - 3] = rank - 2;
    order.axes[rank - 2] = rank - 3;
  }
  return order;
}

gboolean
qc_lower_attention(QcLowering *self)
{
  QcAttention attention;
  QcView views[4] = {0}, *bias = &views[3];

  if (!find_attention(self, self->node, &attention) || !sum_constant_terms(self, &attention, bias))
    return FALSE;
  const QcShape scores = shape_of_scores(&attention);
  for (guint i = 0; i < attention.n_terms; i++)
    if (!attention.terms[i].value->constant)
      add_changing_term(self, &attention.terms[i], &scores, bias);

  const QcValue *inputs[] = {attention.queries, attention.keys, attention.values};
  QcOperand operands[3];
  for (int i = 0; i < 3; i++)
    operands[i] = qc_lowering_operand(self, inputs[i]);
  gboolean integer = suits_integers(operands, &attention);
  for (int i = 0; i < 3; i++) {
    operands[i] = integer ? operands[i] : qc_lowering_real(self, inputs[i]);
    views[i] = as_heads(self, &attention, &operands[i].view, i == 1);
  }

  QcValue *result = self->node->outputs[0];
  QcEpilogue store = views[2].shape.dims[3] % 4 == 0 ? qc_epilogue_store(result) : (QcEpilogue){0};
  QcView output = qc_lowering_allocate(self, store.quantization ? QC_DTYPE_UINT8 : QC_DTYPE_FLOAT32,
                                       &result->shape, order_of_result(result->shape.rank));
  QcView output_heads = as_heads(self, &attention, &output, FALSE);
  gboolean has_bias = bias->dtype != QC_DTYPE_UNKNOWN;
  if (has_bias)
    *bias = qc_view_broadcast(bias, &scores);

  QcStep *step = qc_plan_add_step(self->plan, QC_STEP_ATTENTION, has_bias ? 4 : 3, 1);
  step->node = self->node;
  memcpy(step->inputs, views, step->n_inputs * sizeof *views);
  step->outputs[0] = output_heads;
  step->attention = (QcAttentionStep){
      .scale =
          attention.scale * scale_of(operands[0].quantization) * scale_of(operands[1].quantization),
      .multiplier = scale_of(operands[2].quantization) / scale_of(store.quantization),
      .query_zero_point = qc_unsigned_zero_point(operands[0].quantization),
      .value_zero_point = qc_unsigned_zero_point(operands[2].quantization),
      .share_bits =
          integer ? MIN(BITS_FOR_SHARES - (int)g_bit_storage(scores.dims[KEY]), MOST_SHARE_BITS)
                  : 0,
      .saturation = store.saturation,
  };
  for (guint i = 0; i < attention.pattern.n_nodes; i++)
    qc_lowering_mark(self, attention.pattern.nodes[i], integer);
  qc_lowering_bind(self, result, (QcOperand){output, store.quantization});
  return TRUE;
}
