#include "common/qc-result-meta.h"

#include <math.h>

#include "common/qc-analytics.h"

static void
set_numbers(GstStructure *fields, const char *name, const double *numbers, gsize count)
{
  GValue array = G_VALUE_INIT;

  gst_value_array_init(&array, count);
  for (gsize i = 0; i < count; i++) {
    GValue item = G_VALUE_INIT;
    g_value_set_double(g_value_init(&item, G_TYPE_DOUBLE), numbers[i]);
    gst_value_array_append_and_take_value(&array, &item);
  }
  gst_structure_take_value(fields, name, &array);
}

static void
set_embedding(GstStructure *fields, const QcTensor *embedding)
{
  gsize size;
  const float *values = g_bytes_get_data(qc_tensor_get_bytes(embedding), &size);
  gsize count = size / sizeof *values;
  g_autofree double *numbers = g_new(double, count);

  for (gsize i = 0; i < count; i++)
    numbers[i] = values[i];
  set_numbers(fields, "embedding", numbers, count);
}

/* Positions stay in this frame's pixels when it is scaled later, so its size goes with them. */
static void
set_geometry(GstStructure *fields, const GstVideoInfo *info, const QcResult *result)
{
  gsize n_values;
  const double *keypoints = qc_result_get_keypoints(result, &n_values);
  double angle, box[4];
  gboolean turned = qc_result_get_angle(result, &angle);

  if (n_values > 0)
    set_numbers(fields, "keypoints", keypoints, n_values);
  if (turned && qc_result_get_box(result, &box[0], &box[1], &box[2], &box[3])) {
    set_numbers(fields, "box", box, G_N_ELEMENTS(box));
    gst_structure_set(fields, "angle", G_TYPE_DOUBLE, angle, NULL);
  }
  if (turned || n_values > 0)
    gst_structure_set(fields, "frame_width", G_TYPE_INT, info->width, "frame_height", G_TYPE_INT,
                      info->height, NULL);
}

static GstStructure *
new_class_fields(const char *name, const QcResult *result)
{
  int class_id = qc_result_get_class_id(result);
  g_autofree char *number = g_strdup_printf("%d", class_id);
  const char *label = qc_result_get_label(result);

  return gst_structure_new(name, "label", G_TYPE_STRING, label ? label : number, "label_id",
                           G_TYPE_INT, class_id, "confidence", G_TYPE_DOUBLE,
                           qc_result_get_score(result), NULL);
}

static QcRegion *
add_object(GstBuffer *frame, const GstVideoInfo *info, const QcRegion *parent, QcBox bounds,
           double confidence, GstStructure *fields)
{
  const char *label = gst_structure_get_string(fields, "label");
  GstVideoRectangle box = {.x = (int)floor(bounds.left), .y = (int)floor(bounds.top)};

  box.w = (int)ceil(bounds.right) - box.x;
  box.h = (int)ceil(bounds.bottom) - box.y;
  gst_structure_set(fields, "x_min", G_TYPE_DOUBLE, bounds.left / info->width, "x_max",
                    G_TYPE_DOUBLE, bounds.right / info->width, "y_min", G_TYPE_DOUBLE,
                    bounds.top / info->height, "y_max", G_TYPE_DOUBLE, bounds.bottom / info->height,
                    NULL);
  int id = qc_analytics_add_object(frame, label, confidence, box, parent);
  return qc_frame_add_region(frame, label, box, id, parent);
}

GstStructure *
qc_frame_add_result(GstBuffer *frame, const GstVideoInfo *info, QcRegion *parent, QcResult *result,
                    guint generation)
{
  const QcTensor *embedding = qc_result_get_embedding(result);
  double confidence = qc_result_get_score(result);
  QcRegion *region = parent;
  GstStructure *fields;
  QcBox bounds;
  int id = -1;

  if (qc_result_get_bounds(result, &bounds)) {
    fields = new_class_fields("detection", result);
    region = add_object(frame, info, parent, bounds, confidence, fields);
  } else if (qc_result_get_class_id(result) != QC_NO_CLASS) {
    fields = new_class_fields("classification", result);
    id = qc_analytics_add_class(frame, gst_structure_get_string(fields, "label"), confidence,
                                parent);
  } else {
    fields = gst_structure_new_empty(embedding ? "embedding" : "segmentation");
  }
  if (!region)
    region = qc_frame_ensure_whole_region(frame, info, id);

  gst_structure_set(fields, "generation", G_TYPE_UINT, generation, NULL);
  set_geometry(fields, info, result);
  if (embedding)
    set_embedding(fields, embedding);
  /* A mask is computed only for whoever asks the result for it. */
  if (qc_result_has_mask(result))
    gst_structure_set(fields, "result", QC_TYPE_RESULT, result, NULL);
  gst_video_region_of_interest_meta_add_param(region, gst_structure_copy(fields));
  gst_structure_set(fields, "region_id", G_TYPE_INT, region->id, "x", G_TYPE_UINT, region->x, "y",
                    G_TYPE_UINT, region->y, "w", G_TYPE_UINT, region->w, "h", G_TYPE_UINT,
                    region->h, NULL);
  return fields;
}
