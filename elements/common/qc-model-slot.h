/* The model that an element runs, and the ways to replace it between two frames: the request pad
 * "model", and the model's properties. Whoever brings a model also makes it ready, on its own
 * thread, so the streaming thread only swaps a pointer. */
#pragma once

#include "common/qc-element.h"

/* Makes what runs `model`. `previous` is what runs the model before it, or NULL. */
typedef GObject *(*QcPrepareFunc)(GstElement *element, QcModel *model, GObject *previous,
                                  GError **error);

typedef struct _QcModelSlot QcModelSlot;

/* Adds the pad template and the properties, and takes over the methods for request pads. */
void qc_element_class_add_model_slot(gpointer klass);

/* For an element that has its pads "sink" and "src". The element owns the slot. */
QcModelSlot *qc_model_slot_attach(gpointer element, QcPrepareFunc prepare);

gboolean qc_model_slot_start(QcModelSlot *self, GError **error);
/* Ends a wait for the first model. Call it before the pads are deactivated. */
void qc_model_slot_unblock(QcModelSlot *self);
void qc_model_slot_stop(QcModelSlot *self);

typedef struct {
  QcModel *model;
  GObject *runner;
  guint generation; /* 0 for the model of the start, then 1, 2 and so on */
} QcLoadedModel;

void qc_loaded_model_clear(QcLoadedModel *self);

/* Whether qc_model_slot_update() would replace `current`. */
gboolean qc_model_slot_has_newer(QcModelSlot *self, const QcLoadedModel *current);

/* Brings `current`, which starts out as zeros, up to date for `frame`. It waits for the first
 * model. FALSE with no error means that the element is flushing. */
gboolean qc_model_slot_update(QcModelSlot *self, QcLoadedModel *current, GstBuffer *frame,
                              GError **error);

/* The newest model, or NULL. */
QcModel *qc_model_slot_dup_model(QcModelSlot *self);
