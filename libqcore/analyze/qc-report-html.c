#include "analyze/qc-charts.h"
#include "analyze/qc-report-resources.h"

#include <math.h>

#define KEYS_OF_EFFECTS                                    \
  "<span><i class=\"weights\"></i>weights</span><span><i " \
  "class=\"activations\"></i>activations</span>"

static void
add_element(GString *html, const char *tag, const char *text)
{
  g_string_append_printf(html, "<%s>", tag);
  qc_html_append_text(html, text);
  g_string_append_printf(html, "</%.*s>", (int)strcspn(tag, " "), tag);
}

static void
add_sqnr(GString *html, const char *before, double noise, const char *after)
{
  g_string_append(html, before);
  qc_html_append_sqnr(html, noise);
  g_string_append(html, after);
}

static void
add_head(GString *html, const QcFindings *self)
{
  g_autoptr(GBytes) style =
      g_resource_lookup_data(qc_report_get_resource(), "/qcore/report/qc-report.css", 0, NULL);
  g_autofree char *model = g_path_get_basename(self->model_name);
  g_autofree char *reference = g_path_get_basename(self->reference_name);

  g_string_append(html,
                  "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">"
                  "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">"
                  "<meta http-equiv=\"Content-Security-Policy\" "
                  "content=\"default-src 'none'; img-src data:; style-src 'unsafe-inline'\">");
  add_element(html, "title", model);
  g_string_append_printf(html,
                         "<style>\n%s</style></head>\n<body><header><p>Quantization report</p>",
                         (const char *)g_bytes_get_data(style, NULL));
  add_element(html, "h1", model);
  g_string_append(html, "<p>against ");
  add_element(html, "b", reference);
  g_string_append_printf(html, ", on %" G_GUINT64_FORMAT " sample%s</p></header>\n<main>",
                         self->n_samples, self->n_samples == 1 ? "" : "s");
}

static void
add_verdict(GString *html, const QcFindings *self)
{
  double weights = 0, activations = 0;

  for (guint i = 0; i < self->layers->len; i++) {
    weights += ((QcLayerError *)self->layers->pdata[i])->weights.noise;
    activations += ((QcLayerError *)self->layers->pdata[i])->activation.noise;
  }
  g_string_append_printf(html, "<section class=\"verdict %s\"><div>",
                         qc_verdict_name(self->verdict));
  add_element(html, "h2", self->headline);
  add_element(html, "p", self->summary);
  g_string_append(html, "</div><dl>");
  if (self->n_classified > 0)
    g_string_append_printf(html, "<div><dt>top class flips</dt><dd>%.1f%%</dd></div>",
                           100 * qc_ratio(self->n_flips, self->n_classified));
  else if (self->measure)
    g_string_append_printf(html, "<div><dt>%s</dt><dd>%.4g</dd></div>", self->measure, self->value);
  add_sqnr(html, "<div><dt>output SQNR, by channel</dt><dd>", qc_output_errors_noise(self->outputs),
           "</dd></div>");
  g_string_append_printf(html, "<div><dt>due to %s</dt><dd>%.0f%%</dd></div></dl></section>",
                         weights > activations ? "weights" : "activations",
                         100 * qc_ratio(MAX(weights, activations), weights + activations));
  for (guint i = 0; i < self->notes->len; i++)
    add_element(html, "p class=\"note\"", self->notes->pdata[i]);
}

static void
add_share(GString *html, const QcLayerError *layer, double full)
{
  double length = 100 * qc_ratio(layer->share, full);
  double weights = qc_ratio(layer->weights.noise, layer->weights.noise + layer->activation.noise);

  g_string_append_printf(html,
                         "<span class=\"share\"><span class=\"bar\">"
                         "<i class=\"weights\" style=\"width:%.1f%%\"></i>"
                         "<i class=\"activations\" style=\"width:%.1f%%\"></i></span>"
                         "<b>%s%.1f%%</b></span>",
                         length * weights, length * (1 - weights),
                         qc_layer_error_is_estimated(layer) ? "~" : "", 100 * layer->share);
}

static void
add_name(GString *html, const QcLayerError *layer)
{
  g_string_append(html, "<span class=\"name\">");
  add_element(html, "code", layer->pair->name);
  g_string_append_printf(html, " <small>%s</small></span>", layer->pair->op);
}

static void
add_culprit(GString *html, const QcLayerError *layer)
{
  const GArray *remedies = layer->cause.remedies;

  g_string_append_printf(html, "\n<article class=\"culprit\"><h3><span class=\"rank\">%u</span>",
                         layer->rank);
  add_name(html, layer);
  add_share(html, layer, 1);
  g_string_append(html, "</h3><div class=\"cause\">");
  add_element(html, "h4", layer->cause.title);
  add_element(html, "p", layer->cause.explanation);
  g_string_append(html, "</div>");
  if (qc_distribution_get_count(layer->values) > 0)
    qc_chart_histogram(html, layer);
  if (layer->weights.noise > layer->activation.noise && layer->filters)
    qc_chart_filters(html, layer);
  else
    qc_chart_channels(html, layer);
  for (guint i = 0; i < remedies->len; i++) {
    const QcRemedy *remedy = &g_array_index(remedies, QcRemedy, i);
    g_string_append(html, i == 0 ? "<p class=\"options\">Try " : " or ");
    add_element(html, "kbd", remedy->flag);
    g_string_append_printf(html, " (+%.1f&nbsp;dB)", remedy->gain_db);
  }
  g_string_append(html, remedies->len ? "</p></article>" : "</article>");
}

static void
add_worst(GString *html, const QcFindings *self)
{
  if (self->n_worst == 0)
    return;
  g_string_append_printf(
      html,
      "\n<section><h2>Where the error comes from</h2><p class=\"about\">Layers were quantized "
      "alone, in the float model, on %" G_GUINT64_FORMAT " of the samples. These harm the outputs "
      "most. The options are those of <code>qcore quantize</code>.</p><p class=\"keys\">"
      "<span>Share of the error:</span>" KEYS_OF_EFFECTS "</p>",
      self->n_effect_samples);
  for (guint i = 0; i < self->n_worst; i++)
    add_culprit(html, self->ranking->pdata[i]);
  g_string_append(html, "</section>");
}

static void
add_depth(GString *html, const QcFindings *self)
{
  g_string_append(
      html,
      "\n<section><h2>Error against depth</h2><p class=\"about\">SQNR is signal over "
      "quantization noise: higher is better, and 6&nbsp;dB is one bit. A low dot is a layer "
      "that is inexact in itself. A line far below the dots is error that has built up.</p>"
      "<p class=\"keys\"><span><i class=\"line\"></i>accumulated</span><span><i class=\"dot\">"
      "</i>alone, on float inputs</span><span>Share of the error:</span>" KEYS_OF_EFFECTS "</p>");
  qc_chart_depth(html, self);
  g_string_append(html, "</section>");
}

static void
add_output(GString *html, const QcOutputError *output)
{
  QcSums total = qc_output_error_total(output);
  double noise;
  int worst = qc_output_error_find_worst(output, &noise);

  g_string_append(html, "<tr><th scope=\"row\">");
  add_element(html, "code", output->name);
  if (output->is_index) {
    g_string_append_printf(html, "</th><td colspan=\"5\">%.1f%% of its values differ</td></tr>",
                           100 * qc_ratio(output->unequal, output->count));
    return;
  }
  add_sqnr(html, "</th><td>", qc_output_error_noise(output), "</td>");
  add_sqnr(html, "<td>", qc_sums_noise(&total), "</td><td>");
  if (worst >= 0) {
    g_string_append_printf(html, "<small>no.&nbsp;%d</small> ", worst);
    qc_html_append_sqnr(html, noise);
  } else {
    g_string_append(html, "&ndash;");
  }
  g_string_append_printf(html, "</td><td>%.2g</td><td>%.3g</td></tr>",
                         qc_sums_cosine_distance(&total), output->largest);
}

static void
add_outputs(GString *html, const QcFindings *self)
{
  g_string_append(html,
                  "\n<section><h2>Outputs</h2><p class=\"about\">By channel, every channel counts "
                  "alike. In the whole tensor, large values outweigh small ones."
                  "</p><div class=\"scroll\"><table><tr><th>Output</th><th>SQNR by channel</th>"
                  "<th>SQNR of the whole</th><th>Worst channel</th><th>Cosine distance</th>"
                  "<th>Largest error</th></tr>");
  for (guint i = 0; i < self->outputs->len; i++)
    add_output(html, &g_array_index(self->outputs, QcOutputError, i));
  g_string_append(html, "</table></div></section>");
}

static void
add_figure(GString *html, const char *title, double value, const char *unit)
{
  if (isfinite(value))
    g_string_append_printf(html, "<div><dt>%s</dt><dd>%.*g%s</dd></div>", title, *unit ? 3 : 4,
                           value, unit);
}

static void
add_figures(GString *html, const QcLayerError *layer, double n_runs)
{
  const QcSums *sums = &layer->accumulated;

  g_string_append(html, "<dl><div><dt>Tensor</dt><dd>");
  add_element(html, "code", layer->pair->tensor->name);
  g_string_append_printf(html, "</dd></div><div><dt>Runs in</dt><dd>%s</dd></div>",
                         layer->runs_in_integers ? "integers" : "float");
  add_figure(html, "Float norm", sqrt(sums->reference / n_runs), "");
  add_figure(html, "Quantized norm", sqrt(sums->quantized / n_runs), "");
  add_figure(html, "Distance", sqrt(sums->error / n_runs), "");
  add_figure(html, "Normalised distance", qc_sums_normalized_distance(sums), "");
  add_figure(html, "Cosine distance", qc_sums_cosine_distance(sums), "");
  if (layer->pair->params) {
    add_figure(html, "At the upper limit", 100 * qc_ratio(layer->at_max, layer->nonzero), "%");
    add_figure(html, "At the lower limit", 100 * qc_ratio(layer->at_min, layer->nonzero), "%");
    add_figure(html, "Cut off", 100 * layer->clipped_share, "%");
  }
  add_figure(html, "SQNR of the weights", layer->weights_sqnr, "&nbsp;dB");
  add_figure(html, "Outputs, by its weights", qc_sqnr_of(layer->weights.noise), "&nbsp;dB");
  add_figure(html, "Outputs, by its activations", qc_sqnr_of(layer->activation.noise), "&nbsp;dB");
  g_string_append(html, "</dl>");
}

static void
add_layer(GString *html, const QcFindings *self, guint index)
{
  const QcLayerError *layer = self->layers->pdata[index];

  g_string_append_printf(html, "\n<details id=\"layer-%u\"><summary>", index);
  add_name(html, layer);
  add_sqnr(html, "<span>", qc_sums_noise(&layer->accumulated), "</span>");
  add_sqnr(html, "<span class=\"optional\">", qc_sums_noise(&layer->local), "</span>");
  add_share(html, layer, ((QcLayerError *)self->ranking->pdata[0])->share);
  g_string_append(html, "</summary><div class=\"figures\">");
  if (qc_distribution_get_count(layer->values) > 0) {
    qc_chart_histogram(html, layer);
    qc_chart_channels(html, layer);
  }
  qc_chart_filters(html, layer);
  g_string_append(html, "</div>");
  add_figures(html, layer, (double)self->n_runs);
  g_string_append(html, "</details>");
}

static void
add_layers(GString *html, const QcFindings *self)
{
  g_string_append(html, "\n<section class=\"layers\"><h2>All layers</h2><p class=\"about\">In "
                        "running order. Open one for its histogram, ranges and distances.</p>"
                        "<div class=\"titles\"><span>Layer</span><span>Accumulated</span>"
                        "<span class=\"optional\">Alone</span><span>Share</span></div>");
  for (guint i = 0; i < self->layers->len; i++)
    add_layer(html, self, i);
  g_string_append(html, "</section>");
}

static void
add_footer(GString *html, const QcFindings *self)
{
  g_string_append(html, "</main>\n<footer>Accumulated errors are from a real run on ");
  qc_html_append_text(html, self->device);
  g_string_append(html, "; the effects of single layers are simulated in float. On the samples "
                        "used for those, the outputs are ");
  add_sqnr(html, "", self->real_noise, " in the real run, and ");
  add_sqnr(html, "", self->simulated_noise, " with all layers simulated. ");
  g_string_append(html, "Made by qcore " QC_VERSION ".</footer></body></html>\n");
}

char *
qc_findings_to_html(const QcFindings *self)
{
  g_auto(QcPlainNumbers) plain = qc_plain_numbers();
  GString *html = g_string_new(NULL);

  add_head(html, self);
  add_verdict(html, self);
  add_worst(html, self);
  if (self->task.evaluator)
    qc_html_append_worst_samples(html, &self->task);
  add_depth(html, self);
  add_outputs(html, self);
  add_layers(html, self);
  add_footer(html, self);
  return g_string_free(html, FALSE);
}
