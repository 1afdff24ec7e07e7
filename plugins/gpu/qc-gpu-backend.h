/* A backend that runs the kernels of kernels/. Vulkan and CUDA add only how to reach the device.
 * Each module has its own copy of this code, so it registers no type. */
#pragma once

#include "qc-gpu-schedule.h"
#include "runtime/qc-frame-backend.h"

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
  /* A recording ends ahead of the step that would take it past this; 0 for no limit. */
  gint64 max_segment_macs;
} QcGpuDevice;

#define QC_GPU_FASTEST (-1)

/* Backends put this first in their struct. */
typedef struct {
  QcBackend parent;
  const QcGpuDevice *device;
  int device_number; /* as the user gave it, or -1 */

  /* Set when the device is opened. */
  gboolean tensor_cores;
  const char *gemm_name; /* of its version of QC_GPU_GEMM */
  int variant;           /* which to take, modulo each step's number of them; or QC_GPU_FASTEST */

  GMutex choices_lock;
  GHashTable *choices; /* from a description of a step to the variant that was fastest */
} QcGpuBackend;

/* Adds the property "device", and the methods that do not depend on the device. */
void qc_gpu_backend_class_init(QcBackendClass *klass);
void qc_gpu_frame_backend_init(QcFrameBackendInterface *interface);
void qc_gpu_backend_init(QcGpuBackend *self, const QcGpuDevice *device);
void qc_gpu_backend_clear(QcGpuBackend *self);
/* Reads QCORE_GPU_VARIANT, and whether `variable` asks for the plainer kernels that `word` names.
 */
gboolean qc_gpu_backend_read_environment(QcGpuBackend *self, const char *variable, const char *word,
                                         gboolean *capped, GError **error);

/* Those methods. */
QcExecutor *qc_gpu_executor_new(QcBackend *backend, QcPlan *plan, guint threads, GError **error);
void qc_gpu_read_scan(QcExecutor *executor, guint probe, QcScan *scan);
gboolean qc_gpu_supports_step(QcBackend *backend, const QcStep *step);
void qc_gpu_find_host_steps(const QcPlan *plan, guint8 *on_host);

/* Sets the program's choices. `constants` holds its constants. */
gboolean qc_gpu_choose_variants(QcGpuBackend *backend, QcGpuProgram *program,
                                const QcGpuWorkspace *constants, GError **error);
