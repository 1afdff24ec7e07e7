/* What the module registers. docs/paddle.md describes each. */
#pragma once

#include <qcore.h>

G_DECLARE_FINAL_TYPE(PdImporter, pd_importer, PD, IMPORTER, QcImporter)
G_DECLARE_FINAL_TYPE(PdExporter, pd_exporter, PD, EXPORTER, QcExporter)
G_DECLARE_FINAL_TYPE(PdLiteExporter, pd_lite_exporter, PD, LITE_EXPORTER, QcExporter)
G_DECLARE_FINAL_TYPE(PdPlatform, pd_platform, PD, PLATFORM, QcPlatform)
G_DECLARE_FINAL_TYPE(PdAbsMaxObserver, pd_abs_max_observer, PD, ABS_MAX_OBSERVER, QcObserver)
G_DECLARE_FINAL_TYPE(PdAvgObserver, pd_avg_observer, PD, AVG_OBSERVER, QcObserver)
G_DECLARE_FINAL_TYPE(PdHistObserver, pd_hist_observer, PD, HIST_OBSERVER, QcObserver)
G_DECLARE_FINAL_TYPE(PdKlObserver, pd_kl_observer, PD, KL_OBSERVER, QcObserver)
