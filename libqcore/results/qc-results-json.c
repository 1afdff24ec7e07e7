#include "results/qc-results-private.h"

#include "results/qc-result-json.h"
#include "results/qc-scores.h"

#include <math.h>

void
qc_json_add_numbers(JsonBuilder *json, const double *values, gsize count)
{
  json_builder_begin_array(json);
  for (gsize i = 0; i < count; i++)
    if (isfinite(values[i]))
      json_builder_add_double_value(json, values[i]);
    else
      json_builder_add_null_value(json);
  json_builder_end_array(json);
}

/* COCO's uncompressed run lengths: down each column in turn, starting with a run outside. */
static void
add_run_lengths(JsonBuilder *json, const QcTensor *mask, int inside)
{
  QcArray array = qc_tensor_array(mask);
  const guint8 *pixels = array.data;
  gint64 height = array.shape.dims[0], width = array.shape.dims[1], run = 0;
  gboolean was_inside = FALSE;

  json_builder_begin_object(json);
  qc_json_set_shape(json, "size", &array.shape);
  qc_json_begin_array(json, "counts");
  for (gint64 x = 0; x < width; x++)
    for (gint64 y = 0; y < height; y++, run++)
      if ((pixels[y * width + x] == inside) != was_inside) {
        json_builder_add_int_value(json, run);
        was_inside = !was_inside;
        run = 0;
      }
  json_builder_add_int_value(json, run);
  json_builder_end_array(json);
  json_builder_end_object(json);
}

static void
set_class_masks(JsonBuilder *json, const QcTensor *mask)
{
  QcArray array = qc_tensor_array(mask);
  const guint8 *classes = array.data;
  gint64 areas[QC_MASK_VOID + 1] = {0};

  for (gint64 i = 0, count = qc_shape_count(&array.shape); i < count; i++)
    areas[classes[i]]++;
  qc_json_begin_array(json, "segments");
  for (int class_id = 0; class_id < QC_MASK_VOID; class_id++) {
    if (areas[class_id] == 0)
      continue;
    json_builder_begin_object(json);
    qc_json_set_int(json, "class", class_id);
    qc_json_set_int(json, "area", areas[class_id]);
    add_run_lengths(json_builder_set_member_name(json, "mask"), mask, class_id);
    json_builder_end_object(json);
  }
  json_builder_end_array(json);
}

gboolean
qc_json_set_mask(JsonBuilder *json, const QcResult *result, GError **error)
{
  g_autoptr(QcTensor) mask = qc_result_get_mask(result, error);

  if (!mask)
    return FALSE;
  if (result->class_id == QC_NO_CLASS)
    set_class_masks(json, mask);
  else
    add_run_lengths(json_builder_set_member_name(json, "mask"), mask, 1);
  return TRUE;
}

static void
set_embedding(JsonBuilder *json, const QcTensor *embedding)
{
  gsize count = qc_shape_count(qc_tensor_shape(embedding));
  g_autofree double *values = g_new(double, count);

  for (gsize i = 0; i < count; i++)
    values[i] = qc_tensor_value_at(embedding, i);
  qc_json_add_numbers(json_builder_set_member_name(json, "embedding"), values, count);
}

static gboolean
add_result(JsonBuilder *json, const QcResult *result, GError **error)
{
  double box[] = {result->x, result->y, result->width, result->height};

  json_builder_begin_object(json);
  if (result->class_id != QC_NO_CLASS) {
    qc_json_set_int(json, "class", result->class_id);
    qc_json_set_text(json, "label", result->label);
    qc_json_set_number(json, "score", result->score);
  }
  if (result->has_box)
    qc_json_add_numbers(json_builder_set_member_name(json, "box"), box, G_N_ELEMENTS(box));
  if (result->has_angle)
    qc_json_set_number(json, "angle", result->angle);
  if (result->keypoints) {
    qc_json_begin_array(json, "keypoints");
    for (gsize i = 0; i < result->n_keypoint_values; i += 3)
      qc_json_add_numbers(json, result->keypoints + i, 3);
    json_builder_end_array(json);
  }
  if (result->mask.tensor && !qc_json_set_mask(json, result, error))
    return FALSE;
  if (result->embedding)
    set_embedding(json, result->embedding);
  json_builder_end_object(json);
  return TRUE;
}

/**
 * qc_results_to_json:
 * @self: results
 * @error: set when memory runs out for a mask
 *
 * Returns: (transfer full): an array with an object for each result, on one line
 */
char *
qc_results_to_json(const QcResults *self, GError **error)
{
  g_autoptr(JsonBuilder) json = json_builder_new();

  json_builder_begin_array(json);
  for (guint i = 0; i < self->items->len; i++)
    if (!add_result(json, self->items->pdata[i], error))
      return NULL;
  json_builder_end_array(json);
  return qc_json_to_text(json, FALSE);
}
