/* The base of sources that give a known number of buffers, and answer position and duration queries
 * in GST_FORMAT_DEFAULT, which counts them. */
#pragma once

#include <gst/base/gstpushsrc.h>

#include "common/qc-failure.h"

#define QC_TYPE_SOURCE (qc_source_get_type())
G_DECLARE_DERIVABLE_TYPE(QcSource, qc_source, QC, SOURCE, GstPushSrc)

/* `stop` also follows a `start` that failed. */
struct _QcSourceClass {
  GstPushSrcClass parent_class;

  gboolean (*start)(QcSource *self, guint64 *length, GError **error);
  void (*stop)(QcSource *self);
  GstBuffer *(*read)(QcSource *self, guint64 index, GError **error);
};
