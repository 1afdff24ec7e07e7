/* The base of sinks that write files. Once a run has failed, they drop their input and do not
 * `finish`. */
#pragma once

#include <gio/gio.h>
#include <gst/base/gstbasesink.h>

#include "common/qc-failure.h"

#define QC_TYPE_SINK (qc_sink_get_type())
G_DECLARE_DERIVABLE_TYPE(QcSink, qc_sink, QC, SINK, GstBaseSink)

/* `start` and `stop` run between READY and PAUSED, unlike GstBaseSink's, so properties can change
 * in READY. `stop` also follows a `start` that failed. During `write` and `finish`, a flush or a
 * stop cancels g_cancellable_get_current(). */
struct _QcSinkClass {
  GstBaseSinkClass parent_class;

  gboolean (*start)(QcSink *self, GError **error);
  void (*stop)(QcSink *self);
  gboolean (*write)(QcSink *self, GstBuffer *buffer, GError **error);
  gboolean (*finish)(QcSink *self, GError **error);

  /* Sees each custom query, in any state. */
  void (*answer)(QcSink *self, GstQuery *query);
};

/* Posts the message that a file is complete. `model` may be NULL. */
void qc_sink_post_written(QcSink *self, const char *path, QcModel *model);
