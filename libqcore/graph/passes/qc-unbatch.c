/* Follows the batch from the inputs to the outputs. If no node mixes samples, the graph gives the
 * same results one sample at a time, once the sizes that it lists are divided. */
#include "graph/passes/qc-rules.h"

/* Where a value has its samples. A reshape can join the batch with other axes. */
typedef struct {
  int axis;
  gint64 stride; /* from one sample to the next along that axis; 0 for a value without samples */
} Place;

typedef struct {
  QcGraph *graph;
  gint64 batch;
  guint n_values; /* of the original graph, whose ids index the places */
  Place *places;
} Unbatcher;

static Place
place_of(const Unbatcher *self, const QcValue *value)
{
  return value && value->id < self->n_values ? self->places[value->id] : (Place){0};
}

static QcShape
shape_of_one(const Unbatcher *self, const QcValue *value, Place place)
{
  QcShape shape = value->shape;

  if (place.stride > 0)
    shape.dims[place.axis] /= self->batch;
  return shape;
}

static Place
follow_reshape(const Unbatcher *self, const QcNode *node)
{
  const QcShape *from = &node->inputs[0]->shape, *to = &node->outputs[0]->shape;
  Place place = place_of(self, node->inputs[0]);
  gint64 distance = place.stride * qc_shape_product(from, place.axis + 1, from->rank);

  for (int axis = 0; distance > 0 && axis < to->rank; axis++) {
    gint64 inner = qc_shape_product(to, axis + 1, to->rank);
    if (distance % inner == 0 && to->dims[axis] % (distance / inner * self->batch) == 0)
      return (Place){axis, distance / inner};
  }
  return (Place){0};
}

/* Every input with samples must lead them, unmixed, to the same place. */
static Place
follow_links(const Unbatcher *self, const QcNode *node)
{
  Place result = {0};

  for (guint i = 0; node->op->link && i < node->n_inputs; i++) {
    Place place = place_of(self, node->inputs[i]);
    if (place.stride == 0)
      continue;
    QcAxisLink link = node->op->link(node, i, place.axis);
    if (link.mixed || link.axis < 0 ||
        (result.stride > 0 && (result.axis != link.axis || result.stride != place.stride)))
      return (Place){0};
    result = (Place){link.axis, place.stride};
  }
  return result;
}

/* A constant that was spread over the batch keeps one copy. FALSE when the copies differ. */
static gboolean
thin_constant(const Unbatcher *self, QcNode *node, guint index, Place place)
{
  const QcValue *value = node->inputs[index];
  QcShape shape = shape_of_one(self, value, place);
  g_autoptr(QcTensor) thin = value->constant ? qc_tensor_alloc(value->dtype, &shape, NULL) : NULL;

  if (!thin)
    return FALSE;

  QcArray from = qc_tensor_array(value->constant), to = qc_tensor_array(thin);
  gint64 run = place.stride * qc_shape_product(&shape, place.axis + 1, shape.rank);
  gsize size = run * qc_dtype_size(value->dtype);
  for (gint64 done = 0; done < qc_shape_count(&shape); done += run) {
    memcpy(qc_array_at(&to, done), qc_array_at(&from, done * self->batch), size);
    for (gint64 sample = 1; sample < self->batch; sample++)
      if (memcmp(qc_array_at(&to, done), qc_array_at(&from, done * self->batch + sample * run),
                 size) != 0)
        return FALSE;
  }
  qc_node_feed(self->graph, node, index, "sample", thin);
  return TRUE;
}

static gboolean
thin_other_inputs(const Unbatcher *self, QcNode *node, Place result)
{
  for (guint i = 0; i < node->n_inputs; i++) {
    const QcValue *input = node->inputs[i];
    for (int axis = 0; input && place_of(self, input).stride == 0 && axis < input->shape.rank;
         axis++)
      if (input->shape.dims[axis] != 1 && node->op->link(node, i, axis).axis == result.axis &&
          !thin_constant(self, node, i, (Place){axis, result.stride}))
        return FALSE;
  }
  return TRUE;
}

/* Lists the sizes of one sample's output. */
static gboolean
restate_sizes(const Unbatcher *self, QcNode *node, Place result)
{
  QcShape shape = shape_of_one(self, node->outputs[0], result);
  gboolean is_static = qc_shape_is_static(&shape);
  QcInts sizes;

  if (node->op->kind == QC_OP_RESHAPE && is_static)
    qc_node_become(node, "Reshape");
  else if (!node->op->size_input || !qc_node_input(node, node->op->size_input))
    return TRUE;
  if (!qc_node_read_ints(node, node->op->size_input, &sizes, NULL) || !sizes.known)
    return FALSE;
  if (node->op->kind == QC_OP_RESHAPE && is_static) {
    sizes.count = shape.rank;
    memcpy(sizes.items, shape.dims, sizeof shape.dims);
  }
  if (sizes.count != shape.rank)
    return TRUE; /* the batch is not listed, or verify() will notice */
  sizes.items[result.axis] = shape.dims[result.axis];
  qc_node_feed_ints(self->graph, node, node->op->size_input, "sizes", sizes.items, sizes.count);
  return TRUE;
}

static gboolean
unbatch_node(Unbatcher *self, QcNode *node)
{
  gboolean has_samples = FALSE;

  for (guint i = 0; i < node->n_inputs; i++)
    has_samples |= place_of(self, node->inputs[i]).stride > 0;
  if (!has_samples)
    return TRUE;
  if (!qc_node_knows_ranks(node))
    return FALSE;

  gboolean by_count = node->op->kind == QC_OP_RESHAPE &&
                      qc_shape_count(&node->inputs[0]->shape) > 0 &&
                      qc_shape_count(&node->outputs[0]->shape) > 0;
  Place result = by_count ? follow_reshape(self, node) : follow_links(self, node);
  if (result.stride == 0 || !thin_other_inputs(self, node, result) ||
      !restate_sizes(self, node, result))
    return FALSE;
  for (guint i = 0; i < node->n_outputs; i++)
    if (node->outputs[i])
      self->places[node->outputs[i]->id] = result;
  return TRUE;
}

/* Inference on one sample must agree with what following the batch has led us to expect. */
static gboolean
verify(const Unbatcher *self, const QcGraph *original)
{
  for (guint i = 0; i < self->n_values; i++) {
    QcShape expected = shape_of_one(self, original->values->pdata[i], self->places[i]);
    const QcValue *value = self->graph->values->pdata[i];
    if (!value->constant && !qc_shape_equal(&value->shape, &expected))
      return FALSE;
  }
  for (guint i = 0; i < original->outputs->len; i++) {
    const QcValue *output = original->outputs->pdata[i];
    Place place = self->places[output->id];
    if (place.stride == 0 || place.axis != 0 || place.stride * self->batch != output->shape.dims[0])
      return FALSE;
  }
  return TRUE;
}

QcGraph *
qc_graph_unbatch(const QcGraph *graph)
{
  g_autoptr(QcGraph) copy = qc_graph_copy(graph);
  g_autofree Place *places = g_new0(Place, graph->values->len);
  Unbatcher self = {copy, 0, graph->values->len, places};

  for (guint i = 0; i < copy->inputs->len; i++) {
    const QcValue *input = copy->inputs->pdata[i];
    if (input->shape.rank < 1 || (i > 0 && input->shape.dims[0] != self.batch))
      return NULL;
    self.batch = input->shape.dims[0];
    places[input->id] = (Place){0, 1};
  }
  if (self.batch < 2)
    return NULL;
  for (guint i = 0; i < copy->nodes->len; i++)
    if (!unbatch_node(&self, copy->nodes->pdata[i]))
      return NULL;
  for (guint i = 0; i < copy->inputs->len; i++)
    ((QcValue *)copy->inputs->pdata[i])->shape.dims[0] = 1;
  if (!qc_graph_infer_shapes(copy, NULL) || !verify(&self, graph) || !qc_graph_tidy(copy, NULL))
    return NULL;
  return g_steal_pointer(&copy);
}
