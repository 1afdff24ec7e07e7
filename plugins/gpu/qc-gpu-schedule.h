/* Cuts a program into segments for the device and for the host, with the transfers between them.
 */
#pragma once

#include "qc-gpu-program.h"

typedef enum {
  QC_GPU_UPLOAD,
  QC_GPU_LAUNCH,
  QC_GPU_DOWNLOAD,
} QcGpuAction;

typedef struct {
  QcGpuAction action;
  gsize address, mirror_address, size; /* of a transfer; never empty */
  const QcGpuLaunch *launch;
} QcGpuCommand;

typedef struct {
  guint first_step, end_step;
  GArray *commands; /* QcGpuCommand; NULL for the host */
} QcGpuSegment;

/* Returns the QcGpuSegment. `stepwise` gives each step its own, and brings probes to the host;
 * otherwise they are scanned on the device. Sets an entry in `uploaded` for each buffer that is.
 * `max_macs` is QcGpuDevice.max_segment_macs. */
GArray *qc_gpu_schedule(const QcGpuProgram *program, gboolean stepwise, gint64 max_macs,
                        guint8 *uploaded);
/* Likewise for a run whose input is made from frames, which take `size` bytes. */
GArray *qc_gpu_schedule_frames(const QcGpuProgram *program, gsize size, gint64 max_macs);
