#include "qc-paddle.h"

#include "base/qc-module.h"

gboolean
qc_module_register_v1(GError **error)
{
  return qc_registry_add("paddle", pd_importer_get_type(), error) &&
         qc_registry_add("paddle", pd_exporter_get_type(), error) &&
         qc_registry_add("paddle-lite", pd_lite_exporter_get_type(), error) &&
         qc_registry_add("paddle", pd_platform_get_type(), error) &&
         qc_registry_add("abs-max", pd_abs_max_observer_get_type(), error) &&
         qc_registry_add("avg", pd_avg_observer_get_type(), error) &&
         qc_registry_add("hist", pd_hist_observer_get_type(), error) &&
         qc_registry_add("kl-paddle", pd_kl_observer_get_type(), error);
}
