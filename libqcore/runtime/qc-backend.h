/* What a backend implements. Subclass QcBackend and register it by name. */
#pragma once

#include "runtime/qc-plan.h"

G_BEGIN_DECLS

/* Called on the running thread with step -1, and again after each step. `bases` has the host
 * address of each buffer. Return FALSE with an error to stop the run. */
typedef gboolean (*QcStepHook)(int step, gpointer const *bases, gpointer user_data, GError **error);

/* A plan made ready to run, by one thread at a time. Backends put this first in their own struct.
 */
typedef struct _QcExecutor QcExecutor;
struct _QcExecutor {
  /* `inputs` and `outputs` are dense, by port. `hook` may be NULL. Allocates nothing. */
  gboolean (*run)(QcExecutor *self, const gconstpointer *inputs, const gpointer *outputs,
                  QcStepHook hook, gpointer user_data, GError **error);
  /* One for another thread: the same packed weights, its own working memory, no worker threads. */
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

#define QC_TYPE_BACKEND (qc_backend_get_type())
QC_API
G_DECLARE_DERIVABLE_TYPE(QcBackend, qc_backend, QC, BACKEND, GObject)

struct _QcBackendClass {
  GObjectClass parent_class;

  /* Finds the device and returns its description, such as "cpu (avx2)"; or says why it cannot. */
  char *(*open)(QcBackend *self, GError **error);
  /* `threads` is at least 1. The executor keeps a reference to `plan`. */
  QcExecutor *(*prepare)(QcBackend *self, QcPlan *plan, guint threads, GError **error);

  gpointer padding[8];
};

G_END_DECLS
