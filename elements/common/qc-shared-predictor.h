/* An element's predictor, whose session belongs to a model instance that others may share. */
#pragma once

#include "common/qc-model-instance.h"
#include "common/qc-model-support.h"
#include "results/qc-predictor.h"

/* A sink allows 20 ms for processing by itself, so less than this is no latency to speak of. */
#define QC_NEGLIGIBLE_TIME (5 * GST_MSECOND)

/* How to start an instance, if there is none to join. */
typedef struct {
  const char *name; /* NULL for one that no one else can join */
  const QcBackendProperties *device;
  guint batch_size, batch_timeout;
  int width, height; /* of the video, or 0 */
} QcInstanceRequest;

QcPredictor *qc_shared_predictor_new(QcModel *model, const QcPreprocess *description,
                                     QcTensorDecoder *decoder, const QcInstanceRequest *request,
                                     GError **error);
QcModelInstance *qc_shared_predictor_get_instance(QcPredictor *predictor);

/* The model of the instance of that name, unless `source` names another; or NULL. */
QcModel *qc_shared_predictor_find_model(const char *name, const QcModelProperties *source);
