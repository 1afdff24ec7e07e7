/* The YOLO family. Each candidate has a box, then its scores, then any keypoints, mask coefficients
 * or angle. */
#include "results/decoders/qc-decoders.h"

#include "base/qc-error.h"
#include "base/qc-properties.h"
#include "model/qc-model-metadata.h"
#include "results/decoders/qc-head.h"
#include "results/decoders/qc-probe.h"
#include "results/decoders/qc-table.h"

#include <math.h>

#define BOX_COLUMNS 4
#define END2END_COLUMNS 6
#define MAX_KEYPOINTS 4096

typedef enum {
  LAYOUT_V8,      /* 1x(4+C)xN: a centre and a size, and a score for each class */
  LAYOUT_V5,      /* 1xNx(5+C): a centre and a size, objectness, and a score for each class */
  LAYOUT_GRID,    /* as V5, but the box is relative to its cell */
  LAYOUT_END2END, /* 1xNx6: corners, a score and a class, with no duplicates */
} Layout;

typedef enum {
  EXTRA_NONE,
  EXTRA_KEYPOINTS,
  EXTRA_MASK,
  EXTRA_ANGLE,
} Extra;

typedef struct {
  const char *name;
  Layout layout;
  Extra extra;
  const char *outputs;
} Kind;

static const Kind kinds[] = {
    {"yolov8", LAYOUT_V8, EXTRA_NONE, "YOLOv8's 1x(4+C)xN"},
    {"yolov5", LAYOUT_V5, EXTRA_NONE, "YOLOv5's 1xNx(5+C)"},
    {"yolox", LAYOUT_GRID, EXTRA_NONE, "YOLOX's 1xNx(5+C), with a row for each cell of its grids"},
    {"end2end", LAYOUT_END2END, EXTRA_NONE, "1xNx6: corners, a score and a class"},
    {"yolov8-pose", LAYOUT_V8, EXTRA_KEYPOINTS, "YOLOv8's 1x(4+C+3K)xN, for K keypoints"},
    {"yolov8-seg", LAYOUT_V8, EXTRA_MASK, "YOLOv8's 1x(4+C+K)xN with prototypes 1xKxHxW"},
    {"yolov8-obb", LAYOUT_V8, EXTRA_ANGLE, "YOLOv8's 1x(4+C+1)xN, with angles"},
};

G_DECLARE_FINAL_TYPE(QcYoloDecoder, qc_yolo_decoder, QC, YOLO_DECODER, QcTensorDecoder)

struct _QcYoloDecoder {
  QcTensorDecoder parent;
  char *units;
  guint n_keypoints;
  int keypoint_size; /* 3 with a score, or else 2 */
  Layout layout;
  Extra extra;
  guint output, prototypes_output;
  gint64 columns, n_extra;
  gboolean fractions, prototypes_channels_last;
  QcPyramid pyramid;
};

G_DEFINE_FINAL_TYPE(QcYoloDecoder, qc_yolo_decoder, QC_TYPE_TENSOR_DECODER)

static const Kind *
find_kind(const char *name)
{
  for (guint i = 1; i < G_N_ELEMENTS(kinds); i++)
    if (g_str_equal(kinds[i].name, name))
      return &kinds[i];
  return &kinds[0];
}

/* From the option, or Ultralytics' kpt_shape of "[17, 3]", or the graph. Else there is one class.
 */
static gint64
count_keypoint_columns(QcYoloDecoder *self, QcModel *model, const QcShape *shape)
{
  const char *stated = qc_model_get_metadata(model, "kpt_shape");
  const char *comma = stated ? strchr(stated, ',') : NULL;

  self->keypoint_size = comma && g_ascii_strtoll(comma + 1, NULL, 10) == 2 ? 2 : 3;
  if (self->n_keypoints > 0)
    return (gint64)self->n_keypoints * self->keypoint_size;
  if (comma)
    return MIN(g_ascii_strtoull(stated + 1, NULL, 10), MAX_KEYPOINTS) * self->keypoint_size;

  int in_graph = qc_head_count_extra_rows(model);
  return in_graph > 0 ? in_graph : MIN(shape->dims[1] - BOX_COLUMNS - 1, 3 * MAX_KEYPOINTS);
}

/* -1 if the outputs lack what this kind needs. */
static gint64
count_extra_columns(QcYoloDecoder *self, QcModel *model, const QcShape *shape)
{
  if (self->extra == EXTRA_KEYPOINTS) {
    gint64 count = count_keypoint_columns(self, model, shape);

    return count > 0 && count % self->keypoint_size == 0 ? count : -1;
  }
  if (self->extra == EXTRA_MASK) {
    QcShape prototypes = qc_probe_output_shape(model, self->prototypes_output);

    if (prototypes.rank != 4)
      return -1;
    const QcTensorInfo *port = qc_model_get_output(model, self->prototypes_output);
    self->prototypes_channels_last = g_strcmp0(qc_tensor_info_get_layout(port), "NHWC") == 0;
    gint64 count = prototypes.dims[self->prototypes_channels_last ? 3 : 1];
    return count > 0 ? count : -1;
  }
  return self->extra == EXTRA_ANGLE;
}

/* YOLO26, and exports that include suppression, give keypoints, masks and angles end to end too. */
static gboolean
ends_to_end(const QcYoloDecoder *self, QcModel *model, const QcShape *shape)
{
  int width, height;

  qc_probe_input_size(model, &width, &height);
  return self->extra != EXTRA_NONE && shape->dims[2] == END2END_COLUMNS + self->n_extra &&
         !qc_pyramid_find(width, height, shape->dims[2], NULL);
}

/* -1 if the output's shape does not suit the layout; 0 if it does not show the number. */
static gint64
count_classes(QcYoloDecoder *self, QcModel *model, const QcShape *shape)
{
  int width, height;

  self->columns = self->layout == LAYOUT_V8 ? shape->dims[1] : shape->dims[2];
  if (self->layout == LAYOUT_END2END)
    return self->columns == END2END_COLUMNS + self->n_extra ? 0 : -1;

  qc_probe_input_size(model, &width, &height);
  if (self->layout == LAYOUT_GRID &&
      !qc_pyramid_find(width, height, shape->dims[1], &self->pyramid))
    return -1;

  gint64 count = self->columns - BOX_COLUMNS - (self->layout != LAYOUT_V8) - self->n_extra;
  return count > 0 && count <= G_MAXINT ? count : -1;
}

/* Ultralytics' ONNX exports are in pixels, and so is whatever has been through suppression. */
static gboolean
check_values(QcYoloDecoder *self, QcModel *model, gint64 n_classes, GError **error)
{
  self->fractions = g_strcmp0(self->units, "fractions") == 0;
  if (qc_model_get_metadata(model, "task") || self->layout == LAYOUT_END2END)
    return TRUE;

  QcTable all = qc_table_of(qc_probe_output(model, self->output), self->layout == LAYOUT_V8);
  QcTable boxes = qc_table_columns(&all, 0, BOX_COLUMNS);
  QcTable scores = qc_table_columns(&all, BOX_COLUMNS, n_classes);

  if (!qc_table_has_probabilities(&scores))
    return qc_fail(error, QC_ERROR_UNSUPPORTED, "its boxes' scores are not from 0 to 1");
  if (self->layout == LAYOUT_GRID && all.rows > 0 && !qc_table_has_negatives(&boxes) &&
      qc_table_has_pixels(&boxes))
    return qc_fail(error, QC_ERROR_UNSUPPORTED,
                   "its boxes are in pixels already; the decoder yolov5 takes those");
  if (qc_option_is_auto(self->units))
    self->fractions = all.rows > 0 && !qc_table_has_pixels(&boxes);
  return TRUE;
}

static gboolean
configure(QcTensorDecoder *decoder, QcModel *model, GError **error)
{
  QcYoloDecoder *self = QC_YOLO_DECODER(decoder);
  const Kind *kind = find_kind(qc_tensor_decoder_get_name(decoder));
  gboolean prototypes_first =
      kind->extra == EXTRA_MASK && qc_probe_output_shape(model, 0).rank == 4;

  self->layout = kind->layout;
  self->extra = kind->extra;
  self->output = prototypes_first;
  self->prototypes_output = !prototypes_first;

  QcShape shape = qc_probe_output_shape(model, self->output);
  self->n_extra = shape.rank == 3 ? count_extra_columns(self, model, &shape) : -1;
  if (self->n_extra < 0)
    return qc_refuse_outputs(model, kind->outputs, error);
  if (ends_to_end(self, model, &shape))
    self->layout = LAYOUT_END2END;

  gint64 n_classes = count_classes(self, model, &shape);
  if (n_classes < 0)
    return qc_refuse_outputs(model, kind->outputs, error);
  qc_tensor_decoder_set_task(decoder, QC_TASK_DETECT, n_classes, 0);
  return check_values(self, model, n_classes, error);
}

/* Rows go through the levels from the finest, and through each level's cells row by row. */
static void
read_grid_box(const QcYoloDecoder *self, const QcTable *table, gint64 row, QcResult *result)
{
  int width = qc_image_mapping_get_input_width(&result->mapping);
  int height = qc_image_mapping_get_input_height(&result->mapping);
  int stride = self->pyramid.finest;
  gint64 cell = row;

  for (; stride < self->pyramid.coarsest && cell >= qc_count_cells(width, height, stride);
       stride *= 2)
    cell -= qc_count_cells(width, height, stride);

  gint64 across = (width + stride - 1) / stride, cell_x = cell % across, cell_y = cell / across;
  double x = ((double)qc_table_at(table, row, 0) + (double)cell_x) * stride;
  double y = ((double)qc_table_at(table, row, 1) + (double)cell_y) * stride;
  double box_width = exp((double)qc_table_at(table, row, 2)) * stride;
  double box_height = exp((double)qc_table_at(table, row, 3)) * stride;
  qc_result_set_box(result, x - box_width / 2, y - box_height / 2, box_width, box_height);
}

static void
read_keypoints(const QcYoloDecoder *self, const QcTable *extra, gint64 row, QcResult *result)
{
  gint64 count = self->n_extra / self->keypoint_size;
  double x_unit = self->fractions ? qc_image_mapping_get_input_width(&result->mapping) : 1;
  double y_unit = self->fractions ? qc_image_mapping_get_input_height(&result->mapping) : 1;

  result->n_keypoint_values = 3 * count;
  result->keypoints = g_new(double, 3 * count);
  for (gint64 i = 0; i < count; i++) {
    gint64 column = i * self->keypoint_size;

    result->keypoints[3 * i] = qc_table_at(extra, row, column) * x_unit;
    result->keypoints[3 * i + 1] = qc_table_at(extra, row, column + 1) * y_unit;
    result->keypoints[3 * i + 2] =
        self->keypoint_size == 3 ? qc_table_at(extra, row, column + 2) : 1;
  }
}

static void
read_mask(const QcYoloDecoder *self, const QcTable *extra, gint64 row, QcTensor *prototypes,
          QcResult *result)
{
  const gint64 *sides =
      qc_tensor_shape(prototypes)->dims + (self->prototypes_channels_last ? 1 : 2);

  result->mask = (QcMask){
      .kind = QC_MASK_FOREGROUND,
      .tensor = qc_tensor_ref(prototypes),
      .channels_last = self->prototypes_channels_last,
      .channels = self->n_extra,
      .height = sides[0],
      .width = sides[1],
      .weights = g_new(float, extra->columns),
  };
  for (gint64 i = 0; i < extra->columns; i++)
    result->mask.weights[i] = qc_table_at(extra, row, i);
}

/* Returns the row's score. */
static double
read_class(const QcYoloDecoder *self, const QcTable *table, gint64 row, double threshold,
           int *class_id)
{
  if (self->layout == LAYOUT_END2END) {
    float stated = qc_table_at(table, row, BOX_COLUMNS + 1);
    gboolean valid = stated > -0.5F && stated < G_MAXUINT16;

    *class_id = valid ? (int)lrintf(stated) : 0;
    return valid ? qc_table_at(table, row, BOX_COLUMNS) : NAN;
  }

  gint64 first = BOX_COLUMNS + (self->layout != LAYOUT_V8);
  QcTable scores = qc_table_columns(table, first, self->columns - self->n_extra - first);
  float objectness = self->layout == LAYOUT_V8 ? 1 : qc_table_at(table, row, BOX_COLUMNS);
  float score = 0;

  *class_id = objectness >= threshold ? qc_table_best(&scores, row, &score) : 0;
  return objectness * score;
}

static QcTensor *
read_prototypes(const QcYoloDecoder *self, QcTensor *output, GError **error)
{
  const QcShape *shape = qc_tensor_shape(output);

  if (shape->rank == 4 && shape->dims[self->prototypes_channels_last ? 3 : 1] == self->n_extra &&
      qc_shape_count(shape) > 0)
    return qc_tensor_as_floats(output, error);
  g_set_error_literal(error, QC_ERROR, QC_ERROR_MISMATCH, "an output is not the masks' prototypes");
  return NULL;
}

static gboolean
decode(QcTensorDecoder *decoder, QcTensor **outputs, gsize n_outputs, QcResults *results,
       GError **error)
{
  const QcYoloDecoder *self = QC_YOLO_DECODER(decoder);
  g_autoptr(QcTensor) floats = NULL, prototypes = NULL;
  gboolean centred = self->layout != LAYOUT_END2END || self->extra == EXTRA_ANGLE;
  QcTable table;

  if (!qc_table_read(&table, outputs[self->output], self->layout == LAYOUT_V8, self->columns,
                     &floats, error))
    return FALSE;
  if (self->extra == EXTRA_MASK) {
    prototypes = read_prototypes(self, outputs[self->prototypes_output], error);
    if (!prototypes)
      return FALSE;
  }

  QcTable extra = qc_table_columns(&table, self->columns - self->n_extra, self->n_extra);
  for (gint64 row = 0; row < table.rows; row++) {
    int class_id;
    double score = read_class(self, &table, row, results->threshold, &class_id);
    if (!(score >= results->threshold))
      continue;

    QcResult *result = qc_results_add(results, class_id, score);
    if (self->layout == LAYOUT_GRID)
      read_grid_box(self, &table, row, result);
    else
      qc_table_read_box(&table, row, centred, self->fractions, result);
    if (self->extra == EXTRA_KEYPOINTS)
      read_keypoints(self, &extra, row, result);
    else if (prototypes)
      read_mask(self, &extra, row, prototypes, result);
    else if (self->extra == EXTRA_ANGLE)
      qc_result_set_angle(result, qc_table_at(&extra, row, 0));
  }
  if (self->layout != LAYOUT_END2END)
    qc_results_suppress_overlaps(results);
  return TRUE;
}

static void
qc_yolo_decoder_finalize(GObject *object)
{
  g_free(QC_YOLO_DECODER(object)->units);
  G_OBJECT_CLASS(qc_yolo_decoder_parent_class)->finalize(object);
}

static void
qc_yolo_decoder_class_init(QcYoloDecoderClass *klass)
{
  GObjectClass *object_class = G_OBJECT_CLASS(klass);

  object_class->finalize = qc_yolo_decoder_finalize;
  QC_TENSOR_DECODER_CLASS(klass)->configure = configure;
  QC_TENSOR_DECODER_CLASS(klass)->decode = decode;
  qc_class_use_fields(object_class);
  qc_install_units_option(object_class, offsetof(QcYoloDecoder, units));
  qc_install_field(object_class,
                   g_param_spec_uint("keypoints", "Keypoints",
                                     "How many each object has; 0 takes it from the model", 0,
                                     MAX_KEYPOINTS, 0, QC_FIELD_FLAGS),
                   offsetof(QcYoloDecoder, n_keypoints));
}

static void
qc_yolo_decoder_init(QcYoloDecoder *self)
{
}
