/* The report's figures, as inline SVG that stretches to any width while its text keeps its size.
 * qc-report.css has their colours. Numbers must be plain: see qc_plain_numbers(). */
#pragma once

#include "analyze/qc-findings.h"

/* Appends `text` so that it stays text, in an element or in a quoted attribute. */
void qc_html_append_text(GString *html, const char *text);
/* "23.4 dB", or "exact". */
void qc_html_append_sqnr(GString *html, double noise);

/* qc-report-samples.c */
void qc_html_append_worst_samples(GString *html, const QcTaskError *error);

void qc_chart_depth(GString *html, const QcFindings *findings);
void qc_chart_histogram(GString *html, const QcLayerError *layer);
void qc_chart_channels(GString *html, const QcLayerError *layer);
void qc_chart_filters(GString *html, const QcLayerError *layer);
