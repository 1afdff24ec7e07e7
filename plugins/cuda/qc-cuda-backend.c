#include "base/qc-error.h"
#include "base/qc-module.h"
#include "base/qc-registry.h"
#include "qc-cuda.h"

/* The oldest that the build compiles for. */
#define MIN_CAPABILITY 75

/* qc-cuda-kernels.cu, as a fat binary. */
extern const unsigned long long qc_cuda_image[];

G_DEFINE_FINAL_TYPE_WITH_CODE(QcCudaBackend, qc_cuda_backend, QC_TYPE_BACKEND,
                              G_IMPLEMENT_INTERFACE(QC_TYPE_FRAME_BACKEND,
                                                    qc_gpu_frame_backend_init))

static gboolean
find_device(QcCudaBackend *self, char *name, int size, GError **error)
{
  int number = MAX(self->parent.device_number, 0), count, major, minor;

  if (!QC_CUDA_TRY(self, cuInit, 0) || !QC_CUDA_TRY(self, cuDeviceGetCount, &count))
    return FALSE;
  if (self->parent.device_number >= count)
    return qc_fail(error, QC_ERROR_INVALID_OPTION,
                   "cuda: there is no device %d among the %d, which are counted from 0", number,
                   count);
  if (!QC_CUDA_TRY(self, cuDeviceGet, &self->device, number) ||
      !QC_CUDA_TRY(self, cuDeviceGetName, name, size, self->device) ||
      !QC_CUDA_TRY(self, cuDeviceGetAttribute, &major, QC_CUDA_CAPABILITY_MAJOR, self->device) ||
      !QC_CUDA_TRY(self, cuDeviceGetAttribute, &minor, QC_CUDA_CAPABILITY_MINOR, self->device))
    return FALSE;
  if (major * 10 + minor < MIN_CAPABILITY)
    return qc_fail(error, QC_ERROR_UNSUPPORTED,
                   "cuda: %s has compute capability %d.%d, but %d.%d is needed", name, major, minor,
                   MIN_CAPABILITY / 10, MIN_CAPABILITY % 10);
  return QC_CUDA_TRY(self, cuDevicePrimaryCtxRetain, &self->context, self->device);
}

static gboolean
load_kernels(QcCudaBackend *self, GError **error)
{
#define ENTRY(name, kernel, run, ending) {#name, kernel, ending},
  static const struct Entry {
    const char *name;
    int kernel, ending;
  } entries[] = {QC_CUDA_KERNELS(ENTRY)};
  g_auto(QcCudaScope) scope = qc_cuda_enter(self, error);
  int version;

  if (!scope.backend || !QC_CUDA_TRY(self, cuDriverGetVersion, &version))
    return FALSE;
  if (!QC_CUDA_TRY(self, cuModuleLoadData, &self->module, qc_cuda_image)) {
    g_prefix_error(error,
                   "a driver for CUDA %d.%d cannot load kernels from nvcc " QC_NVCC_VERSION ": ",
                   version / 1000, version % 1000 / 10);
    return FALSE;
  }
  for (const struct Entry *entry = entries; entry < entries + G_N_ELEMENTS(entries); entry++)
    if (!QC_CUDA_TRY(self, cuModuleGetFunction, &self->kernels[entry->kernel][entry->ending],
                     self->module, entry->name))
      return FALSE;
  return TRUE;
}

static char *
open_device(QcBackend *backend, GError **error)
{
  QcCudaBackend *self = QC_CUDA_BACKEND(backend);
  char name[256];
  gboolean dp4a_only;

  if (!qc_gpu_backend_read_environment(&self->parent, "QCORE_CUDA", "dp4a", &dp4a_only, error) ||
      !qc_cuda_load_driver(&self->driver, error) || !find_device(self, name, sizeof name, error) ||
      !load_kernels(self, error))
    return NULL;
  self->parent.tensor_cores = !dp4a_only;
  self->parent.gemm_name = "gemm-dp4a";
  return g_strdup_printf("cuda (%s)", name);
}

static gboolean
has_driver(QcBackend *backend)
{
  return qc_cuda_load_driver(&QC_CUDA_BACKEND(backend)->driver, NULL);
}

static void
qc_cuda_backend_finalize(GObject *object)
{
  QcCudaBackend *self = QC_CUDA_BACKEND(object);

  if (self->module) {
    g_auto(QcCudaScope) scope = qc_cuda_enter(self, NULL);
    QC_CUDA_DO(self, cuModuleUnload, self->module);
  }
  if (self->context)
    QC_CUDA_DO(self, cuDevicePrimaryCtxRelease_v2, self->device);
  qc_gpu_backend_clear(&self->parent);
  G_OBJECT_CLASS(qc_cuda_backend_parent_class)->finalize(object);
}

static void
qc_cuda_backend_class_init(QcCudaBackendClass *klass)
{
  QcBackendClass *backend = QC_BACKEND_CLASS(klass);

  G_OBJECT_CLASS(klass)->finalize = qc_cuda_backend_finalize;
  qc_gpu_backend_class_init(backend);
  backend->open = open_device;
  backend->may_have_hardware = has_driver;
}

static void
qc_cuda_backend_init(QcCudaBackend *self)
{
  qc_gpu_backend_init(&self->parent, &qc_cuda_device);
}

gboolean
qc_module_register_v1(GError **error)
{
  return qc_registry_add("cuda", QC_TYPE_CUDA_BACKEND, error);
}
