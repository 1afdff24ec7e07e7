/* The base of elements with one sink pad and one source pad, whose output caps follow from the
 * data.
 *
 * A stage that fails posts one error, sends the "failed" event and EOS downstream, and from then on
 * drops its input. It does not return GST_FLOW_ERROR: the source would add a second, vague error
 * and send a plain EOS, which other branches of a tee would take for a complete run. */
#pragma once

#include "common/qc-element.h"

#define QC_TYPE_STAGE (qc_stage_get_type())
G_DECLARE_DERIVABLE_TYPE(QcStage, qc_stage, QC, STAGE, GstElement)

/* Only `process` is required. `stop` also follows a `start` that failed. */
struct _QcStageClass {
  GstElementClass parent_class;

  /* The output is models: its caps and its segment do not depend on the input. */
  gboolean makes_models;

  gboolean (*start)(QcStage *self, GError **error);
  void (*stop)(QcStage *self);
  gboolean (*process)(QcStage *self, GstBuffer *buffer, GstCaps *caps, GError **error);
  gboolean (*finish)(QcStage *self, GError **error);

  /* Pushes whatever is under way, so that no event overtakes it. */
  gboolean (*drain)(QcStage *self, GError **error);

  /* Handles a query on the sink pad, as a GstPadQueryFunction does. */
  gboolean (*query)(QcStage *self, GstPad *pad, GstQuery *query);
};

GstPad *qc_stage_get_src_pad(QcStage *self);

/* What the latest preprocessing event said, or NULL. For the streaming thread. */
QcPreprocess *qc_stage_get_preprocess(QcStage *self);

/* Whether the stream has ended, by EOS or by a failure. */
gboolean qc_stage_has_ended(QcStage *self);
gboolean qc_stage_has_failed(QcStage *self);

/* Pushes `buffer`, which it takes. `caps` is NULL with `makes_models`. `origin`, if not
 * NULL, gives the timestamps and says which sample this is. */
void qc_stage_push(QcStage *self, GstCaps *caps, GstBuffer *buffer, GstBuffer *origin);

/* Tells upstream, from `process`, why the input was not used. */
void qc_stage_refuse(QcStage *self, GstFlowReturn flow);

/* Fails the stream from a thread of the stage's own, which `drain` and `stop` wait for. */
void qc_stage_fail(QcStage *self, const GError *error);

/* Whether upstream is a live source. */
gboolean qc_stage_is_live(QcStage *self);

/* Starts an error's text with the name of the sample, if it has one. Is FALSE. */
gboolean qc_blame_sample(GstBuffer *sample, GError **error);
