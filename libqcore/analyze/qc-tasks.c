#include "analyze/qc-tasks.h"

typedef struct {
  QcTaskFunc run;
  gpointer data;
  GError **errors;
} Tasks;

static void
work(gpointer data, guint thread, QcCpuShare *share)
{
  const Tasks *tasks = data;

  for (gint64 task; (task = qc_cpu_share_take(share)) >= 0;)
    tasks->run(tasks->data, task, thread, &tasks->errors[task]);
}

gboolean
qc_run_tasks(QcCpuPool *pool, guint n_tasks, QcTaskFunc run, gpointer data, GError **error)
{
  g_autofree GError **errors = g_new0(GError *, n_tasks);
  gboolean succeeded = TRUE;

  qc_cpu_pool_run(pool, n_tasks, work, &(Tasks){run, data, errors});
  for (guint i = 0; i < n_tasks; i++) {
    if (errors[i]) {
      g_propagate_error(succeeded ? error : NULL, errors[i]);
      succeeded = FALSE;
    }
  }
  return succeeded;
}
