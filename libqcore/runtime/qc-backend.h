/* What a backend implements. Subclass QcBackend and register it by name. */
#pragma once

#include "runtime/qc-plan.h"

G_BEGIN_DECLS

/* Called on the running thread with step -1, and again after each step. `bases` has the host
 * address of each buffer; a GPU brings only the plan's probes there. Return FALSE with an error to
 * stop the run. */
typedef gboolean (*QcStepHook)(int step, gpointer const *bases, gpointer user_data, GError **error);

/* A plan made ready for one thread at a time to run. Backends put this first in their struct. */
typedef struct _QcExecutor QcExecutor;
struct _QcExecutor {
  /* `inputs` and `outputs` are dense, by port. `hook` may be NULL. Allocates nothing, except
   * working memory when more executors of one graph run at once than ever before. */
  gboolean (*run)(QcExecutor *self, const gconstpointer *inputs, const gpointer *outputs,
                  QcStepHook hook, gpointer user_data, GError **error);
  /* One for another thread: the same packed weights, and its own working memory. */
  QcExecutor *(*clone)(QcExecutor *self, GError **error);
  /* A static name for the kernel that runs a step, such as "gemm-avx2". */
  const char *(*get_kernel_name)(QcExecutor *self, guint step);
  void (*free)(QcExecutor *self);
};

static inline void
qc_executor_free(QcExecutor *executor)
{
  executor->free(executor);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QcExecutor, qc_executor_free)

/* One run's statistics of a probe, in the terms of calibrate/qc-scan-kernels.h. The bins' width is
 * 2 to the power of qc_exponent_for(peak). */
typedef struct {
  float min, max;
  gint64 sum; /* of each value rounded down, in units QC_FINE_BITS finer than a bin */
} QcScanChannel;

typedef struct {
  float peak;              /* the largest magnitude; if it is not finite, the rest means nothing */
  const guint32 *bins;     /* QC_N_BINS counts of the values other than 0 */
  QcScanChannel *channels; /* the caller's array */
} QcScan;

#define QC_TYPE_BACKEND (qc_backend_get_type())
QC_API
G_DECLARE_DERIVABLE_TYPE(QcBackend, qc_backend, QC, BACKEND, GObject)

struct _QcBackendClass {
  GObjectClass parent_class;

  /* Finds the device and returns its description, such as "cpu (avx2)"; or says why it cannot. */
  char *(*open)(QcBackend *self, GError **error);
  /* `threads` is at least 1. The executor keeps a reference to `plan`. */
  QcExecutor *(*prepare)(QcBackend *self, QcPlan *plan, guint threads, GError **error);

  /* The rest is optional. */

  /* A GPU's `on_host` comes marked with the steps that it does not support. It may mark more. */
  void (*find_host_steps)(const QcPlan *plan, guint8 *on_host);
  /* With this, a run that has no hook scans the plan's probes on the device. The result holds until
   * the executor's next run. */
  void (*read_scan)(QcExecutor *executor, guint probe, QcScan *scan);
  /* "auto" considers only backends that have this. It is asked before `open`, and must be quick. */
  gboolean (*may_have_hardware)(QcBackend *self);
  /* Asked after `open`: FALSE keeps "auto" from a device that would be no faster. */
  gboolean (*is_accelerator)(QcBackend *self);

  /* Whether it has a kernel for the step. The default is no, but for what version 0.1.0 had. A plan
   * with any other step is refused, unless the backend is a GPU. */
  gboolean (*supports_step)(QcBackend *self, const QcStep *step);
  /* Asked before the arena is laid out. It may call qc_plan_group_steps(). */
  void (*group_steps)(QcBackend *self, QcPlan *plan);
  /* It works while the processor is free for other things, and its executors run the steps that
   * qc_backend_list_host_steps() marks on the processor. */
  gboolean is_gpu;
  /* As `prepare`, for another shape or batch size of the graph that `sibling` runs, perhaps at this
   * moment. The two share their packed weights, and hold little else while they are idle, so the
   * caller keeps executors for many shapes. */
  QcExecutor *(*prepare_beside)(QcBackend *self, QcPlan *plan, QcExecutor *sibling, GError **error);
};

/* Takes a registered name. If that backend has an integer property "device", the name may end in a
 * colon and the value, as in "cuda:1". It is not open yet. */
QC_PRIVATE_API QcBackend *qc_backend_new(const char *name, GError **error);

/* For each step, whether it runs on the processor. Free the list with g_free(). */
QC_API guint8 *qc_backend_list_host_steps(QcBackend *self, const QcPlan *plan);

G_END_DECLS
