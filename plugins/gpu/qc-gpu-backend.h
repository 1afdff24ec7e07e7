/* A backend that runs the kernels of kernels/. Vulkan and CUDA add only how to reach the device.
 * Each module has its own copy of this code, so it registers no type. */
#pragma once

#include "qc-gpu-schedule.h"
#include "runtime/qc-backend.h"

/* Memory on the device, its mirror on the host, and a queue of commands that work on them. Lanes
 * run side by side, each used by one thread at a time. Devices put this first in their own struct.
 */
typedef struct {
  guint8 *mirror;
} QcGpuLane;

typedef struct {
  /* The kernels of this lane read `constants`. Without it, the lane can only transfer. */
  QcGpuLane *(*new_lane)(QcBackend *backend, gsize size, const QcGpuLane *constants,
                         GError **error);
  /* Takes QcGpuCommand. The recording belongs to the lane. */
  gpointer (*record)(QcGpuLane *lane, const GArray *commands, GError **error);
  /* Returns when the commands are done. */
  gboolean (*replay)(QcGpuLane *lane, gpointer recording, GError **error);
  /* No recording is replayed after this. */
  void (*drop_mirror)(QcGpuLane *lane);
  void (*free_lane)(QcGpuLane *lane);
  /* A static name for the device's version of QC_GPU_GEMM that runs this launch. */
  const char *(*name_gemm)(QcBackend *backend, const QcGpuLaunch *launch);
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
