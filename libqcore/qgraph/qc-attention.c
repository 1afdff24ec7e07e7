#include "qgraph/qc-attention.h"

#include "graph/ops/qc-ops.h"

/* A mask that puts anything as low as this in a score's place hides it. */
#define HIDDEN (-1e4f)

static gboolean
has_same_matrices(const QcShape *a, const QcShape *b)
{
  return a->rank >= 2 && b->rank >= 2 && a->dims[a->rank - 1] == b->dims[b->rank - 1] &&
         a->dims[a->rank - 2] == b->dims[b->rank - 2];
}

/* Steps back over reshapes of the batch and the heads. */
static const QcValue *
take_reshapes(QcAttention *self, const QcValue *value)
{
  while (value->producer && value->producer->op->kind == QC_OP_RESHAPE &&
         has_same_matrices(&value->shape, &value->producer->inputs[0]->shape) &&
         qc_pattern_take(&self->pattern, value, value->producer->op->name))
    value = value->producer->inputs[0];
  return value;
}

/* Where(IsNaN(x), 0, x) lets a query from which all keys are hidden attend to nothing. */
static const QcValue *
take_guard(QcAttention *self, const QcValue *value)
{
  const QcNode *where = qc_pattern_take(&self->pattern, value, "Where");
  float replacement;

  if (!where)
    return value;
  const QcNode *test = qc_pattern_take(&self->pattern, where->inputs[0], "IsNaN");
  return test && test->inputs[0] == where->inputs[2] &&
                 qc_value_get_scalar(where->inputs[1], &replacement) && replacement == 0
             ? where->inputs[2]
             : NULL;
}

static gboolean take_scores(QcAttention *self, const QcValue *value);

/* Tries `node` as one that adds `term` to its input `port`. */
static gboolean
take_term(QcAttention *self, const QcNode *node, guint port, QcScoreTerm term)
{
  QcAttention trial = *self;

  term.shape = &node->outputs[0]->shape;
  term.factor = self->scale;
  if (self->n_terms == QC_ATTENTION_MAX_TERMS || self->scale <= 0 ||
      !qc_shape_equal(&node->inputs[port]->shape, term.shape))
    return FALSE;
  trial.terms[trial.n_terms++] = term;
  if (!take_scores(&trial, node->inputs[port]))
    return FALSE;
  *self = trial;
  return TRUE;
}

static gboolean
take_mask(QcAttention *self, const QcNode *where, guint port)
{
  float filler;

  return qc_value_get_scalar(where->inputs[3 - port], &filler) && filler * self->scale <= HIDDEN &&
         take_term(self, where, port, (QcScoreTerm){.value = where->inputs[0], .hides = port == 2});
}

/* The pattern's room bounds the recursion. */
static gboolean
take_scores(QcAttention *self, const QcValue *value)
{
  value = take_reshapes(self, value);

  const QcNode *node = value->producer;
  float factor;
  if (!node || !qc_pattern_take(&self->pattern, value, node->op->name))
    return FALSE;
  if (node->op->kind == QC_OP_MATMUL) {
    self->scores = node;
    return !node->inputs[0]->constant && !node->inputs[1]->constant;
  }
  if (node->op->kind == QC_OP_ADD)
    return take_term(self, node, 0, (QcScoreTerm){.value = node->inputs[1]}) ||
           take_term(self, node, 1, (QcScoreTerm){.value = node->inputs[0]});
  if (qc_node_is(node, "Where"))
    return take_mask(self, node, 1) || take_mask(self, node, 2);

  const QcValue *scaled = qc_node_get_scaled_input(node, &factor);
  if (scaled)
    self->scale *= factor;
  return scaled && take_scores(self, scaled);
}

static QcValue *
take_operand_scale(QcAttention *self, const QcGraph *graph, QcValue *operand)
{
  QcPattern longer = self->pattern;
  float factor;
  QcValue *scaled = qc_node_get_scaled_input(operand->producer, &factor);

  if (!scaled || !qc_graph_has_one_use(graph, operand) ||
      !qc_pattern_take(&longer, operand, operand->producer->op->name) ||
      !qc_pattern_is_closed(&longer, graph))
    return operand;
  self->pattern = longer;
  self->scale *= factor;
  return scaled;
}

/* An inner value may be read twice by inner nodes, but the step would then need it as an input. */
static gboolean
has_outer_operands(const QcAttention *self)
{
  for (guint i = 0; i < self->pattern.n_nodes; i++) {
    const QcValue *inner = self->pattern.nodes[i]->outputs[0];
    for (guint term = 0; term < self->n_terms; term++)
      if (self->terms[term].value == inner)
        return FALSE;
    if (self->values == inner)
      return FALSE;
  }
  return TRUE;
}

gboolean
qc_attention_find(const QcGraph *graph, const QcNode *last, QcAttention *self)
{
  if (last->op->kind != QC_OP_MATMUL || last->inputs[1]->constant ||
      last->outputs[0]->dtype != QC_DTYPE_FLOAT32)
    return FALSE;
  *self =
      (QcAttention){.pattern = {{last}, 1}, .mixing = last, .values = last->inputs[1], .scale = 1};

  const QcValue *shares = take_guard(self, take_reshapes(self, last->inputs[0]));
  const QcNode *softmax = shares ? qc_pattern_take(&self->pattern, shares, "Softmax") : NULL;
  if (!softmax || shares->shape.rank < 2 || qc_node_axis(softmax, -1) != shares->shape.rank - 1 ||
      !take_scores(self, softmax->inputs[0]) || !qc_pattern_is_closed(&self->pattern, graph))
    return FALSE;

  self->queries = self->scores->inputs[0];
  self->keys = self->scores->inputs[1];
  return self->queries->shape.rank >= 2 && self->keys->shape.rank >= 2 &&
         self->values->shape.rank >= 2 && has_outer_operands(self);
}

void
qc_attention_take_operand_scales(QcAttention *self, const QcGraph *graph)
{
  self->queries = take_operand_scale(self, graph, self->queries);
  self->keys = take_operand_scale(self, graph, self->keys);
}
