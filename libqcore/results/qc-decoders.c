/* From a model's output tensors to classes and boxes. */
#include "base/qc-error.h"
#include "model/qc-model-graph.h"
#include "results/qc-head.h"
#include "results/qc-results-private.h"
#include "results/qc-scores.h"

#include <math.h>

/* Boxes come as fractions of the input or as its pixels. No fraction is this large. */
#define LARGEST_FRACTION 8
#define SOFTMAX_ROWS 64
/* For scores that were rounded to 8 bits. */
#define SCORE_TOLERANCE 0.1

/* A matrix with a row for each candidate box. */
typedef struct {
  const float *values;
  gint64 rows, columns, row_step, column_step;
} Table;

typedef struct {
  Table scores, boxes;
  gboolean centred; /* centre and size, not corners */
  gboolean has_background;
} Candidates;

static double
cell(const Table *table, gint64 row, gint64 column)
{
  return table->values[row * table->row_step + column * table->column_step];
}

static gboolean
read_table(const QcTensor *tensor, Table *table)
{
  QcArray array = qc_tensor_array(tensor);
  const gint64 *dims = array.shape.dims;

  if (array.dtype != QC_DTYPE_FLOAT32 || array.shape.rank != 3 || dims[0] != 1 || dims[2] < 1)
    return FALSE;
  *table = (Table){array.data, dims[1], dims[2], dims[2], 1};
  return TRUE;
}

static gboolean
is_named_boxes(const QcTensorInfo *output)
{
  g_autofree char *name = g_ascii_strdown(qc_tensor_info_get_name(output), -1);

  return strstr(name, "box") != NULL;
}

/* A softmax needs a class for "nothing here". Scores of independent classes need none. */
static gboolean
comes_from_softmax(const Table *scores)
{
  gint64 rows = MIN(scores->rows, SOFTMAX_ROWS);
  gboolean sums_to_one = scores->columns > 1;

  for (gint64 row = 0; sums_to_one && row < rows; row++) {
    double sum = 0;

    for (gint64 column = 0; column < scores->columns; column++)
      sum += cell(scores, row, column);
    sums_to_one = fabs(sum - 1) < SCORE_TOLERANCE;
  }
  return sums_to_one;
}

static gboolean
find_scores_and_boxes(QcModel *model, const GPtrArray *outputs, Candidates *found)
{
  Table first, second;

  if (outputs->len != 2 || !read_table(outputs->pdata[0], &first) ||
      !read_table(outputs->pdata[1], &second) || first.rows != second.rows)
    return FALSE;

  gboolean boxes_first =
      first.columns == 4 && (second.columns != 4 || is_named_boxes(qc_model_get_output(model, 0)));
  *found = (Candidates){boxes_first ? second : first, boxes_first ? first : second, FALSE, FALSE};
  found->has_background = comes_from_softmax(&found->scores);
  return found->boxes.columns == 4;
}

static gboolean
find_yolov8(const GPtrArray *outputs, Candidates *found)
{
  Table all;

  if (outputs->len != 1 || !read_table(outputs->pdata[0], &all) || all.rows <= 4)
    return FALSE;

  gint64 count = all.columns;
  *found = (Candidates){{all.values + 4 * count, count, all.rows - 4, 1, count},
                        {all.values, count, 4, 1, count},
                        TRUE,
                        FALSE};
  return TRUE;
}

static gboolean
holds_fractions(const Table *boxes)
{
  for (gint64 i = 0; i < boxes->rows * 4; i++)
    if (boxes->values[i] > LARGEST_FRACTION)
      return FALSE;
  return TRUE;
}

static gboolean
holds_scores(const Table *scores)
{
  for (gint64 row = 0; row < scores->rows; row++)
    for (gint64 column = 0; column < scores->columns; column++)
      if (fabs(cell(scores, row, column) - 0.5) > 0.5 + SCORE_TOLERANCE)
        return FALSE;
  return TRUE;
}

/* Many outputs have YOLOv8's rank. Only its own has one column for each cell of a feature pyramid,
 * or else pixels in four rows and probabilities in the others. */
static gboolean
is_yolov8(QcModel *model, const GPtrArray *outputs, int width, int height)
{
  const char *task = g_hash_table_lookup(qc_model_get_graph(model)->metadata, "task");
  Candidates found;

  if (!find_yolov8(outputs, &found) || (task && !g_str_equal(task, "detect")))
    return FALSE;
  if (qc_head_count_extra_rows(model) > 0 || !holds_scores(&found.scores))
    return FALSE;
  return qc_pyramid_find(width, height, found.boxes.rows, NULL) ||
         (found.scores.columns + 4 < found.boxes.rows && !holds_fractions(&found.boxes));
}

QcDecoder
qc_choose_decoder(QcModel *model, const GPtrArray *outputs, int width, int height)
{
  Candidates found;

  /* Boxes come first, since a lone one looks like four classes. */
  if (find_scores_and_boxes(model, outputs, &found))
    return QC_DECODER_BOXES;
  if (is_yolov8(model, outputs, width, height))
    return QC_DECODER_YOLOV8;
  return qc_scores_find(outputs) ? QC_DECODER_CLASSES : QC_DECODER_AUTO;
}

static QcBox
read_box(const Candidates *candidates, gint64 row, double x_unit, double y_unit)
{
  const Table *boxes = &candidates->boxes;
  double a = cell(boxes, row, 0) * x_unit, b = cell(boxes, row, 1) * y_unit;
  double c = cell(boxes, row, 2) * x_unit, d = cell(boxes, row, 3) * y_unit;

  return candidates->centred ? (QcBox){a - c / 2, b - d / 2, a + c / 2, b + d / 2}
                             : (QcBox){a, b, c, d};
}

static gboolean
decode_boxes(const Candidates *candidates, int width, int height, double min_confidence,
             QcDecoded *decoded, GError **error)
{
  const Table *scores = &candidates->scores;
  gboolean fractions = holds_fractions(&candidates->boxes);

  decoded->n_classes = scores->columns;
  decoded->has_background = candidates->has_background;
  for (gint64 row = 0; row < scores->rows; row++) {
    QcPrediction best = {.confidence = -INFINITY, .has_box = TRUE};

    for (int class_id = candidates->has_background; class_id < scores->columns; class_id++)
      if (cell(scores, row, class_id) > best.confidence) {
        best.confidence = cell(scores, row, class_id);
        best.class_id = class_id;
      }
    if (isfinite(best.confidence) && fabs(best.confidence - 0.5) > 0.5 + SCORE_TOLERANCE)
      return qc_fail(error, QC_ERROR_UNSUPPORTED,
                     "its boxes' scores are not from 0 to 1; qexec gives the outputs as they are");
    if (best.confidence < min_confidence)
      continue;
    best.box = read_box(candidates, row, fractions ? width : 1, fractions ? height : 1);
    if (isfinite(best.box.left + best.box.top + best.box.right + best.box.bottom))
      g_array_append_val(decoded->predictions, best);
  }
  return TRUE;
}

/* Scores that are not all from 0 to 1 are logits. */
static void
decode_classes(const QcTensor *scores, QcDecoded *decoded)
{
  gboolean logits = FALSE;
  double sum = 0;
  gint64 best;

  decoded->n_classes = qc_shape_count(qc_tensor_shape(scores));
  qc_scores_rank(scores, 1, &best);

  double top = qc_tensor_value_at(scores, best);
  for (int i = 0; i < decoded->n_classes; i++) {
    double score = qc_tensor_value_at(scores, i);
    logits |= score < 0 || score > 1;
    sum += exp(score - top);
  }
  QcPrediction prediction = {.class_id = best, .confidence = logits ? 1 / sum : top};
  if (isnan(sum))
    decoded->warning = "its scores are not all finite numbers, so some frames get no class";
  else
    g_array_append_val(decoded->predictions, prediction);
}

char *
qc_describe_outputs(const GPtrArray *outputs)
{
  g_autoptr(GString) shapes = g_string_new(NULL);

  for (guint i = 0; i < outputs->len; i++) {
    g_autofree char *shape = qc_shape_to_string(qc_tensor_shape(outputs->pdata[i]));
    g_string_append_printf(shapes, "%s%s", i ? ", " : "", shape);
  }
  return g_strdup(shapes->str);
}

static gboolean
refuse(const GPtrArray *outputs, QcDecoder decoder, GError **error)
{
  static const char *const wanted[] = {
      [QC_DECODER_CLASSES] = "class scores",
      [QC_DECODER_BOXES] = "scores 1xNxC with boxes 1xNx4",
      [QC_DECODER_YOLOV8] = "YOLOv8's 1x(4+C)xN",
  };
  g_autofree char *shapes = qc_describe_outputs(outputs);

  return qc_fail(error, QC_ERROR_UNSUPPORTED,
                 "its outputs (%s) are not %s; qexec gives them as they are", shapes,
                 wanted[decoder]);
}

gboolean
qc_decode_outputs(QcModel *model, const GPtrArray *outputs, QcDecoder decoder, int width,
                  int height, double min_confidence, QcDecoded *decoded, GError **error)
{
  const QcTensor *scores = decoder == QC_DECODER_CLASSES ? qc_scores_find(outputs) : NULL;
  Candidates candidates;

  if ((decoder == QC_DECODER_BOXES && find_scores_and_boxes(model, outputs, &candidates)) ||
      (decoder == QC_DECODER_YOLOV8 && find_yolov8(outputs, &candidates)))
    return decode_boxes(&candidates, width, height, min_confidence, decoded, error);
  if (!scores)
    return refuse(outputs, decoder, error);
  decode_classes(scores, decoded);
  return TRUE;
}
