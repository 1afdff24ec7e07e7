/* The queries and events by which the elements agree. Whoever answers one of these queries still
 * returns FALSE, because a tee stops at the first branch that returns TRUE. */
#pragma once

#include <gst/gst.h>

#include "model/qc-model.h"

G_BEGIN_DECLS

QC_API GstQuery *qc_gst_query_new_consumers(void);
QC_API gboolean qc_gst_query_is_consumers(GstQuery *query);
QC_API void qc_gst_query_add_consumer(GstQuery *query, QcModel *model);
QC_API GPtrArray *qc_gst_query_get_consumers(GstQuery *query);

QC_API GstQuery *qc_gst_query_new_needs(QcModel *model);
QC_API QcModel *qc_gst_query_parse_needs(GstQuery *query);
QC_API void qc_gst_query_add_needs(GstQuery *query, QcNeeds needs);
QC_API void qc_gst_query_refuse_model(GstQuery *query, const GError *cause);
QC_API gboolean qc_gst_query_get_needs(GstQuery *query, QcNeeds *needs, GError **error);

QC_API gboolean qc_gst_pad_protect_inputs(GstPad *src_pad, const char *const *paths,
                                          GError **error);
QC_API gboolean qc_gst_query_is_inputs(GstQuery *query);
QC_API void qc_gst_query_declare_output(GstQuery *query, const char *path);

QC_API GstEvent *qc_gst_event_new_preprocess(const QcPreprocess *preprocess);
QC_API QcPreprocess *qc_gst_event_parse_preprocess(GstEvent *event);

QC_API GstEvent *qc_gst_event_new_failed(void);
QC_API gboolean qc_gst_event_is_failed(GstEvent *event);

QC_DEPRECATED void qc_gst_sink_prepare_eos(GstElement *sink);

G_END_DECLS
