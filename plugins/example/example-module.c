#include "example.h"

#include <base/qc-module.h>

gboolean
qc_module_register_v1(GError **error)
{
  return qc_registry_add("example", example_platform_get_type(), error) &&
         qc_registry_add("example", example_exporter_get_type(), error);
}
