/* The properties and queries of elements that hold a model. */
#pragma once

#include "common/qc-element.h"

typedef struct {
  char *path;
  QcModel *object;
  char *input_shape;
  char *outputs;
} QcModelProperties;

typedef struct {
  char *backend;
  guint threads;
} QcBackendProperties;

/* Adds `path_property`, "model-object", "input-shape" and "outputs", for the QcModelProperties at
 * `offset`. `flags` are for the first two. */
void qc_element_class_add_model(gpointer klass, gsize offset, const char *path_property,
                                const char *blurb, GParamFlags flags);
/* Fails too if a sink downstream would replace the model's file. */
QcModel *qc_element_load_model(gpointer element, const QcModelProperties *source,
                               const char *path_property, GError **error);

/* Adds "backend" and "threads", for the QcBackendProperties at `offset`. */
void qc_element_class_add_backend(gpointer klass, gsize offset);

/* The models that `src_pad` feeds. */
GPtrArray *qc_pad_ask_consumers(GstPad *src_pad);

/* Offers `model` downstream, and fails if it is refused. `needs` may be NULL. */
gboolean qc_pad_ask_needs(GstPad *src_pad, QcModel *model, QcNeeds *needs, GError **error);

/* The tensors of `buffer`, less the outer axes of 1 that NNStreamer pads shapes with. */
GPtrArray *qc_pad_read_inputs(GstPad *sink_pad, GstBuffer *buffer, QcModel *model, GError **error);
QcModel *qc_buffer_require_model(GstBuffer *buffer, GError **error);
