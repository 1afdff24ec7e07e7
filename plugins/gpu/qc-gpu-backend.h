/* A backend that runs the kernels of kernels/. Vulkan and CUDA add only how to reach the device.
 * Each module has its own copy of this code, so it registers no type. */
#pragma once

#include "qc-gpu-schedule.h"
#include "runtime/qc-backend.h"

/* Memory on the device, a mirror of some of it on the host, and a queue of commands that work on
 * them. Several run at once, each used by one thread at a time. Devices put this first in their own
 * struct. */
typedef struct {
  guint8 *mirror;
} QcGpuWorkspace;

typedef struct {
  /* The kernels of this workspace read `constants`. Without it, the workspace can only transfer. */
  QcGpuWorkspace *(*new_workspace)(QcBackend *backend, gsize size, gsize mirror_size,
                                   const QcGpuWorkspace *constants, GError **error);
  /* Takes QcGpuCommand. The recording belongs to the workspace. */
  gpointer (*record)(QcGpuWorkspace *workspace, const GArray *commands, GError **error);
  /* Returns when the commands are done. */
  gboolean (*replay)(QcGpuWorkspace *workspace, gpointer recording, GError **error);
  /* No recording is replayed after this. */
  void (*drop_mirror)(QcGpuWorkspace *workspace);
  void (*free_workspace)(QcGpuWorkspace *workspace);
  /* A static name for the device's version of QC_GPU_GEMM that runs this launch. */
  const char *(*name_gemm)(QcBackend *backend, const QcGpuLaunch *launch);
  /* A recording ends ahead of the step that would take it past this; 0 for no limit. */
  gint64 max_segment_macs;
} QcGpuDevice;

/* For QcBackendClass.prepare. */
QcExecutor *qc_gpu_executor_new(QcBackend *backend, const QcGpuDevice *device, QcPlan *plan,
                                guint threads, GError **error);
/* Fills in the methods that do not depend on the device, these two among them. */
void qc_gpu_backend_class_init(QcBackendClass *klass);
gboolean qc_gpu_supports_step(QcBackend *backend, const QcStep *step);
void qc_gpu_find_host_steps(const QcPlan *plan, guint8 *on_host);

/* Whether the environment variable asks for the plainer kernels that `word` names. Any other value
 * is an error. */
gboolean qc_gpu_read_cap(const char *variable, const char *word, gboolean *capped, GError **error);
