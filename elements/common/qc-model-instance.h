/* A session that several elements can run, each from its own streaming thread. One batch runs at a
 * time, so they share the weights, the activations' memory and the threads. */
#pragma once

#include <gio/gio.h>
#include <gst/gst.h>

#include "model/qc-session.h"

/* One element's hold on an instance. */
typedef struct _QcModelInstance QcModelInstance;

/* With a `name`, others can join it for as long as anyone holds it. `model` is the one that was
 * loaded, from which the session's may derive. A batch waits `timeout_ms` at most to fill.
 * `run_time` is how long one sample took, for those who join later. */
QcModelInstance *qc_model_instance_new(const char *name, QcModel *model, QcSession *session,
                                       guint batch_size, guint timeout_ms, GstClockTime run_time);
/* NULL if there is none of that name. */
QcModelInstance *qc_model_instance_join(const char *name);
void qc_model_instance_leave(QcModelInstance *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QcModelInstance, qc_model_instance_leave)

QcModel *qc_model_instance_get_model(QcModelInstance *self);
QcSession *qc_model_instance_get_session(QcModelInstance *self);
guint qc_model_instance_get_batch_size(QcModelInstance *self);
GstClockTime qc_model_instance_get_run_time(QcModelInstance *self);

/* Runs each QcTensor of `samples`, and returns an array of outputs for each. */
GPtrArray *qc_model_instance_run(QcModelInstance *self, const GPtrArray *samples,
                                 GCancellable *cancellable, GError **error);
