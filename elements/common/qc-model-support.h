/* The properties and queries of elements that hold a model. */
#pragma once

#include "common/qc-element.h"

/* Adds `path_property`, "model-object" and "input-shape". */
void qc_element_class_add_model(gpointer klass, const char *path_property, const char *blurb);
QcModel *qc_element_load_model(gpointer element, const char *path_property, GError **error);

/* Adds "backend" and "threads". */
void qc_element_class_add_backend(gpointer klass);

/* The models that `src_pad` feeds. */
GPtrArray *qc_pad_ask_consumers(GstPad *src_pad);

/* Offers `model` downstream, and fails if it is refused. `needs` may be NULL. */
gboolean qc_pad_ask_needs(GstPad *src_pad, QcModel *model, QcNeeds *needs, GError **error);

/* The query function of a sink pad that feeds `*model`, which the parent's lock guards. */
gboolean qc_pad_answer_as_consumer(GstPad *sink_pad, GstQuery *query, QcModel *const *model);

/* The tensors of `buffer`, less the outer axes of 1 that NNStreamer pads shapes with. */
GPtrArray *qc_buffer_get_inputs(GstBuffer *buffer, GstCaps *caps, QcModel *model, GError **error);
QcModel *qc_buffer_require_model(GstBuffer *buffer, GError **error);
