#include "qc-printer.h"

#include <math.h>

#include "results/qc-scores.h"

#define MAX_DETECTIONS 1000

/* These are the model's own scores, where a decoder would give probabilities. */
static void
show_classes(const QcPrinter *self, const QcTensor *scores)
{
  g_autofree gint64 *classes = g_new(gint64, self->top);
  guint count = qc_scores_rank(scores, self->top, classes);

  for (guint i = 0; i < count; i++) {
    double score = qc_tensor_value_at(scores, classes[i]);
    const char *label = qc_tensor_decoder_get_label(self->decoder, (int)classes[i]);

    if (!self->json) {
      qc_print("  %6" G_GINT64_FORMAT "  %10.4f%s%s", classes[i], score, label ? "  " : "",
               label ? label : "");
      continue;
    }
    json_builder_begin_object(self->json);
    qc_json_set_int(self->json, "class", classes[i]);
    qc_json_set_number(self->json, "score", score);
    if (label)
      qc_json_set_text(self->json, "label", label);
    json_builder_end_object(self->json);
  }
}

static void
show_outputs(const QcPrinter *self, const GPtrArray *outputs)
{
  for (guint i = 0; i < outputs->len; i++) {
    const QcShape *shape = qc_tensor_shape(outputs->pdata[i]);
    const char *name = qc_tensor_info_get_name(qc_model_get_output(self->model, i));
    g_autofree char *sizes = qc_shape_to_string(shape);
    double min = NAN, max = NAN;

    for (gint64 at = qc_shape_count(shape) - 1; at >= 0; at--) {
      double value = qc_tensor_value_at(outputs->pdata[i], at);
      min = fmin(min, value);
      max = fmax(max, value);
    }
    if (!self->json) {
      qc_print("  %s: %s, from %.4g to %.4g", name, sizes, min, max);
      continue;
    }
    json_builder_begin_object(self->json);
    qc_json_set_text(self->json, "name", name);
    qc_json_set_text(self->json, "shape", sizes);
    qc_json_set_number(self->json, "min", min);
    qc_json_set_number(self->json, "max", max);
    json_builder_end_object(self->json);
  }
}

static void
print_object(const QcResult *result)
{
  const char *label = qc_result_get_label(result);
  g_autoptr(GString) line = g_string_new(NULL);
  double x, y, width, height, angle;
  gsize n_values;

  g_string_printf(line, "  %6d  %10.4f", qc_result_get_class_id(result),
                  qc_result_get_score(result));
  if (label)
    g_string_append_printf(line, "  %s", label);
  if (qc_result_get_box(result, &x, &y, &width, &height))
    g_string_append_printf(line, "  at %.0f,%.0f size %.0fx%.0f", x, y, width, height);
  if (qc_result_get_angle(result, &angle))
    g_string_append_printf(line, ", turned by %.0f degrees", angle * 180 / G_PI);
  if (qc_result_get_keypoints(result, &n_values))
    g_string_append_printf(line, ", %zu keypoints", n_values / 3);
  qc_print("%s%s", line->str, qc_result_has_mask(result) ? ", with a mask" : "");
}

static gboolean
print_class_shares(const QcPrinter *self, const QcResult *result, GError **error)
{
  g_autoptr(QcTensor) map = qc_result_get_mask(result, error);
  gsize counts[QC_MASK_VOID + 1] = {0}, size;

  if (!map)
    return FALSE;
  const guint8 *classes = g_bytes_get_data(qc_tensor_get_bytes(map), &size);
  for (gsize i = 0; i < size; i++)
    counts[classes[i]]++;
  for (int class_id = 0; class_id < QC_MASK_VOID; class_id++) {
    const char *label = qc_tensor_decoder_get_label(self->decoder, class_id);
    if (counts[class_id] > 0)
      qc_print("  %6d  %5.1f%% of the pixels%s%s", class_id,
               100.0 * (double)counts[class_id] / (double)size, label ? "  " : "",
               label ? label : "");
  }
  return TRUE;
}

static gboolean
print_results(const QcPrinter *self, const QcResults *results, GError **error)
{
  if (qc_results_get_length(results) == 0)
    qc_print("  nothing with a score of %g or more", self->threshold);
  for (guint i = 0; i < qc_results_get_length(results); i++) {
    const QcResult *result = qc_results_get(results, i);
    const QcTensor *embedding = qc_result_get_embedding(result);

    if (qc_result_get_class_id(result) != QC_NO_CLASS)
      print_object(result);
    else if (embedding)
      qc_print("  an embedding of %" G_GINT64_FORMAT " values",
               qc_shape_count(qc_tensor_shape(embedding)));
    else if (qc_result_has_mask(result) && !print_class_shares(self, result, error))
      return FALSE;
  }
  return TRUE;
}

static gboolean
show_decoded(const QcPrinter *self, GstBuffer *buffer, GPtrArray *outputs, GError **error)
{
  gboolean classifies = qc_tensor_decoder_get_task(self->decoder) == QC_TASK_CLASSIFY;
  const QcImageMapping *mapping = qc_gst_buffer_get_mapping(buffer);
  g_autoptr(QcResults) results = qc_tensor_decoder_run(
      self->decoder, (QcTensor **)outputs->pdata, outputs->len, mapping, self->threshold,
      self->iou_threshold, classifies ? self->top : MAX_DETECTIONS, error);

  if (!results)
    return FALSE;
  if (!self->json)
    return print_results(self, results, error);

  g_autofree char *text = qc_results_to_json(results, error);
  JsonNode *array = text ? json_from_string(text, error) : NULL;
  if (array)
    json_builder_add_value(
        json_builder_set_member_name(self->json, classifies ? "top" : "detections"), array);
  return array != NULL;
}

static void
show_undecoded(const QcPrinter *self, const QcTensor *scores, const GPtrArray *outputs)
{
  if (self->json)
    qc_json_begin_array(self->json, scores ? "top" : "outputs");
  if (scores)
    show_classes(self, scores);
  else
    show_outputs(self, outputs);
  if (self->json)
    json_builder_end_array(self->json);
}

gboolean
qc_printer_show(GstBuffer *buffer, GPtrArray *outputs, gpointer printer, GError **error)
{
  const QcPrinter *self = printer;
  gboolean has_scores = g_str_equal(qc_tensor_decoder_get_name(self->decoder), "classes");
  gboolean decodes = !has_scores && qc_tensor_decoder_get_task(self->decoder) != QC_TASK_NONE;
  g_autofree char *name = qc_gst_buffer_name_sample(buffer);

  if (self->json)
    qc_json_set_text(json_builder_begin_object(self->json), "sample", name);
  else
    qc_print("%s", name);
  if (self->json || !decodes)
    show_undecoded(self, has_scores || self->guessed ? qc_scores_find(outputs) : NULL, outputs);
  if (decodes && !show_decoded(self, buffer, outputs, error))
    return FALSE;
  if (self->json)
    json_builder_end_object(self->json);
  return TRUE;
}
