/* Which decoder `auto` means. Many outputs share a rank with some detector's, so each rule asks for
 * more than that: a wrong guess would invent results. */
#include "results/decoders/qc-decoders.h"

#include "base/qc-tensor-info-private.h"
#include "experiment/qc-row-order.h"
#include "graph/qc-builder.h"
#include "model/qc-model-graph.h"
#include "model/qc-model-metadata.h"
#include "results/decoders/qc-head.h"
#include "results/decoders/qc-probe.h"
#include "results/decoders/qc-table.h"

#include <math.h>

#define YOLOV5_ANCHORS 3

static gboolean
contains(const char *text, const char *part)
{
  g_autofree char *lower = g_ascii_strdown(text ? text : "", -1);

  return strstr(lower, part) != NULL;
}

static gboolean
output_name_contains(QcModel *model, guint output, const char *part)
{
  return contains(qc_tensor_info_get_name(qc_model_get_output(model, output)), part);
}

static gboolean
is_pyramid(QcModel *model, gint64 n_cells)
{
  int width, height;

  qc_probe_input_size(model, &width, &height);
  return qc_pyramid_find(width, height, n_cells, NULL);
}

/* NULL for a task that is not one of Ultralytics'. */
static const char *
guess_from_task(QcModel *model, const char *task)
{
  static const char *const decoders[][2] = {
      {"classify", "classes"}, {"segment", "yolov8-seg"}, {"pose", "yolov8-pose"},
      {"obb", "yolov8-obb"},   {"semantic", "mask"},
  };
  QcShape shape = qc_probe_output_shape(model, 0);

  for (guint i = 0; i < G_N_ELEMENTS(decoders); i++)
    if (g_str_equal(task, decoders[i][0]))
      return decoders[i][1];
  if (!g_str_equal(task, "detect"))
    return NULL;

  /* Its RT-DETR has the same task, and boxes of another form. */
  if (shape.rank != 3 || contains(qc_model_get_metadata(model, "head"), "detr") ||
      contains(qc_model_get_metadata(model, "description"), "detr"))
    return "none";
  if (shape.dims[2] == 6 && !is_pyramid(model, 6))
    return "end2end";
  return shape.dims[1] < shape.dims[2] || is_pyramid(model, shape.dims[2]) ? "yolov8" : "none";
}

static gboolean
has_yolov8_shape(QcModel *model, const QcShape *shape)
{
  if (shape->dims[1] <= 4 || qc_head_count_extra_rows(model) > 0)
    return FALSE;
  if (is_pyramid(model, shape->dims[2]))
    return qc_head_classify(model, 0) != QC_HEAD_SOFTMAX;
  if (shape->dims[1] >= shape->dims[2])
    return FALSE;

  /* On another grid it takes pixels in the first four rows, beside probabilities in the others. */
  QcTable all = qc_table_of(qc_probe_output(model, 0), TRUE);
  QcTable boxes = qc_table_columns(&all, 0, 4);
  return qc_table_has_pixels(&boxes);
}

/* Boxes in pixels, by falling score, each with a whole class number. */
static gboolean
looks_end_to_end(const QcTable *table)
{
  QcTable boxes = qc_table_columns(table, 0, 4), scores = qc_table_columns(table, 4, 1);

  for (gint64 row = 0; row < table->rows; row++) {
    float class_id = qc_table_at(table, row, 5);

    if (class_id < 0 || class_id != floorf(class_id) ||
        (row > 0 && qc_table_at(table, row, 4) > qc_table_at(table, row - 1, 4)))
      return FALSE;
  }
  return qc_table_has_pixels(&boxes) && qc_table_has_probabilities(&scores);
}

static const char *
guess_from_table(QcModel *model, const QcShape *shape)
{
  gint64 rows = shape->dims[1], columns = shape->dims[2];

  if (columns >= 6 && rows > columns) {
    if (rows % YOLOV5_ANCHORS == 0 && is_pyramid(model, rows / YOLOV5_ANCHORS) &&
        !is_pyramid(model, rows))
      return "yolov5";
    if (columns == 6 || is_pyramid(model, rows)) {
      QcTable all = qc_table_of(qc_probe_output(model, 0), FALSE);
      QcTable boxes = qc_table_columns(&all, 0, 4);

      /* Only offsets from cells and logarithms of sizes are small and of either sign. */
      if (is_pyramid(model, rows) && qc_table_has_negatives(&boxes) && !qc_table_has_pixels(&boxes))
        return "yolox";
      return all.columns == 6 && looks_end_to_end(&all) ? "end2end" : "none";
    }
  }
  return has_yolov8_shape(model, shape) ? "yolov8" : "none";
}

/* A map of logits has the shape of any feature map, and three sigmoids may be a picture. */
static gboolean
is_mask(QcModel *model, const QcShape *shape)
{
  QcHead head = qc_head_classify(model, 0);
  int width, height;

  qc_probe_input_size(model, &width, &height);
  for (int axis = 1; axis + 1 < shape->rank; axis++) {
    gint64 rows = shape->dims[axis], columns = shape->dims[axis + 1];

    if (rows < 2 || rows > height || columns > width || rows * width != columns * height)
      continue;
    if (head == QC_HEAD_SIGMOID && qc_shape_count(shape) == rows * columns)
      return TRUE;
    if (head == QC_HEAD_ARGMAX || (head == QC_HEAD_SOFTMAX && shape->rank == 4))
      return TRUE;
  }
  return FALSE;
}

static gboolean
has_suppression(QcModel *model)
{
  const GPtrArray *nodes = qc_model_get_graph(model)->nodes;

  for (guint i = 0; i < nodes->len; i++)
    if (qc_node_is(nodes->pdata[i], "NonMaxSuppression"))
      return TRUE;
  return FALSE;
}

/* Whether the output's free first axis is no batch, but counts what a filter left or a clip's
 * frames. */
static gboolean
is_list(QcModel *model, guint output)
{
  const QcTensorInfo *input = qc_model_get_input(model, 0);
  gsize rank;
  const gint64 *dims = qc_tensor_info_get_dims(qc_model_get_output(model, output), &rank);

  return rank > 0 && dims[0] == QC_DYNAMIC &&
         (qc_graph_filters_rows(qc_model_get_graph(model)) ||
          (input && qc_tensor_info_has_no_batch_axis(input)));
}

/* The shapes alone would also fit features, scores and indices of many other kinds. So it takes
 * names that say so, or lists from a suppression, as torchvision gives them. */
static gboolean
gives_detections(QcModel *model)
{
  QcDetectionOutputs found;
  gsize rank;

  if (!qc_find_detection_outputs(model, &found))
    return FALSE;
  qc_tensor_info_get_dims(qc_model_get_output(model, found.boxes), &rank);
  if (rank == 2 && is_list(model, found.boxes) && has_suppression(model))
    return TRUE;
  return output_name_contains(model, found.boxes, "box") &&
         output_name_contains(model, found.scores, "score") &&
         (output_name_contains(model, found.classes, "label") ||
          output_name_contains(model, found.classes, "class"));
}

const char *
qc_guess_decoder(QcModel *model)
{
  const char *task = qc_model_get_metadata(model, "task");
  const char *stated = task ? guess_from_task(model, task) : NULL;
  guint n_outputs = qc_model_get_n_outputs(model), scores, boxes;

  if (stated)
    return stated;
  if (gives_detections(model))
    return "detections";

  /* Boxes come first, since a lone one looks like four classes. */
  if (qc_find_scores_and_boxes(model, &scores, &boxes)) {
    if (output_name_contains(model, scores, "logits") &&
        output_name_contains(model, boxes, "pred_boxes"))
      return "detr";
    return n_outputs == 2 ? "boxes" : "none";
  }

  int vector = qc_find_vector_output(model);
  if (vector >= 0 && !is_list(model, vector)) {
    gboolean embeds = output_name_contains(model, vector, "embed") ||
                      qc_head_classify(model, vector) == QC_HEAD_NORMALIZED;

    return embeds ? "embedding" : "classes";
  }

  QcShape first = qc_probe_output_shape(model, 0);
  gboolean is_table = first.rank == 3 && first.dims[0] == 1 && qc_shape_is_static(&first);
  if (n_outputs == 2 && is_table && is_pyramid(model, first.dims[2]))
    return "yolov8-seg";
  if (n_outputs == 1 && (first.rank == 3 || first.rank == 4) && is_mask(model, &first))
    return "mask";
  return n_outputs == 1 && is_table ? guess_from_table(model, &first) : "none";
}
