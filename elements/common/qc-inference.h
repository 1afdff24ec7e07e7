/* Running a model on a frame, or on its regions. */
#pragma once

#include <gio/gio.h>

#include "common/qc-regions.h"
#include "image/qc-video-image.h"
#include "results/qc-predictor.h"

#define QC_MAX_RESULTS 1000

/* One look at a frame. */
typedef struct {
  QcRegion *region; /* NULL for the whole frame */

  /* The rest is set when it runs. */
  QcImageArea area;
  QcImageMapping *mapping;
  GPtrArray *outputs;
  QcResults *results;
} QcInference;

typedef struct {
  QcDetectionLimits limits;
  guint top_k;
} QcDecodingSettings;

/* Both give an array of QcInference. `types` is as for qc_frame_list_regions(). */
GArray *qc_inferences_new_for_frame(void);
GArray *qc_inferences_new_for_regions(GstBuffer *frame, const char *types);

/* Runs them in batches, on the part of `image` that is `visible`. Regions outside that are
 * removed. `predictor` comes from qc_shared_predictor_new(). */
gboolean qc_inferences_run(GArray *inferences, QcPredictor *predictor, const QcImage *image,
                           QcImageArea visible, const QcDecodingSettings *settings,
                           GCancellable *cancellable, GError **error);
