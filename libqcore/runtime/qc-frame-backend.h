/* For a backend whose device can make samples from video frames. It may change at any time. */
#pragma once

#include "image/qc-pending-sample.h"
#include "runtime/qc-backend.h"

#define QC_TYPE_FRAME_BACKEND (qc_frame_backend_get_type())
QC_PRIVATE_API
G_DECLARE_INTERFACE(QcFrameBackend, qc_frame_backend, QC, FRAME_BACKEND, QcBackend)

/* The executor's graph has one input, and there is a recipe for each run of its batch. */
struct _QcFrameBackendInterface {
  GTypeInterface parent;

  /* FALSE leaves these frames to the processor. */
  gboolean (*prepare_frames)(QcExecutor *executor, const QcFrameRecipe *const *recipes);
  /* As QcExecutor.run, straight after that. */
  gboolean (*run_frames)(QcExecutor *executor, const QcFrameRecipe *const *recipes,
                         const gpointer *outputs, GError **error);
};
