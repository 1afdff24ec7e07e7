/* The page's section on the worst samples: each model's results, drawn on what it saw. */
#include "analyze/qc-charts.h"

#include <math.h>

static void
add_label(GString *html, const QcResult *result)
{
  if (qc_result_get_label(result))
    qc_html_append_text(html, qc_result_get_label(result));
  else
    g_string_append_printf(html, "class %d", qc_result_get_class_id(result));
  g_string_append_printf(html, " %.2f", qc_result_get_score(result));
}

static void
add_box(GString *html, const QcResult *result, int image_width, int image_height)
{
  double x, y, width, height, angle = 0;
  guint8 rgb[3];

  if (!qc_result_get_box(result, &x, &y, &width, &height))
    return;
  qc_result_get_angle(result, &angle);
  qc_get_class_colour(qc_result_get_class_id(result), rgb);
  g_string_append_printf(html,
                         "<span style=\"left:%.1f%%;top:%.1f%%;width:%.1f%%;height:%.1f%%;"
                         "rotate:%.3frad;--class:#%02x%02x%02x\"><b>",
                         100 * x / image_width, 100 * y / image_height, 100 * width / image_width,
                         100 * height / image_height, angle, rgb[0], rgb[1], rgb[2]);
  add_label(html, result);
  g_string_append(html, "</b></span>");
}

static void
add_answer(GString *html, const char *title, const QcAnswer *answer, QcTask task)
{
  guint count = qc_results_get_length(answer->results);
  int width, height;

  qc_results_get_size(answer->results, &width, &height);
  g_string_append(html, "<figure>");
  if (answer->picture) {
    g_string_append_printf(
        html, "<div class=\"picture\" style=\"aspect-ratio:%d/%d;background-image:url(%s)\">",
        width, height, answer->picture);
    for (guint i = count; i > 0; i--)
      add_box(html, qc_results_get(answer->results, i - 1), width, height);
    g_string_append(html, "</div>");
  }
  g_string_append_printf(html, "<figcaption><b>%s</b><span>", title);
  if (task == QC_TASK_DETECT)
    g_string_append_printf(html, "%u object%s", count, count == 1 ? "" : "s");
  for (guint i = 0; task == QC_TASK_CLASSIFY && i < count; i++) {
    add_label(html, qc_results_get(answer->results, i));
    g_string_append(html, "<br>");
  }
  g_string_append(html, "</span></figcaption></figure>");
}

void
qc_html_append_worst_samples(GString *html, const QcTaskError *error)
{
  QcTask task = qc_tensor_decoder_get_task(error->decoder);

  g_string_append(html, "\n<section><h2>The worst samples</h2><p class=\"about\">Where the two "
                        "models disagree most, as the models saw them.</p><div class=\"samples\">");
  for (guint i = 0; i < error->worst->len; i++) {
    const QcWorstSample *sample = error->worst->pdata[i];
    g_string_append(html, "\n<article><h3>");
    if (sample->name)
      qc_html_append_text(html, sample->name);
    else
      g_string_append_printf(html, "Sample %" G_GUINT64_FORMAT, sample->index + 1);
    if (task != QC_TASK_CLASSIFY && isfinite(sample->value))
      g_string_append_printf(html, " <small>%s %.3g</small>",
                             qc_evaluator_get_comparison(error->evaluator), sample->value);
    g_string_append(html, "</h3>");
    add_answer(html, "Float", &sample->expected, task);
    add_answer(html, "Quantized", &sample->actual, task);
    g_string_append(html, "</article>");
  }
  g_string_append(html, "</div></section>");
}
