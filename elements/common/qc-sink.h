/* The base of sinks that write files. Like a QcStage, one that fails posts one error and then drops
 * its input. It does not `finish` a stream that failed, here or upstream. */
#pragma once

#include <gio/gio.h>
#include <gst/base/gstbasesink.h>

#include "common/qc-element.h"

#define QC_TYPE_SINK (qc_sink_get_type())
G_DECLARE_DERIVABLE_TYPE(QcSink, qc_sink, QC, SINK, GstBaseSink)

/* `stop` also follows a `start` that failed. */
struct _QcSinkClass {
  GstBaseSinkClass parent_class;

  gboolean (*start)(QcSink *self, GError **error);
  void (*stop)(QcSink *self);
  gboolean (*write)(QcSink *self, GstBuffer *buffer, GstCaps *caps, GError **error);
  gboolean (*finish)(QcSink *self, GError **error);

  /* Sees each custom query, in any state. */
  void (*answer)(QcSink *self, GstQuery *query);
};

/* Posts the message that a file is complete. `model` may be NULL. */
void qc_sink_post_written(QcSink *self, const char *path, QcModel *model);
