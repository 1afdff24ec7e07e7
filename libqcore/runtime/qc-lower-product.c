/* Gemm and MatMul with constant weights, as 1x1 convolutions of their rows. The epilogue takes the
 * bias, a layer scale, an activation and a residual, across any reshapes and transposes between
 * them. Products of one input, such as the queries, keys and values, run as one. */

#include "runtime/qc-lower-rows.h"
#include "runtime/qc-lower-weights.h"

#include <math.h>

#define MAX_JOINED 8

typedef struct {
  QcNode *node;
  QcLayer layer;
  QcConvStep conv;
  QcRows rows;
  const QcQuantParams *quantization; /* of the result; NULL for float */
  gboolean integer;
  gboolean has_parts; /* the result is read only in runs of channels that each have their own */
  QcView residual;    /* of an unknown type where there is none */
} Product;

static QcTensor *
copy_tensor(QcTensor *tensor)
{
  QcArray array = qc_tensor_array(tensor);

  return qc_tensor_from(array.dtype, &array.shape, array.data);
}

static void
replace_tensor(QcTensor **place, QcTensor *tensor)
{
  qc_tensor_unref(*place);
  *place = qc_tensor_ref(tensor);
}

/* FALSE, with the step unchanged, where an offset has no room among the int32 sums. */
static gboolean
fold_into_integers(Product *self, const float *gains, const float *offsets)
{
  g_autoptr(QcTensor) folded = copy_tensor(self->conv.bias);
  gint32 *bias = qc_tensor_array(folded).data;
  double room = G_MAXINT32 - 255. * 255. * (double)self->layer.n_inputs;

  for (gint64 i = 0; i < self->layer.n_outputs; i++) {
    float multiplier = self->conv.multipliers[i] * gains[i];
    double sum = offsets[i] == 0 ? bias[i] : bias[i] + nearbyint((double)offsets[i] / multiplier);
    if (!isfinite(multiplier) || (offsets[i] != 0 && !(fabs(sum) <= room)))
      return FALSE;
    bias[i] = (gint32)sum;
  }
  for (gint64 i = 0; i < self->layer.n_outputs; i++)
    self->conv.multipliers[i] *= gains[i];
  replace_tensor(&self->conv.bias, folded);
  return TRUE;
}

static void
fold_into_floats(Product *self, const float *gains, const float *offsets)
{
  g_autoptr(QcTensor) folded = copy_tensor(self->conv.bias);
  float *bias = qc_tensor_array(folded).data;
  gboolean rescales = FALSE;

  for (gint64 i = 0; i < self->layer.n_outputs; i++) {
    bias[i] = bias[i] * gains[i] + offsets[i];
    rescales |= gains[i] != 1;
  }
  replace_tensor(&self->conv.bias, folded);
  if (!rescales)
    return;

  g_autoptr(QcTensor) scaled = copy_tensor(self->conv.weights);
  float *weight = qc_tensor_array(scaled).data;
  for (gint64 i = 0; i < self->layer.n_outputs; i++)
    for (gint64 input = 0; input < self->layer.n_inputs; input++)
      *weight++ *= gains[i];
  replace_tensor(&self->conv.weights, scaled);
}

static void
fuse_affine(QcLowering *lowering, Product *self)
{
  QcValue *output = self->node->outputs[0];
  QcRows *rows = &self->rows;

  *rows = qc_rows_start(output, qc_order_plain(), self->layer.n_outputs);
  qc_rows_follow(rows, lowering);
  if (!self->integer) {
    fold_into_floats(self, rows->gains, rows->offsets);
  } else if (!fold_into_integers(self, rows->gains, rows->offsets)) {
    qc_rows_clear(rows);
    *rows = qc_rows_start(output, qc_order_plain(), self->layer.n_outputs);
  }
  qc_rows_mark(rows, lowering, self->integer);
}

/* Returns whether there is a clamp. */
static gboolean
fuse_clamp(QcLowering *lowering, Product *self)
{
  QcEpilogue epilogue = qc_lowering_find_epilogue(lowering, self->rows.value, self->integer);

  self->conv.clamp = epilogue.clamp;
  self->conv.saturation = epilogue.saturation;
  for (gint64 i = 0; self->integer && epilogue.quantization && i < self->layer.n_outputs; i++)
    self->conv.multipliers[i] /= epilogue.quantization->scales[0];
  qc_lowering_mark(lowering, epilogue.clamp_node, self->integer);
  self->rows.value = epilogue.value;
  self->quantization = epilogue.quantization;
  return epilogue.clamp_node != NULL;
}

static void
fuse_activation(QcLowering *lowering, Product *self, gboolean has_clamp)
{
  QcValue *value = self->rows.value;
  QcChain chain;

  if (!self->integer || value->consumers->len == 0 ||
      !qc_lowering_find_chain(lowering, value->consumers->pdata[0], &chain) ||
      chain.source != value || !qc_chain_owns_source(lowering->graph, &chain) ||
      qc_lowering_is_observed(lowering, value) || qc_lowering_observes_inside(lowering, &chain))
    return;
  if (value->quantization) {
    if (chain.n_channels == 1)
      self->conv.table = qc_lowering_take_table(lowering, &chain, self->quantization);
  } else if (!has_clamp && (chain.n_channels == 1 ||
                            qc_rows_has_channels_along(&self->rows, chain.channel_axis))) {
    qc_lowering_take_gate(lowering, &chain, &self->layer, &self->conv);
  }
  if (self->conv.table || self->conv.gate) {
    self->rows.value = chain.result;
    self->quantization = chain.result->quantization;
  }
}

static gint64
count_rows(const Product *self)
{
  return qc_shape_count(&self->node->outputs[0]->shape) / self->layer.n_outputs;
}

/* The skip connection must be float, and laid out as the result will be. */
static void
fuse_residual(QcLowering *lowering, Product *self)
{
  const QcValue *branch = self->rows.value;
  const QcNode *add = qc_lowering_find_sole_reader(lowering, branch);

  if (!add || add->op->kind != QC_OP_ADD || add->n_inputs != 2)
    return;

  const QcValueState *skip = &lowering->values[add->inputs[add->inputs[0] == branch ? 1 : 0]->id];
  QcView wanted = self->rows.view;
  wanted.buffer = skip->operand.view.buffer;
  wanted.offset = skip->operand.view.offset;
  if (!skip->bound || skip->operand.quantization || !qc_view_equal(&skip->operand.view, &wanted))
    return;

  QcEpilogue epilogue = qc_lowering_find_epilogue(lowering, add->outputs[0], FALSE);
  self->residual =
      qc_lowering_make_rows(lowering, &wanted, qc_order_of(&wanted), self->layer.n_outputs);
  self->conv.residual = qc_add_step_new(NULL, NULL, &epilogue);
  qc_lowering_mark(lowering, add, FALSE);
  qc_lowering_mark(lowering, epilogue.clamp_node, FALSE);
  self->rows.value = epilogue.value;
}

/* How many adjacent channels a part takes of every row; 0 if it is anything else. */
static gint64
count_part_channels(const Product *self, const QcView *part)
{
  gint64 channels = self->layer.n_outputs, count = 1, last = part->offset;

  for (int axis = 0; axis < part->shape.rank; axis++) {
    if (part->strides[axis] < 0)
      return 0;
    if (part->strides[axis] % channels != 0) {
      count *= part->shape.dims[axis];
      last += (part->shape.dims[axis] - 1) * part->strides[axis];
    }
  }
  return last < channels && last - part->offset + 1 == count ? count : 0;
}

/* Sets the rows' gains and offsets to quantize that output of the reader. A channel without a gain
 * is not yet in any part. */
static gboolean
claim_part(Product *self, const QcNode *reader, guint port)
{
  const QcQuantParams *params = reader->outputs[port] ? reader->outputs[port]->quantization : NULL;
  QcView part = self->rows.view;

  if (!params || qc_shape_count(&reader->outputs[port]->shape) == 0 ||
      !qc_node_narrow_view(reader, port, &part))
    return FALSE;
  gint64 count = count_part_channels(self, &part);
  for (gint64 i = part.offset; i < part.offset + count; i++) {
    if (self->rows.gains[i] != 0)
      return FALSE;
    self->rows.gains[i] = 1 / params->scales[0];
    self->rows.offsets[i] = (float)qc_unsigned_zero_point(params);
  }
  return count > 0;
}

/* One product often gives the queries, the keys and the values, which are quantized differently.
 * The step has one zero point, so theirs go into the bias. */
static void
fuse_parts(QcLowering *lowering, Product *self)
{
  const QcValue *whole = self->rows.value;

  if (whole->quantization || qc_graph_is_output(lowering->graph, whole) ||
      qc_lowering_is_observed(lowering, whole))
    return;
  for (gint64 i = 0; i < self->layer.n_outputs; i++)
    self->rows.gains[i] = self->rows.offsets[i] = 0;
  for (guint i = 0; i < whole->consumers->len; i++) {
    const QcNode *reader = whole->consumers->pdata[i];
    for (guint port = 0; port < reader->n_outputs; port++)
      if (!claim_part(self, reader, port))
        return;
  }
  if (!fold_into_integers(self, self->rows.gains, self->rows.offsets))
    return;
  self->conv.saturation = (QcSaturation){0, 0, 255};
  self->has_parts = TRUE;
  for (guint i = 0; i < whole->consumers->len; i++)
    qc_lowering_mark(lowering, whole->consumers->pdata[i], TRUE);
}

/* FALSE, with nothing to clear, for a node that is no plain layer. */
static gboolean
read_product(QcLowering *lowering, QcNode *node, Product *self)
{
  const QcWindow point = {.kernel = {1, 1}, .stride = {1, 1}, .dilation = {1, 1}};

  *self = (Product){.node = node};
  if (!qc_layer_describe(node, &self->layer) ||
      !qc_conv_read(&self->conv, node, &self->layer, &point,
                    qc_lowering_operand(lowering, node->inputs[0]).quantization))
    return FALSE;
  self->integer = self->conv.multipliers != NULL;
  qc_lowering_mark(lowering, node, self->integer);

  fuse_affine(lowering, self);
  gboolean has_clamp = fuse_clamp(lowering, self);
  fuse_activation(lowering, self, has_clamp);
  if (self->integer && !has_clamp)
    fuse_parts(lowering, self);
  if (!self->has_parts)
    fuse_residual(lowering, self);
  return TRUE;
}

/* Joining */

static QcDType
result_type(const Product *self)
{
  return self->quantization || self->has_parts ? QC_DTYPE_UINT8 : QC_DTYPE_FLOAT32;
}

/* Whether its epilogue is plain, and its result can be addressed within wider rows. */
static gboolean
can_share_step(const Product *self)
{
  const QcConvStep *conv = &self->conv;
  const QcView *view = &self->rows.view;

  for (int axis = 0; axis < view->shape.rank; axis++)
    if (view->shape.dims[axis] > 1 && view->strides[axis] % self->layer.n_outputs != 0 &&
        self->layer.n_outputs % (view->strides[axis] * view->shape.dims[axis]) != 0)
      return FALSE;
  return !self->has_parts && !conv->table && !conv->gate && !conv->weight_zero_points &&
         isinf(conv->clamp.min) && isinf(conv->clamp.max) &&
         self->residual.dtype == QC_DTYPE_UNKNOWN;
}

static QcTensor *
concatenate(const QcTensor *first, const QcTensor *second)
{
  QcArray a = qc_tensor_array(first), b = qc_tensor_array(second);
  gsize element = qc_dtype_size(a.dtype), size = qc_shape_count(&a.shape) * element;

  a.shape.dims[0] += b.shape.dims[0];
  QcTensor *both = qc_tensor_alloc(a.dtype, &a.shape, NULL);
  if (both) {
    guint8 *data = qc_tensor_array(both).data;
    memcpy(data, a.data, size);
    memcpy(data + size, b.data, qc_shape_count(&b.shape) * element);
  }
  return both;
}

/* The step of `self` takes over the channels of `other`, behind its own. */
static gboolean
join(Product *self, Product *other)
{
  if (self->integer != other->integer || result_type(self) != result_type(other) ||
      !can_share_step(self) || !can_share_step(other))
    return FALSE;

  gint64 own = qc_tensor_shape(self->conv.bias)->dims[0], added = other->layer.n_outputs;
  for (gint64 i = 0; i < added; i++) {
    other->rows.gains[i] = 1;
    other->rows.offsets[i] =
        (float)(other->conv.saturation.zero_point - self->conv.saturation.zero_point);
  }
  if (self->integer && !fold_into_integers(other, other->rows.gains, other->rows.offsets))
    return FALSE;
  other->conv.saturation = self->conv.saturation;

  g_autoptr(QcTensor) weights = concatenate(self->conv.weights, other->conv.weights);
  g_autoptr(QcTensor) bias = concatenate(self->conv.bias, other->conv.bias);
  if (!weights || !bias)
    return FALSE;
  replace_tensor(&self->conv.weights, weights);
  replace_tensor(&self->conv.bias, bias);
  if (self->integer) {
    self->conv.multipliers = g_renew(float, self->conv.multipliers, own + added);
    memcpy(self->conv.multipliers + own, other->conv.multipliers, added * sizeof(float));
  }
  qc_conv_step_clear(&other->conv);
  return TRUE;
}

/* Emitting */

/* Its channels start at `first` in the rows of `output`. */
static void
bind_result(QcLowering *lowering, const Product *self, const QcView *output, gint64 first)
{
  QcView view = self->rows.view;

  view.buffer = output->buffer;
  view.dtype = output->dtype;
  view.offset = first;
  for (int axis = 0; axis < view.shape.rank; axis++)
    if (view.strides[axis] % self->layer.n_outputs == 0)
      view.strides[axis] = view.strides[axis] / self->layer.n_outputs * output->shape.dims[3];
  if (!self->has_parts) {
    qc_lowering_bind(lowering, self->rows.value, (QcOperand){view, self->quantization});
    return;
  }
  for (guint i = 0; i < self->rows.value->consumers->len; i++) {
    const QcNode *reader = self->rows.value->consumers->pdata[i];
    for (guint port = 0; port < reader->n_outputs; port++) {
      QcOperand part = {view, reader->outputs[port]->quantization};
      qc_node_narrow_view(reader, port, &part.view);
      qc_lowering_bind(lowering, reader->outputs[port], part);
    }
  }
}

/* The first product has the step of them all. */
static void
emit(QcLowering *lowering, Product *products, guint count)
{
  const Product *first = products;
  const QcValue *source = first->node->inputs[0];
  QcView input = (first->integer ? qc_lowering_operand : qc_lowering_real)(lowering, source).view;
  gint64 channels = qc_tensor_shape(first->conv.bias)->dims[0], start = 0;

  lowering->node = first->node;
  input = qc_lowering_make_rows(lowering, &input, qc_order_plain(), first->layer.n_inputs);
  QcView output =
      qc_lowering_allocate_rows(lowering, result_type(first), count_rows(first), channels);
  const QcView *residual = first->residual.dtype == QC_DTYPE_UNKNOWN ? NULL : &first->residual;
  qc_lowering_emit(lowering, QC_STEP_CONV, &input, residual, &output)->conv = first->conv;
  for (guint i = 0; i < count; i++) {
    bind_result(lowering, &products[i], &output, start);
    start += products[i].layer.n_outputs;
    qc_rows_clear(&products[i].rows);
  }
}

gboolean
qc_lower_product(QcLowering *self)
{
  const QcNode *node = self->node;
  const GPtrArray *readers = node->inputs[0]->consumers;
  Product products[MAX_JOINED];
  guint count = 1;

  if (!read_product(self, self->node, products))
    return FALSE;
  for (guint i = 0; i < readers->len && count < MAX_JOINED && can_share_step(products); i++) {
    QcNode *sibling = readers->pdata[i];
    if (self->done[sibling->id] || sibling->op != node->op ||
        sibling->inputs[0] != node->inputs[0] || !read_product(self, sibling, &products[count]))
      continue;
    if (join(products, &products[count]))
      count++;
    else
      emit(self, &products[count], 1);
  }
  emit(self, products, count);
  return TRUE;
}
