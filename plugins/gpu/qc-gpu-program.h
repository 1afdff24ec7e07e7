/* A plan translated for the kernels: where its buffers lie, packed constants, and launches for
 * each step. Nothing here touches the device. */
#pragma once

#include "kernels/qc-parameters.h"
#include "runtime/qc-backend.h"

/* Kernels address memory with int. */
#define QC_GPU_MAX_BYTES ((gsize)G_MAXINT32 - 65535)
#define QC_GPU_NOWHERE G_MAXSIZE

typedef struct {
  int kernel, ending;
  const char *name;
  QcGpuParameters parameters;
  int parameters_address; /* of their copy among the constants */
} QcGpuLaunch;

/* A product may have its input widened first, and its partial sums joined afterwards. */
#define QC_GPU_MAX_LAUNCHES 3

/* One way to run a step. */
typedef struct {
  QcGpuLaunch launches[QC_GPU_MAX_LAUNCHES];
  guint n_launches;
  gsize scratch_size;
} QcGpuVariant;

/* A static name, such as "widen+gemm-dot/bytes". */
const char *qc_gpu_variant_get_name(const QcGpuVariant *self);

/* How samples are made from video frames. `count` is 0 if they cannot be. */
typedef struct {
  guint count, buffer;
  guint first_step; /* the ones before it only gather the samples */
  QcGpuLaunch launch;
} QcGpuFrameInput;

typedef struct {
  QcPlan *plan;
  gboolean tensor_cores;
  const char *gemm_name;
  guint8 *on_host; /* by step */
  gsize
      *addresses; /* by buffer; QC_GPU_NOWHERE for an input or constant that only the host reads */
  gsize memory_size;       /* of working memory */
  gsize *mirror_addresses; /* by buffer; QC_GPU_NOWHERE for one that stays on the device */
  gsize mirror_size;
  gsize scratch_address; /* working memory ends with what a step's launches pass to each other */

  GArray **variants; /* by step: QcGpuVariant, or NULL on the host */
  guint *choices;    /* by step: the variant that runs */

  QcGpuLaunch clear;  /* zeroes the results of all scans */
  QcGpuLaunch *scans; /* two for each probe */

  QcGpuFrameInput frames;

  GArray *pieces; /* of the constants, until they are handed over */
  gsize constants_size;
} QcGpuProgram;

/* `backend` is a QcGpuBackend. */
QcGpuProgram *qc_gpu_program_new(QcBackend *backend, QcPlan *plan, GError **error);
void qc_gpu_program_free(QcGpuProgram *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QcGpuProgram, qc_gpu_program_free)

/* Writes `constants_size` bytes, and frees the program's own copy. */
void qc_gpu_program_hand_over_constants(QcGpuProgram *self, guint8 *destination);

static inline const QcGpuVariant *
qc_gpu_program_get_choice(const QcGpuProgram *self, guint step)
{
  return &g_array_index(self->variants[step], QcGpuVariant, self->choices[step]);
}

static inline gint64
qc_gpu_divide_up(gint64 count, gint64 size)
{
  return (count + size - 1) / size;
}
