#include "analyze/qc-pairing.h"

#include "calibrate/qc-units.h"
#include "graph/ops/qc-array.h"
#include "graph/qc-edit.h"
#include "quantize/qc-scheme.h"
#include "runtime/qc-layer.h"

#include <math.h>

/* The longest rounding that is spelt out in float nodes. */
#define MAX_SPELT_NODES 16

typedef struct {
  QcPairing *result;
  const QcGraph *reference;
  QcUnits units;
  QcPair **pair_of; /* by the id of a float tensor */
} Matcher;

static void
free_pair(gpointer data)
{
  g_free(((QcPair *)data)->coding.zero_points);
  g_free(data);
}

static const QcValue *
find_namesake(const Matcher *self, const char *name)
{
  const QcValue *value = qc_graph_find_value(self->reference, name);

  return value && !value->constant && value->dtype == QC_DTYPE_FLOAT32 ? value : NULL;
}

static gboolean
shapes_agree(const QcShape *a, const QcShape *b)
{
  for (int axis = 0; axis < MIN(a->rank, b->rank); axis++)
    if (a->dims[axis] >= 0 && b->dims[axis] >= 0 && a->dims[axis] != b->dims[axis])
      return FALSE;
  return a->rank == b->rank || a->rank < 0 || b->rank < 0;
}

static gboolean
read_coding(QcCoding *coding, const QcNode *dequantize)
{
  const QcValue *codes = dequantize->inputs[0];
  QcTensor *zero_points = qc_node_constant(dequantize, 2);
  gint64 axis = qc_node_get_int(dequantize, "axis", 1);

  coding->scales = qc_value_floats(dequantize->inputs[1]);
  coding->n_scales = qc_shape_count(&dequantize->inputs[1]->shape);
  coding->axis = coding->n_scales == 1 ? -1 : axis < 0 ? axis + codes->shape.rank : axis;
  if (!coding->scales || coding->n_scales < 1 || (coding->n_scales > 1 && coding->axis < 0) ||
      qc_dtype_size(codes->dtype) > 2 || (qc_node_input(dequantize, 2) && !zero_points) ||
      (zero_points && qc_shape_count(qc_tensor_shape(zero_points)) != coding->n_scales))
    return FALSE;
  for (gint64 i = 0; i < coding->n_scales; i++)
    if (!isfinite(coding->scales[i]) || coding->scales[i] <= 0)
      return FALSE;

  int levels = 1 << 8 * qc_dtype_size(codes->dtype);
  coding->min = codes->dtype == QC_DTYPE_INT8 || codes->dtype == QC_DTYPE_INT16 ? -levels / 2 : 0;
  coding->max = coding->min + levels - 1;
  coding->zero_points = g_new0(float, coding->n_scales);
  if (zero_points)
    qc_convert(coding->zero_points, QC_DTYPE_FLOAT32, qc_tensor_array(zero_points).data,
               qc_tensor_get_dtype(zero_points), coding->n_scales);
  return TRUE;
}

/* A Clip ahead of the conversion leaves the outermost codes unused. */
static void
narrow(QcCoding *coding, const QcNode *clip, float scale, float zero_point)
{
  float min, max;

  if (!qc_node_is(clip, "Clip") || !qc_node_get_clamp(clip, &min, &max) || !(min < max))
    return;
  min = nearbyintf(min / scale) + zero_point;
  max = nearbyintf(max / scale) + zero_point;
  int lowest = coding->min, highest = coding->max;
  coding->min = CLAMP(min, lowest, highest);
  coding->max = CLAMP(max, lowest, highest);
}

/* The real values that `codes` are made from, or NULL. */
static const QcValue *
trace_codes(const Matcher *self, const QcValue *codes, QcCoding *coding)
{
  const QcNode *node = codes->producer;

  if (qc_node_is(node, "QuantizeLinear")) {
    const QcValue *real = node->inputs[0];
    if (!qc_node_is(real->producer, "Clip") || find_namesake(self, real->name))
      return real;
    if (coding->n_scales == 1)
      narrow(coding, real->producer, coding->scales[0], coding->zero_points[0]);
    return real->producer->inputs[0];
  }
  if (!qc_node_is(node, "Cast"))
    return NULL;
  narrow(coding, node->inputs[0]->producer, 1, 0);
  for (int i = 0; node && qc_node_input(node, 0) && i < MAX_SPELT_NODES; i++) {
    if (qc_node_is(node, "Div"))
      return node->inputs[0];
    node = node->inputs[0]->producer;
  }
  return NULL;
}

/* Whether a few nodes make `value` from `source` and constants alone. */
static gboolean
depends_only_on(const QcValue *value, const QcValue *source, int *nodes_left)
{
  const QcNode *node = value->producer;

  if (value == source || value->constant)
    return TRUE;
  if (!node || node->n_outputs != 1 || --*nodes_left < 0)
    return FALSE;
  for (guint i = 0; i < node->n_inputs; i++)
    if (node->inputs[i] && !depends_only_on(node->inputs[i], source, nodes_left))
      return FALSE;
  return TRUE;
}

/* A rounded output gives its name to the result, and a QOperator file names only the codes. */
static const QcValue *
find_float_tensor(const Matcher *self, const QcPair *pair)
{
  static const char suffix[] = "_quantized";
  const QcValue *tensor = find_namesake(self, pair->unrounded->name);
  const char *codes = pair->observed->name;

  if (!tensor)
    tensor = find_namesake(self, pair->rounded->name);
  if (!tensor && g_str_has_suffix(codes, suffix)) {
    g_autofree char *stem = g_strndup(codes, strlen(codes) - strlen(suffix));
    tensor = find_namesake(self, stem);
  }
  return tensor && shapes_agree(&tensor->shape, &pair->observed->shape) ? tensor : NULL;
}

gboolean
qc_coding_equal(const QcCoding *a, const QcCoding *b)
{
  gsize size = a->n_scales * sizeof(float);

  return a->n_scales == b->n_scales && memcmp(a->scales, b->scales, size) == 0 &&
         memcmp(a->zero_points, b->zero_points, size) == 0;
}

gboolean
qc_node_only_moves(const QcNode *node)
{
  return node && (qc_node_is_passive(node) || node->op->kind == QC_OP_CONCAT);
}

static gboolean
is_on_grid(const Matcher *self, const QcValue *tensor, const QcCoding *coding)
{
  const QcPair *pair = self->pair_of[tensor->id];

  return pair && qc_coding_equal(&pair->coding, coding);
}

static gboolean
is_inherited(const Matcher *self, const QcPair *pair)
{
  const QcNode *node = pair->tensor->producer;

  if (!qc_node_only_moves(node))
    return FALSE;
  for (guint i = 0; i < (node->op->kind == QC_OP_CONCAT ? node->n_inputs : 1); i++) {
    const QcValue *input = node->inputs[i];
    while (!self->pair_of[input->id] && input->producer && qc_node_is_passive(input->producer))
      input = input->producer->inputs[0];
    if (!is_on_grid(self, input, &pair->coding))
      return FALSE;
  }
  return TRUE;
}

static void
add_pair(Matcher *self, const QcPair *pair)
{
  QcPair *kept = g_memdup2(pair, sizeof *pair);

  self->pair_of[pair->tensor->id] = kept;
  g_ptr_array_add(self->result->pairs, kept);
}

static void
match_rounding(Matcher *self, const QcNode *dequantize)
{
  QcPair pair = {.observed = dequantize->inputs[0], .rounded = dequantize->outputs[0]};

  if (read_coding(&pair.coding, dequantize) &&
      (pair.unrounded = trace_codes(self, pair.observed, &pair.coding)) &&
      depends_only_on(pair.rounded, pair.unrounded, &(int){MAX_SPELT_NODES}))
    pair.tensor = find_float_tensor(self, &pair);
  if (pair.tensor && !self->pair_of[pair.tensor->id]) {
    add_pair(self, &pair);
    return;
  }
  /* Some tools round a tensor once for each of its readers. */
  if (!pair.tensor || !is_on_grid(self, pair.tensor, &pair.coding))
    g_ptr_array_add(self->result->unmatched,
                    (pair.unrounded ? pair.unrounded : pair.observed)->name);
  g_free(pair.coding.zero_points);
}

/* The node that gives `tensor`, or whose fused activation does. */
static const QcNode *
find_head(const Matcher *self, const QcValue *tensor)
{
  const QcNode *node = tensor->producer;

  if (!node)
    return NULL;
  const QcChain *chain = self->units.chain_of[node->id];
  const QcValue *source = self->units.is_fusable_clamp[node->id] ? node->inputs[0] : NULL;
  if (chain && chain->result == tensor && qc_chain_owns_source(self->reference, chain))
    source = chain->source;
  return source && source->producer && !self->pair_of[source->id] ? source->producer : node;
}

static gboolean
has_quantized_constant(const QcNode *node)
{
  for (guint i = 0; i < node->n_inputs; i++)
    if (node->inputs[i] && !node->inputs[i]->constant && qc_value_is_weights(node->inputs[i]))
      return node->op->kind != QC_OP_QUANTIZE && node->op->kind != QC_OP_DEQUANTIZE;
  return FALSE;
}

static gboolean
can_swap_constants(const QcNode *node, const QcNode *twin)
{
  if (!node || node->op != twin->op)
    return FALSE;
  for (guint i = 0; i < MAX(node->n_inputs, twin->n_inputs); i++) {
    const QcValue *ours = qc_node_input(node, i), *theirs = qc_node_input(twin, i);
    gboolean is_constant = theirs && qc_value_is_weights(theirs);
    if (i == 2 && qc_op_has_weights(node->op) && (!ours || ours->constant) &&
        (!theirs || is_constant))
      continue;
    if (!ours != !theirs || (ours && (ours->constant != NULL) != is_constant) ||
        (is_constant && qc_shape_count(&ours->shape) != qc_shape_count(&theirs->shape)))
      return FALSE;
  }
  return TRUE;
}

/* The float tensor that a node of the quantized graph gives, perhaps with its activation. */
static const QcValue *
find_result(const Matcher *self, const QcNode *twin)
{
  const GPtrArray *pairs = self->result->pairs;

  for (guint i = 0; i < pairs->len; i++)
    if (((QcPair *)pairs->pdata[i])->unrounded == twin->outputs[0])
      return ((QcPair *)pairs->pdata[i])->tensor;
  return twin->outputs[0] ? find_namesake(self, twin->outputs[0]->name) : NULL;
}

static void
match_constants(Matcher *self, const QcNode *twin)
{
  const QcValue *result = find_result(self, twin);
  const QcNode *node = result ? result->producer : NULL;
  const GPtrArray *pairs = self->result->pairs;

  if (node && node->op != twin->op)
    node = find_head(self, result);
  if (can_swap_constants(node, twin)) {
    for (guint i = 0; i < pairs->len; i++) {
      QcPair *pair = pairs->pdata[i];
      if (pair->node == node && !pair->twin) {
        pair->twin = twin;
        return;
      }
    }
    if (!self->pair_of[result->id] && shapes_agree(&result->shape, &twin->outputs[0]->shape)) {
      add_pair(
          self,
          &(QcPair){.node = node, .tensor = result, .observed = twin->outputs[0], .twin = twin});
      return;
    }
  }
  g_ptr_array_add(self->result->unmatched, twin->name);
}

static int
compare_pairs(gconstpointer a, gconstpointer b)
{
  const QcNode *first = (*(QcPair *const *)a)->node, *second = (*(QcPair *const *)b)->node;

  return (first ? (int)first->id : -1) - (second ? (int)second->id : -1);
}

void
qc_pairing_init(QcPairing *self, const QcGraph *reference, const QcGraph *quantized)
{
  g_autofree QcPair **pair_of = g_new0(QcPair *, reference->values->len);
  Matcher matcher = {.result = self, .reference = reference, .pair_of = pair_of};

  *self = (QcPairing){g_ptr_array_new_with_free_func(free_pair), g_ptr_array_new()};
  qc_units_init(&matcher.units, reference);
  for (guint i = 0; i < quantized->nodes->len; i++) {
    const QcNode *node = quantized->nodes->pdata[i];
    if (node->op->kind == QC_OP_DEQUANTIZE && !qc_value_is_weights(node->inputs[0]))
      match_rounding(&matcher, node);
  }
  for (guint i = 0; i < self->pairs->len; i++) {
    QcPair *pair = self->pairs->pdata[i];
    pair->node = find_head(&matcher, pair->tensor);
    pair->inherited = is_inherited(&matcher, pair);
  }
  for (guint i = 0; i < quantized->nodes->len; i++)
    if (has_quantized_constant(quantized->nodes->pdata[i]))
      match_constants(&matcher, quantized->nodes->pdata[i]);
  qc_units_clear(&matcher.units);

  g_ptr_array_sort(self->pairs, compare_pairs);
  for (guint i = 0; i < self->pairs->len; i++) {
    QcPair *pair = self->pairs->pdata[i];
    pair->name = pair->node && pair->node->n_outputs == 1 ? pair->node->name : pair->tensor->name;
    pair->op = pair->node ? pair->node->op->name : "Input";
  }
}

void
qc_pairing_clear(QcPairing *self)
{
  g_clear_pointer(&self->pairs, g_ptr_array_unref);
  g_clear_pointer(&self->unmatched, g_ptr_array_unref);
}

void
qc_coding_get_reach(const QcCoding *self, float *low, float *high)
{
  *low = INFINITY;
  *high = -INFINITY;
  for (gint64 i = 0; i < self->n_scales; i++) {
    *low = fminf(*low, ((float)self->min - self->zero_points[i]) * self->scales[i]);
    *high = fmaxf(*high, ((float)self->max - self->zero_points[i]) * self->scales[i]);
  }
}
