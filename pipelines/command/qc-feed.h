/* The front of a pipeline: from DATA to tensors. */
#pragma once

#include "qc-job.h"

/* Starts a job whose tail gives the samples of DATA. Images are prepared for `model`, or if that is
 * NULL, for the models that are added later. */
QcJob *qc_feed_new_job(const QcOptions *options, QcModel *model, GError **error);
