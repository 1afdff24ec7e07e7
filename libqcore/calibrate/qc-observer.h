#pragma once

#include "calibrate/qc-distribution.h"

G_BEGIN_DECLS

#define QC_TYPE_OBSERVER (qc_observer_get_type())
QC_API
G_DECLARE_DERIVABLE_TYPE(QcObserver, qc_observer, QC, OBSERVER, GObject)

/**
 * QcObserverClass:
 * @parent_class: the parent class
 * @choose_range: turns a distribution into the range that the integers cover
 * @set_argument: takes what follows a colon in the method's name; by default nothing may
 */
struct _QcObserverClass {
  GObjectClass parent_class;

  void (*choose_range)(QcObserver *self, QcDistribution *distribution, guint steps,
                       gboolean symmetric, float *min, float *max);
  gboolean (*set_argument)(QcObserver *self, const char *argument, GError **error);

  /*< private >*/
  gpointer padding[8];
};

QC_API QcObserver *qc_observer_find(const char *method, GError **error);
QC_API void qc_observer_choose_range(QcObserver *self, QcDistribution *distribution, guint steps,
                                     gboolean symmetric, float *min, float *max);
QC_API gboolean qc_observer_set_argument(QcObserver *self, const char *argument, GError **error);

G_END_DECLS
