/* The base of filters that run a model, which can be replaced between two frames through the
 * request pad "model" or the model's properties. Whoever brings a model also makes it ready, on its
 * own thread, so the streaming thread only swaps a pointer. */
#pragma once

#include "common/qc-model-support.h"
#include "common/qc-transform.h"

typedef struct {
  QcModel *model;
  GObject *prepared; /* what the class made to run it */
  guint generation;  /* 0 for the model of the start, then 1, 2 and so on */
} QcLoadedModel;

typedef struct {
  QcTransform parent;
  QcModelProperties source;
  QcBackendProperties device;
  gboolean require_variety;
  QcLoadedModel current; /* for the streaming thread */

  /*< private >*/
  GRecMutex preparing; /* held while a model is made ready, and guards the next two */
  gboolean started;
  gboolean warned_of_data; /* since the latest switch */

  GMutex lock; /* guards the rest */
  GCond changed;
  QcLoadedModel newest;
  gboolean pad_has_ended;
  GstClockTime latency;
} QcModelFilter;

typedef struct {
  QcTransformClass parent_class;

  /* Makes what runs `model`. `previous` is what runs the model before it, or NULL. */
  GObject *(*prepare)(QcModelFilter *self, QcModel *model, GObject *previous, GError **error);

  /* Optional. A model to start with that spares loading one, or NULL. */
  QcModel *(*find_loaded)(QcModelFilter *self);
} QcModelFilterClass;

GType qc_model_filter_get_type(void);
#define QC_TYPE_MODEL_FILTER (qc_model_filter_get_type())
#define QC_MODEL_FILTER(object) \
  G_TYPE_CHECK_INSTANCE_CAST(object, QC_TYPE_MODEL_FILTER, QcModelFilter)
#define QC_MODEL_FILTER_CLASS(klass) \
  G_TYPE_CHECK_CLASS_CAST(klass, QC_TYPE_MODEL_FILTER, QcModelFilterClass)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QcModelFilter, g_object_unref)

/* Whether qc_model_filter_update() would replace `current`. */
gboolean qc_model_filter_has_newer(QcModelFilter *self);

/* Brings `current` up to date for `frame`. It waits for the first model. */
GstFlowReturn qc_model_filter_update(QcModelFilter *self, GstBuffer *frame);

/* The newest model, or NULL. For any thread. */
QcModel *qc_model_filter_dup_model(QcModelFilter *self);

/* If the element reports less latency than `needed`, it reports that plus `margin` from now on. */
void qc_model_filter_raise_latency(QcModelFilter *self, GstClockTime needed, GstClockTime margin);
