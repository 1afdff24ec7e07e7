/* The built-in observers besides minmax, which is QcObserver itself. */
#pragma once

#include "calibrate/qc-observer.h"

G_DECLARE_FINAL_TYPE(QcPercentileObserver, qc_percentile_observer, QC, PERCENTILE_OBSERVER,
                     QcObserver)
G_DECLARE_FINAL_TYPE(QcKlObserver, qc_kl_observer, QC, KL_OBSERVER, QcObserver)
G_DECLARE_DERIVABLE_TYPE(QcMseObserver, qc_mse_observer, QC, MSE_OBSERVER, QcObserver)

struct _QcMseObserverClass {
  QcObserverClass parent_class;
  double clipping_weight; /* against rounding errors of the same size */
};

G_DECLARE_FINAL_TYPE(QcAutoObserver, qc_auto_observer, QC, AUTO_OBSERVER, QcMseObserver)
