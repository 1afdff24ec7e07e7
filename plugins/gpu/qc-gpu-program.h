/* A plan translated for the kernels: where its buffers lie, packed constants, and a launch for
 * each step. Nothing here depends on the device. */
#pragma once

#include "kernels/qc-parameters.h"
#include "runtime/qc-backend.h"

/* Kernels address memory with int. */
#define QC_GPU_MAX_BYTES ((gsize)G_MAXINT32 - 65535)
#define QC_GPU_NOWHERE G_MAXSIZE

typedef struct {
  int kernel;
  const char *name;
  QcGpuParameters parameters;
  int parameters_address; /* of their copy among the constants */
} QcGpuLaunch;

typedef struct {
  QcPlan *plan;
  guint8 *on_host; /* by step */
  gsize
      *addresses; /* by buffer; QC_GPU_NOWHERE for an input or constant that only the host reads */
  gsize memory_size;       /* of working memory */
  gsize *mirror_addresses; /* by buffer; QC_GPU_NOWHERE for one that stays on the device */
  gsize mirror_size;
  QcGpuLaunch *launches; /* by step */

  QcGpuLaunch clear;  /* zeroes the results of all scans */
  QcGpuLaunch *scans; /* two for each probe */

  GArray *pieces; /* of the constants, until they are handed over */
  gsize constants_size;
} QcGpuProgram;

QcGpuProgram *qc_gpu_program_new(QcBackend *backend, QcPlan *plan, GError **error);
void qc_gpu_program_free(QcGpuProgram *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QcGpuProgram, qc_gpu_program_free)

/* Writes `constants_size` bytes, and frees the program's own copy. */
void qc_gpu_program_hand_over_constants(QcGpuProgram *self, guint8 *destination);

static inline gint64
qc_gpu_divide_up(gint64 count, gint64 size)
{
  return (count + size - 1) / size;
}
