#include "base/qc-error.h"

GQuark
qc_error_quark(void)
{
  return g_quark_from_static_string("qc-error-quark");
}
