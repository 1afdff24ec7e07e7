/* The base of qcore's filters. It adds two things to GstBaseTransform: how a run fails, and output
 * that lags behind the input. */
#pragma once

#include <gio/gio.h>
#include <gst/base/gstbasetransform.h>

#include "common/qc-failure.h"

#define QC_TYPE_TRANSFORM (qc_transform_get_type())
G_DECLARE_DERIVABLE_TYPE(QcTransform, qc_transform, QC, TRANSFORM, GstBaseTransform)

struct _QcTransformClass {
  GstBaseTransformClass parent_class;

  /* Optional. `stop` also follows a `start` that failed. */
  gboolean (*start)(QcTransform *self, GError **error);
  void (*stop)(QcTransform *self);

  /* Optional. Takes the place of submit_input_buffer() where only the data tell the output's caps,
   * as in a decoder; generate_output() then calls qc_transform_set_output_caps(). */
  GstFlowReturn (*queue_input)(QcTransform *self, GstBuffer *buffer);

  /* Optional. Runs at the end of a stream, unless the run has failed. */
  GstFlowReturn (*finish)(QcTransform *self);
};

/* Fails the run, ends the stream downstream, and gives the flow to return. While the element is
 * flushing, the error is taken for the result of that, and dropped. */
#define qc_transform_fail(self, error) \
  qc_transform_fail_at(QC_TRANSFORM(self), error, __FILE__, G_STRFUNC, __LINE__)
GstFlowReturn qc_transform_fail_at(QcTransform *self, const GError *error, const char *file,
                                   const char *function, int line);

/* Whether this element, or any other of qcore's in the pipeline, has failed. */
gboolean qc_transform_run_has_failed(QcTransform *self);

/* Pushes all that generate_output() can give. That happens by itself before a serialized event. */
GstFlowReturn qc_transform_drain(QcTransform *self);
/* Whether generate_output() must wait for what is under way. */
gboolean qc_transform_is_draining(QcTransform *self);

/* Cancelled while the element flushes or stops. */
GCancellable *qc_transform_get_cancellable(QcTransform *self);

void qc_transform_set_output_caps(QcTransform *self, GstCaps *caps);

/* A transform_caps() for pads whose caps do not restrict each other. */
GstCaps *qc_transform_caps_to_template(GstBaseTransform *base, GstPadDirection direction,
                                       GstCaps *caps, GstCaps *filter);

gboolean qc_transform_upstream_is_live(QcTransform *self);

/* Gives `output` the timestamps of `input`, and says that it is the same sample. */
void qc_buffer_copy_sample(GstBuffer *output, GstBuffer *input);
