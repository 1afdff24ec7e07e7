#include "base/qc-error.h"
#include "qc-cuda.h"

#include <gmodule.h>

gboolean
qc_cuda_load_driver(QcCudaDriver *driver, GError **error)
{
#define SYMBOL(name, ...) {#name, G_STRUCT_OFFSET(QcCudaDriver, name)},
  static const struct {
    const char *name;
    glong offset;
  } symbols[] = {QC_CUDA_FUNCTIONS(SYMBOL)};
  GModule *library = g_module_open("libcuda.so.1", G_MODULE_BIND_LOCAL | G_MODULE_BIND_LAZY);

  if (!library)
    return qc_fail(error, QC_ERROR_UNSUPPORTED, "cuda: no NVIDIA driver is installed (%s)",
                   g_module_error());
  g_module_make_resident(library);
  for (gsize i = 0; i < G_N_ELEMENTS(symbols); i++)
    if (!g_module_symbol(library, symbols[i].name, G_STRUCT_MEMBER_P(driver, symbols[i].offset)))
      return qc_fail(error, QC_ERROR_UNSUPPORTED, "cuda: the NVIDIA driver is too old: it lacks %s",
                     symbols[i].name);
  return TRUE;
}

gboolean
qc_cuda_check(const QcCudaBackend *backend, QcCudaResult result, const char *function,
              GError **error)
{
  const char *cause = NULL;

  if (result == 0)
    return TRUE;
  if (backend->driver.cuGetErrorString(result, &cause) != 0)
    cause = "the driver failed";
  g_debug("%s: %s", function, cause);
  return qc_fail(error, result == QC_CUDA_OUT_OF_MEMORY ? QC_ERROR_LIMIT : QC_ERROR_FAILED,
                 "cuda: %s (%s gave %u)", cause, function, result);
}

QcCudaScope
qc_cuda_enter(const QcCudaBackend *backend, GError **error)
{
  QcCudaScope scope = {.capture_mode = QC_CUDA_CAPTURE_RELAXED};

  if (!QC_CUDA_TRY(backend, cuThreadExchangeStreamCaptureMode, &scope.capture_mode))
    return scope;
  if (QC_CUDA_TRY(backend, cuCtxPushCurrent_v2, backend->context))
    scope.backend = backend;
  else
    QC_CUDA_DO(backend, cuThreadExchangeStreamCaptureMode, &scope.capture_mode);
  return scope;
}

void
qc_cuda_leave(QcCudaScope *scope)
{
  QcCudaContext left;

  if (!scope->backend)
    return;
  QC_CUDA_DO(scope->backend, cuCtxPopCurrent_v2, &left);
  QC_CUDA_DO(scope->backend, cuThreadExchangeStreamCaptureMode, &scope->capture_mode);
}
