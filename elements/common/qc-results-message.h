/* The message "qcore-results", which is put together as a frame's results are attached. */
#pragma once

#include <gst/base/gstbasetransform.h>

#include "common/qc-inference.h"

typedef struct {
  GValue results; /* an array of structures */
  gsize bytes;    /* about how much memory it holds on to */
} QcResultsMessage;

void qc_results_message_init(QcResultsMessage *self);
void qc_results_message_clear(QcResultsMessage *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(QcResultsMessage, qc_results_message_clear)

/* Attaches the results to the frame, and adds them to the message. */
void qc_results_message_attach(QcResultsMessage *self, GstBuffer *frame, const GstVideoInfo *info,
                               const QcInference *inference, guint generation);

void qc_results_message_post(const QcResultsMessage *self, GstBaseTransform *element,
                             GstBuffer *frame, const char *stream, guint generation);
