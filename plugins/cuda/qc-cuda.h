#pragma once

#include "qc-cuda-api.h"
#include "qc-cuda-kernels.h"
#include "qc-gpu-backend.h"

typedef struct {
#define QC_CUDA_MEMBER(name, ...) QcCudaResult (*name)(__VA_ARGS__); // NOLINT(*-macro-parentheses)
  QC_CUDA_FUNCTIONS(QC_CUDA_MEMBER)
#undef QC_CUDA_MEMBER
} QcCudaDriver;

#define QC_TYPE_CUDA_BACKEND (qc_cuda_backend_get_type())
G_DECLARE_FINAL_TYPE(QcCudaBackend, qc_cuda_backend, QC, CUDA_BACKEND, QcBackend)

struct _QcCudaBackend {
  QcGpuBackend parent;
  QcCudaDriver driver;
  int device;
  QcCudaContext context;
  QcCudaModule module;
  QcCudaFunction kernels[QC_GPU_N_KERNELS][QC_GPU_N_ENDINGS];
};

gboolean qc_cuda_load_driver(QcCudaDriver *driver, GError **error);

gboolean qc_cuda_check(const QcCudaBackend *backend, QcCudaResult result, const char *function,
                       GError **error);
/* Calls the driver. If that fails, it sets the `error` in scope and is FALSE. */
#define QC_CUDA_TRY(backend, function, ...) \
  qc_cuda_check(backend, (backend)->driver.function(__VA_ARGS__), #function, error)
/* For a call that cleans up, whose failure only the debug log can take. */
#define QC_CUDA_DO(backend, function, ...) \
  qc_cuda_check(backend, (backend)->driver.function(__VA_ARGS__), #function, NULL)

/* For as long as this lives, the thread has the backend's context, and is exempt from any stream
 * capture that the application has under way. `backend` is NULL on failure. */
typedef struct {
  const QcCudaBackend *backend;
  unsigned capture_mode; /* to restore */
} QcCudaScope;

QcCudaScope qc_cuda_enter(const QcCudaBackend *backend, GError **error);
void qc_cuda_leave(QcCudaScope *scope);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(QcCudaScope, qc_cuda_leave)

extern const QcGpuDevice qc_cuda_device;
