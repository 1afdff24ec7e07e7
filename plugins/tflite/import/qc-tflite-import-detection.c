/* TFLite_Detection_PostProcess, which ends the SSD and EfficientDet models. It decodes boxes
 * against anchors and suppresses overlaps. It gives a fixed number of boxes, classes and scores,
 * filled up with zeros, and how many of them count. */
#include "qc-tflite-import.h"

#include "model/qc-model-metadata.h"
#include "qc-flatbuffer.h"

#include <math.h>

#define MAX_DETECTIONS 100000
#define DEFAULT_DETECTIONS_PER_CLASS 100

/* clang-format off */
enum { ENCODINGS, PREDICTIONS, ANCHORS };
enum { BOXES, CLASSES, SCORES, COUNT, N_OUTPUTS };
/* The columns of a row of results, after the box's four. */
enum { CLASS_COLUMN = 4, SCORE_COLUMN, N_COLUMNS };
/* FlexBuffers' types. */
enum { FLEX_INT = 1, FLEX_UINT, FLEX_FLOAT, FLEX_MAP = 9, FLEX_BOOL = 26 };
/* clang-format on */

static double
read_flex_number(QcFlat *flex, gsize place, gsize width, guint type)
{
  guint64 bits = qc_flat_read(flex, place, width);
  double number;

  if (type != FLEX_FLOAT)
    return type == FLEX_INT || type == FLEX_UINT || type == FLEX_BOOL ? (double)bits : NAN;
  if (width != sizeof number)
    return tfl_word_to_float((gint32)bits);
  memcpy(&number, &bits, sizeof number);
  return number;
}

/* The options are a FlexBuffer: a map, which the last bytes point back to. Ahead of its values
 * stand the place and the width of its keys and their count, and behind them their types. */
static double
read_option(const TflImport *self, const char *key, double fallback)
{
  QcFlat flex = {0};

  flex.data = g_bytes_get_data(self->op->custom_options, &flex.size);
  gsize root_width = MIN(qc_flat_read(&flex, flex.size - 1, 1), sizeof(guint64));
  gsize root_type = qc_flat_read(&flex, flex.size - 2, 1), root = flex.size - 2 - root_width;
  gsize values = root - qc_flat_read(&flex, root, root_width), width = 1 << (root_type & 3);
  gsize count = qc_flat_read(&flex, values - width, width);
  gsize key_width = MIN(qc_flat_read(&flex, values - 2 * width, width), sizeof(guint64));
  gsize keys = values - 3 * width - qc_flat_read(&flex, values - 3 * width, width);

  for (gsize i = 0; root_type >> 2 == FLEX_MAP && i < MIN(count, flex.size) && !flex.damaged; i++) {
    gsize entry = keys + i * key_width, name = entry - qc_flat_read(&flex, entry, key_width);
    if (name < flex.size && strlen(key) < flex.size - name &&
        memcmp(flex.data + name, key, strlen(key) + 1) == 0)
      return read_flex_number(&flex, values + i * width, width,
                              qc_flat_read(&flex, values + count * width + i, 1) >> 2);
  }
  return fallback;
}

static gint64
read_count(TflImport *self, const char *key, double fallback)
{
  double count = read_option(self, key, fallback);

  if (count >= 1 && count <= MAX_DETECTIONS)
    return (gint64)count;
  tfl_import_fail(self, QC_ERROR_INVALID_MODEL, "its option %s is not from 1 to %d", key,
                  MAX_DETECTIONS);
  return 1;
}

static QcValue *
join(TflImport *self, QcValue *first, QcValue *second, gint64 axis)
{
  return tfl_import_apply_with(self, "Concat", first, second, "axis", axis);
}

/* Two columns of the encodings, each divided by the option that is its scale. */
static QcValue *
read_pair(TflImport *self, gint64 first, const char *vertical, const char *horizontal)
{
  const float scales[] = {(float)read_option(self, vertical, NAN),
                          (float)read_option(self, horizontal, NAN)};
  g_autoptr(QcTensor) tensor = qc_tensor_from(QC_DTYPE_FLOAT32, &(QcShape){1, {2}}, scales);
  QcValue *pair = tfl_import_slice(self, tfl_import_input(self, ENCODINGS), 2, first, first + 2);

  if (!isnormal(scales[0]) || !isnormal(scales[1]))
    return tfl_import_fail(self, QC_ERROR_INVALID_MODEL, "its option %s or %s is missing", vertical,
                           horizontal);
  return tfl_import_apply(self, "Div", pair,
                          qc_graph_derive_constant(self->graph, self->stem, vertical, tensor));
}

/* 1xNx4: top, left, bottom and right. An anchor is a centre and a size. */
static QcValue *
decode_boxes(TflImport *self)
{
  QcValue *anchors = tfl_import_input(self, ANCHORS);
  QcValue *anchor_centres = tfl_import_slice(self, anchors, 1, 0, 2);
  QcValue *anchor_sizes = tfl_import_slice(self, anchors, 1, 2, 4);
  QcValue *shifts =
      tfl_import_apply(self, "Mul", read_pair(self, 0, "y_scale", "x_scale"), anchor_sizes);
  QcValue *centres = tfl_import_apply(self, "Add", shifts, anchor_centres);
  QcValue *factors = tfl_import_apply(self, "Exp", read_pair(self, 2, "h_scale", "w_scale"), NULL);
  QcValue *sizes = tfl_import_apply(self, "Mul", factors, anchor_sizes);
  QcValue *halves = tfl_import_apply(self, "Mul", sizes, tfl_import_float(self, 0.5F));
  QcValue *near = tfl_import_apply(self, "Sub", centres, halves);

  return join(self, near, tfl_import_apply(self, "Add", centres, halves), 2);
}

/* Kx3: the sample, the class and the box. LiteRT also keeps a score that equals the threshold. */
static QcValue *
suppress(TflImport *self, QcValue *boxes, QcValue *scores, gint64 most_per_class)
{
  QcNode *node = tfl_import_node(self, "NonMaxSuppression", boxes, scores);
  float overlap = (float)read_option(self, "nms_iou_threshold", 0);
  float least = nextafterf((float)read_option(self, "nms_score_threshold", 0), -INFINITY);

  qc_node_set_input(node, 2, tfl_import_int(self, most_per_class));
  qc_node_set_input(node, 3, tfl_import_float(self, overlap));
  qc_node_set_input(node, 4, tfl_import_float(self, least));
  return tfl_import_finish(self, node);
}

static QcValue *
as_column(TflImport *self, QcValue *vector)
{
  QcValue *floats = tfl_import_apply_with(self, "Cast", vector, NULL, "to", QC_DTYPE_FLOAT32);

  return tfl_import_apply(self, "Unsqueeze", floats, tfl_import_ints(self, (gint64[]){1}, 1));
}

/* A row for each box that is kept. The fast form gives each box only its best class. */
static QcValue *
select_rows(TflImport *self, gint64 most)
{
  gboolean by_class = read_option(self, "use_regular_nms", 0) != 0;
  QcValue *boxes = decode_boxes(self), *predictions = tfl_import_input(self, PREDICTIONS);
  QcValue *foreground =
      tfl_import_slice(self, predictions, 2, -read_count(self, "num_classes", 0), G_MAXINT32);
  QcValue *scores = tfl_import_transpose(self, foreground, (gint64[]){0, 2, 1}, 3), *best = NULL;

  if (by_class) {
    most = read_count(self, "detections_per_class", DEFAULT_DETECTIONS_PER_CLASS);
  } else {
    best = tfl_import_apply_with(self, "ArgMax", scores, NULL, "axis", 1);
    scores = tfl_import_apply_with(self, "GatherElements", scores, best, "axis", 1);
  }

  QcValue *kept = suppress(self, boxes, scores, most);
  QcValue *places = tfl_import_apply_with(self, "Gather", kept, tfl_import_int(self, 2), "axis", 1);
  QcValue *classes =
      best ? tfl_import_apply(self, "GatherND", best, kept)
           : tfl_import_apply_with(self, "Gather", kept, tfl_import_int(self, 1), "axis", 1);
  QcValue *rows = tfl_import_apply(self, "Gather",
                                   tfl_import_reshape(self, boxes, &(QcShape){2, {-1, 4}}), places);
  rows = join(self, rows, as_column(self, classes), 1);
  return join(self, rows, as_column(self, tfl_import_apply(self, "GatherND", scores, kept)), 1);
}

static QcValue *
fill(TflImport *self, float number, const QcShape *shape)
{
  QcValue *scalar = tfl_import_float(self, number);

  return tfl_import_apply(self, "Expand", scalar, tfl_import_ints(self, shape->dims, shape->rank));
}

static QcValue *
pick_column(TflImport *self, QcValue *rows, gint64 column)
{
  return tfl_import_apply_with(self, "Gather", rows, tfl_import_int(self, column), "axis", -1);
}

/* 1 x most x N_COLUMNS, by falling score. */
static QcValue *
rank_and_fill(TflImport *self, QcValue *rows, gint64 most)
{
  QcValue *scores = pick_column(self, rows, SCORE_COLUMN);
  QcValue *ranked = join(self, scores, fill(self, -FLT_MAX, &(QcShape){1, {most}}), 0);
  QcValue *filled = join(self, rows, fill(self, 0, &(QcShape){2, {most, N_COLUMNS}}), 0);
  QcNode *top = tfl_import_node(self, "TopK", ranked, tfl_import_ints(self, &most, 1));

  qc_node_set_output(top, 1, qc_graph_derive_value(self->graph, self->stem, "order"));
  tfl_import_finish(self, top);
  return tfl_import_reshape(self, tfl_import_apply(self, "Gather", filled, top->outputs[1]),
                            &(QcShape){3, {1, most, N_COLUMNS}});
}

/* Converters list the outputs in different orders, and two of them have the same shape. */
static void
name_decoder(TflImport *self)
{
  guint ports[COUNT];

  for (guint i = 0; i < COUNT; i++)
    if (!g_ptr_array_find(self->file->outputs, self->op->outputs->pdata[i], &ports[i]))
      return;
  g_hash_table_insert(self->graph->metadata, g_strdup(QC_METADATA_DECODER),
                      g_strdup_printf("ssd boxes=%u classes=%u scores=%u", ports[BOXES],
                                      ports[CLASSES], ports[SCORES]));
}

static QcValue *
import_detection(TflImport *self)
{
  gint64 most = read_count(self, "max_detections", 0);

  if (self->op->outputs->len != N_OUTPUTS)
    return tfl_import_fail(self, QC_ERROR_INVALID_MODEL, "it does not have four outputs");
  if (read_count(self, "max_classes_per_detection", 1) != 1)
    return tfl_import_fail(self, QC_ERROR_UNSUPPORTED, "it gives several classes for each box");

  QcValue *rows = select_rows(self, most), *table = rank_and_fill(self, rows, most);
  QcValue *count = tfl_import_slice(self, tfl_import_apply(self, "Shape", rows, NULL), 0, 0, 1);
  count = tfl_import_apply_with(self, "Cast", count, NULL, "to", QC_DTYPE_FLOAT32);
  tfl_import_bind(self, COUNT,
                  tfl_import_apply(self, "Min", count, tfl_import_float(self, (float)most)));
  tfl_import_bind(self, CLASSES, pick_column(self, table, CLASS_COLUMN));
  tfl_import_bind(self, SCORES, pick_column(self, table, SCORE_COLUMN));
  name_decoder(self);
  return tfl_import_slice(self, table, 2, 0, CLASS_COLUMN);
}

const TflImportRule tfl_import_detection_rules[] = {
    {import_detection, TFL_CUSTOM, TFL_WORKS_AS_STORED, "TFLite_Detection_PostProcess"},
    {0},
};
