#include "analyze/qc-charts.h"

#include <math.h>

#define N_BARS 80
#define MAX_CHANNEL_BARS 96
#define TOP_DB 60
#define DB_PER_LINE 10
#define STRETCHED "viewBox=\"0 0 100 100\" preserveAspectRatio=\"none\""

void
qc_html_append_text(GString *html, const char *text)
{
  g_autofree char *valid = g_utf8_make_valid(text, -1);
  g_autofree char *escaped = g_markup_escape_text(valid, -1);

  g_string_append(html, escaped);
}

void
qc_html_append_sqnr(GString *html, double noise)
{
  if (noise > 0)
    g_string_append_printf(html, "%.1f&nbsp;dB", qc_sqnr_of(noise));
  else
    g_string_append(html, "exact");
}

/* Where `value` lies along an axis, from 0 to 100. */
static double
place(QcExtent axis, double value)
{
  return CLAMP(100 * qc_ratio(value - axis.min, (double)axis.max - axis.min), 0, 100);
}

static double
height_of(QcExtent axis, const QcSums *sums)
{
  return 100 - place(axis, qc_sqnr_of(qc_sums_noise(sums)));
}

static QcExtent
choose_db_axis(const GPtrArray *layers)
{
  double low = TOP_DB - DB_PER_LINE, high = 0;

  for (guint i = 0; i < 2 * layers->len; i++) {
    const QcLayerError *layer = layers->pdata[i / 2];
    double sqnr = qc_sqnr_of(qc_sums_noise(i % 2 ? &layer->local : &layer->accumulated));
    if (isfinite(sqnr)) {
      low = MIN(low, sqnr);
      high = MAX(high, sqnr);
    }
  }
  low = DB_PER_LINE * floor(MAX(low, -DB_PER_LINE) / DB_PER_LINE);
  high = DB_PER_LINE * ceil(MIN(high, TOP_DB) / DB_PER_LINE);
  return (QcExtent){low, MAX(high, low + DB_PER_LINE)};
}

static void
draw_depth_line(GString *html, const GPtrArray *layers, QcExtent axis)
{
  for (int db = axis.min; db <= axis.max; db += DB_PER_LINE)
    g_string_append_printf(html,
                           "<line class=\"grid\" x2=\"100%%\" y1=\"%1$.1f%%\" y2=\"%1$.1f%%\"/>"
                           "<text x=\"-8\" y=\"%1$.1f%%\" dy=\"4\">%2$d dB</text>",
                           100 - place(axis, db), db);
  g_string_append(html, "<svg " STRETCHED "><polyline class=\"accumulated\" points=\"");
  for (guint i = 0; i < layers->len; i++)
    g_string_append_printf(html, "%.2f,%.1f ", 100 * (i + 0.5) / layers->len,
                           height_of(axis, &((QcLayerError *)layers->pdata[i])->accumulated));
  g_string_append(html, "\"/></svg>");
  for (guint i = 0; i < layers->len; i++) {
    const QcLayerError *layer = layers->pdata[i];
    if (layer->local.error > 0)
      g_string_append_printf(html,
                             "<circle class=\"alone\" cx=\"%.2f%%\" cy=\"%.1f%%\" r=\"2.5\"/>",
                             100 * (i + 0.5) / layers->len, height_of(axis, &layer->local));
  }
}

static void
draw_shares(GString *html, const QcFindings *findings)
{
  double most = ((QcLayerError *)findings->ranking->pdata[0])->share;
  double width = 100.0 / findings->layers->len;

  g_string_append_printf(html,
                         "<line class=\"grid\" x2=\"100%%\"/><text x=\"-8\" dy=\"4\">%.0f%%</text>"
                         "<line class=\"grid\" x2=\"100%%\" y1=\"100%%\" y2=\"100%%\"/>"
                         "<text x=\"-8\" y=\"100%%\" dy=\"4\">0</text><svg " STRETCHED ">",
                         100 * most);
  for (guint i = 0; i < findings->layers->len; i++) {
    const QcLayerError *layer = findings->layers->pdata[i];
    double total = 100 * qc_ratio(layer->share, most), bar = MIN(0.76 * width, 4);
    double weights =
        total * qc_ratio(layer->weights.noise, layer->weights.noise + layer->activation.noise);
    g_string_append_printf(
        html,
        "<path class=\"weights\" d=\"M%1$.2f 100h%2$.2fv-%3$.1fh-%2$.2fz\"/>"
        "<path class=\"activations\" d=\"M%1$.2f %4$.1fh%2$.2fV%5$.1fh-%2$.2fz\"/>",
        (i + 0.5) * width - bar / 2, bar, weights, 100 - weights, 100 - total);
  }
  g_string_append(html, "</svg>");
}

static void
add_layer_links(GString *html, const GPtrArray *layers)
{
  for (guint i = 0; i < layers->len; i++) {
    const QcLayerError *layer = layers->pdata[i];
    g_string_append_printf(html, "<a href=\"#layer-%u\" tabindex=\"-1\" title=\"", i);
    qc_html_append_text(html, layer->pair->name);
    g_string_append(html, "&#10;");
    qc_html_append_sqnr(html, qc_sums_noise(&layer->accumulated));
    g_string_append_printf(html, " accumulated, %.1f%% of the error\"></a>", 100 * layer->share);
  }
}

void
qc_chart_depth(GString *html, const QcFindings *findings)
{
  g_string_append(html, "<div class=\"depth\"><svg class=\"sqnr\" role=\"img\" "
                        "aria-label=\"SQNR of each layer, in running order\">");
  draw_depth_line(html, findings->layers, choose_db_axis(findings->layers));
  g_string_append(html, "</svg><svg class=\"shares\" role=\"img\" "
                        "aria-label=\"Each layer's share of the error\">");
  draw_shares(html, findings);
  g_string_append(html, "</svg><div class=\"links\">");
  add_layer_links(html, findings->layers);
  g_string_append(html,
                  "</div><div class=\"ends\"><span>input</span><span>output</span></div></div>");
}

/* An axis with room for both the values and `range`, which is empty if they are not quantized. */
static QcExtent
choose_value_axis(const QcLayerError *layer, QcExtent *range)
{
  QcExtent axis;

  qc_distribution_get_range(layer->values, &axis.min, &axis.max);
  *range = (QcExtent){0, 0};
  if (layer->pair->params)
    qc_pair_get_range(layer->pair, &range->min, &range->max);
  return (QcExtent){MIN(axis.min, range->min), MAX(axis.max, range->max)};
}

static void
draw_bars(GString *html, const double *counts, const char *style, double from, double to)
{
  double most = 0;

  for (int i = 0; i < N_BARS; i++)
    most = MAX(most, counts[i]);
  g_string_append_printf(html, "<path class=\"%s\" d=\"", style);
  for (int i = 0; i < N_BARS; i++) {
    double left = MAX(100.0 * i / N_BARS, from), right = MIN(100.0 * (i + 1) / N_BARS, to);
    if (counts[i] > 0 && left < right)
      g_string_append_printf(html, "M%.4g 100V%.0fH%.4gV100", left,
                             100 - 94 * log1p(counts[i]) / log1p(most), right);
  }
  g_string_append(html, "\"/>");
}

void
qc_chart_histogram(GString *html, const QcLayerError *layer)
{
  QcExtent range, axis = choose_value_axis(layer, &range);
  double counts[N_BARS] = {0}, start, width;
  gsize n_bins;
  const guint64 *bins = qc_distribution_get_histogram(layer->values, &start, &width, &n_bins);

  for (gsize i = 0; i < n_bins; i++) {
    int bar = place(axis, start + ((double)i + 0.5) * width) * N_BARS / 100;
    counts[MIN(bar, N_BARS - 1)] += (double)bins[i];
  }

  double from = layer->pair->params ? place(axis, range.min) : 0;
  double to = layer->pair->params ? place(axis, range.max) : 100;
  g_string_append(html, "<figure><figcaption>Non-zero values <small>log count</small></figcaption>"
                        "<svg role=\"img\" aria-label=\"Histogram\" " STRETCHED ">");
  if (layer->pair->params)
    g_string_append_printf(html,
                           "<path class=\"range\" d=\"M%1$.1f 0H%2$.1fV100H%1$.1f\"/>"
                           "<path class=\"limit\" d=\"M%1$.1f 0v100M%2$.1f 0v100\"/>",
                           from, to);
  draw_bars(html, counts, "values", from, to);
  draw_bars(html, counts, "clipped", 0, from);
  draw_bars(html, counts, "clipped", to, 100);
  g_string_append_printf(html, "</svg><div class=\"ends\"><span>%.3g</span>", axis.min);
  if (layer->pair->params)
    g_string_append_printf(html, "<span class=\"covered\">range %.3g to %.3g</span>", range.min,
                           range.max);
  g_string_append_printf(html, "<span>%.3g</span></div></figure>", axis.max);
}

static int
compare_spans(gconstpointer a, gconstpointer b)
{
  const QcExtent *first = a, *second = b;
  float ours = first->max - first->min, theirs = second->max - second->min;

  return (ours < theirs) - (ours > theirs);
}

/* Widest first. Of very many, evenly spaced ones stand for the rest. `range` may be NULL. */
static void
draw_extents(GString *html, const char *title, const char *style, GArray *extents, QcExtent axis,
             const QcExtent *range)
{
  g_autoptr(GArray) sorted = g_array_copy(extents);
  guint n_bars = MIN(sorted->len, MAX_CHANNEL_BARS);
  double pitch = 100.0 / n_bars, width = MIN(0.7 * pitch, 5);

  g_array_sort(sorted, compare_spans);
  g_string_append_printf(html,
                         "<figure><figcaption>%s <small>%.3g to %.3g</small></figcaption>"
                         "<svg role=\"img\" aria-label=\"%s\" " STRETCHED ">",
                         title, axis.min, axis.max, title);
  if (range)
    g_string_append_printf(html,
                           "<path class=\"range\" d=\"M0 %1$.1fV%2$.1fH100V%1$.1f\"/>"
                           "<path class=\"limit\" d=\"M0 %1$.1fh100M0 %2$.1fh100\"/>",
                           100 - place(axis, range->min), 100 - place(axis, range->max));
  g_string_append_printf(html, "<path class=\"%s\" d=\"", style);
  for (guint i = 0; i < n_bars; i++) {
    QcExtent extent =
        g_array_index(sorted, QcExtent, (guint64)i * (sorted->len - 1) / MAX(n_bars - 1, 1));
    double bottom = place(axis, extent.min);
    g_string_append_printf(html, "M%1$.1f %2$.0fv-%3$.0fh%4$.1fv%3$.0f",
                           (i + 0.5) * pitch - width / 2, 100 - bottom,
                           MAX(place(axis, extent.max) - bottom, 1), width);
  }
  g_string_append_printf(html,
                         "\"/></svg><div class=\"ends\"><span>widest</span><span>%u in all</span>"
                         "<span>narrowest</span></div></figure>",
                         sorted->len);
}

void
qc_chart_channels(GString *html, const QcLayerError *layer)
{
  QcExtent range, axis = choose_value_axis(layer, &range);

  if (layer->channels->len > 1)
    draw_extents(html, "Each channel's range", "values", layer->channels, axis,
                 layer->pair->params ? &range : NULL);
}

void
qc_chart_filters(GString *html, const QcLayerError *layer)
{
  QcExtent axis = {0, 0};

  if (!layer->filters || layer->filters->len < 2)
    return;
  for (guint i = 0; i < layer->filters->len; i++) {
    axis.min = MIN(axis.min, g_array_index(layer->filters, QcExtent, i).min);
    axis.max = MAX(axis.max, g_array_index(layer->filters, QcExtent, i).max);
  }
  draw_extents(html, "Each filter's weights", "weights", layer->filters, axis, NULL);
}
