/* NonMaxSuppression. */
#include "graph/ops/qc-heap.h"
#include "graph/ops/qc-ops.h"

#include <math.h>

enum {
  BOXES,
  SCORES,
  MAX_PER_CLASS,
  IOU_THRESHOLD,
  SCORE_THRESHOLD,
};

typedef struct {
  float low[2], high[2], area;
} Box;

typedef struct {
  gboolean centred;
  gint64 n_boxes, max_kept;
  float max_overlap, min_score;
  gboolean has_min_score;
  QcRanked *candidates;
  Box *kept;
  GArray *selected; /* gint64: the sample, class and box of each */
} Suppression;

static gboolean
infer_suppression(QcNode *node, GError **error)
{
  const QcShape *boxes = &node->inputs[BOXES]->shape, *scores = &node->inputs[SCORES]->shape;

  node->outputs[0]->shape = (QcShape){2, {QC_DYNAMIC, 3}};
  for (guint i = BOXES; i <= SCORES; i++)
    if (!qc_check_dtype(node, i, QC_DTYPE_FLOAT32, error) || !qc_check_rank(node, i, 3, 3, error))
      return FALSE;
  if (boxes->rank == 3 && scores->rank == 3 &&
      !(qc_sizes_agree(boxes->dims[0], scores->dims[0]) &&
        qc_sizes_agree(boxes->dims[1], scores->dims[2]) && qc_sizes_agree(boxes->dims[2], 4)))
    return qc_fail_shapes(node, BOXES, SCORES, error);
  return TRUE;
}

/* FALSE for an input that is left out or empty. */
static gboolean
read_setting(const QcNode *node, QcTensor *const *inputs, guint index, QcDType dtype, gpointer to)
{
  if (!qc_node_input(node, index) || qc_shape_count(qc_tensor_shape(inputs[index])) == 0)
    return FALSE;
  qc_convert(to, dtype, qc_tensor_array(inputs[index]).data, qc_tensor_get_dtype(inputs[index]), 1);
  return TRUE;
}

static Box
read_box(const float *numbers, gboolean centred)
{
  Box box;

  for (int i = 0; i < 2; i++) {
    box.low[i] = centred ? numbers[i] - numbers[2 + i] / 2 : MIN(numbers[i], numbers[2 + i]);
    box.high[i] = centred ? numbers[i] + numbers[2 + i] / 2 : MAX(numbers[i], numbers[2 + i]);
  }
  box.area = (box.high[0] - box.low[0]) * (box.high[1] - box.low[1]);
  return box;
}

static gboolean
overlaps(const Box *a, const Box *b, float max_overlap)
{
  float height = MIN(a->high[0], b->high[0]) - MAX(a->low[0], b->low[0]);
  float width = MIN(a->high[1], b->high[1]) - MAX(a->low[1], b->low[1]);

  if (height <= 0 || width <= 0)
    return FALSE;
  return height * width / (a->area + b->area - height * width) > max_overlap;
}

static void
suppress_class(Suppression *self, const float *boxes, const float *scores, gint64 sample,
               gint64 label)
{
  gint64 count = 0, n_kept = 0;

  for (gint64 i = 0; i < self->n_boxes; i++)
    if (self->has_min_score ? scores[i] > self->min_score : !isnan(scores[i]))
      self->candidates[count++] = (QcRanked){scores[i], i};
  qc_heap_build(self->candidates, count);

  while (count > 0 && n_kept < self->max_kept) {
    gint64 index = qc_heap_pop(self->candidates, count--).index, other = 0;
    Box box = read_box(boxes + 4 * index, self->centred);

    while (other < n_kept && !overlaps(&box, &self->kept[other], self->max_overlap))
      other++;
    if (other == n_kept) {
      self->kept[n_kept++] = box;
      g_array_append_vals(self->selected, (gint64[]){sample, label, index}, 3);
    }
  }
}

static gboolean
evaluate_suppression(const QcNode *node, QcTensor *const *inputs, QcTensor **outputs,
                     GError **error)
{
  QcArray boxes = qc_tensor_array(inputs[BOXES]), scores = qc_tensor_array(inputs[SCORES]);
  gint64 n_classes = scores.shape.dims[1], n_boxes = scores.shape.dims[2];
  g_autofree QcRanked *candidates = qc_scratch_new(QcRanked, n_boxes, error);
  g_autofree Box *kept = candidates ? qc_scratch_new(Box, n_boxes, error) : NULL;
  g_autoptr(GArray) selected = g_array_new(FALSE, FALSE, sizeof(gint64));
  Suppression self = {
      .centred = qc_node_get_int(node, "center_point_box", 0) != 0,
      .n_boxes = n_boxes,
      .candidates = candidates,
      .kept = kept,
      .selected = selected,
  };

  if (!kept)
    return FALSE;
  read_setting(node, inputs, MAX_PER_CLASS, QC_DTYPE_INT64, &self.max_kept);
  read_setting(node, inputs, IOU_THRESHOLD, QC_DTYPE_FLOAT32, &self.max_overlap);
  self.has_min_score =
      read_setting(node, inputs, SCORE_THRESHOLD, QC_DTYPE_FLOAT32, &self.min_score);
  for (gint64 sample = 0; n_boxes > 0 && sample < scores.shape.dims[0]; sample++)
    for (gint64 label = 0; label < n_classes; label++)
      suppress_class(&self, qc_array_at(&boxes, sample * n_boxes * 4),
                     qc_array_at(&scores, (sample * n_classes + label) * n_boxes), sample, label);

  QcArray result = {QC_DTYPE_INT64, {2, {selected->len / 3, 3}}, selected->data};
  outputs[0] = qc_array_convert(&result, QC_DTYPE_INT64, error);
  return outputs[0] != NULL;
}

const QcOp qc_suppression_ops[] = {
    {"NonMaxSuppression", .infer = infer_suppression, .evaluate = evaluate_suppression,
     QC_INPUTS(2, 5), .dtype = QC_DTYPE_INT64, .any_rank = TRUE},
    {0},
};
