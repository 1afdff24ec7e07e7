#include "runtime/qc-engine.h"

#include "base/qc-debug.h"
#include "base/qc-error.h"
#include "graph/qc-interpreter.h"
#include "graph/qc-opaque.h"
#include "graph/qc-passes.h"
#include "runtime/qc-accelerate.h"
#include "runtime/qc-batch.h"
#include "runtime/qc-lower.h"
#include "runtime/qc-share.h"
#include "runtime/qc-verify.h"

/* Photos that each have their own size must not make memory grow. Runners that share their weights
 * are small, so many more of them are kept, within a total size. */
#define SPARE_RUNNERS 2
#define SPARE_SHARING_RUNNERS 64
#define SPARE_SHARING_BYTES (48 << 20)

QcGraph *
qc_graph_for_one_sample(QcGraph *graph)
{
  const QcValue *first = graph->inputs->len ? graph->inputs->pdata[0] : NULL;
  QcGraph *unbatched =
      first && first->shape.rank > 1 && first->shape.dims[0] > 1 ? qc_graph_unbatch(graph) : NULL;

  return unbatched ? unbatched : qc_graph_ref(graph);
}

QcEngine *
qc_engine_open(QcGraph *graph, QcBackend *backend, guint threads, GHashTable *observed,
               GError **error)
{
  if (!qc_graph_check_operators(graph, error))
    return NULL;

  char *device = QC_BACKEND_GET_CLASS(backend)->open(backend, error);
  if (!device)
    return NULL;
  QcEngine *self = g_new0(QcEngine, 1);
  self->graph = qc_graph_ref(graph);
  self->backend = g_object_ref(backend);
  self->device = device;
  self->threads = threads;
  self->observed = observed ? g_hash_table_ref(observed) : NULL;
  g_mutex_init(&self->lock);
  return self;
}

QcEngine *
qc_engine_new(QcGraph *graph, const char *name, guint threads, GHashTable *observed, GError **error)
{
  gboolean automatic = !name || g_str_equal(name, "auto");
  g_autoptr(QcGraph) single = qc_graph_for_one_sample(graph);
  g_autoptr(QcBackend) backend = qc_backend_new(automatic ? "cpu" : name, error);
  g_autoptr(QcEngine) engine =
      backend ? qc_engine_open(single, backend, threads, observed, error) : NULL;
  QcEngine *faster = engine && automatic ? qc_engine_accelerate(engine) : NULL;

  return faster ? faster : g_steal_pointer(&engine);
}

static void
free_runner(gpointer data)
{
  QcRunner *runner = data;

  qc_executor_free(runner->executor);
  qc_plan_unref(runner->plan);
  g_clear_pointer(&runner->tail, qc_graph_unref);
  g_free(runner->shapes);
  g_free(runner);
}

void
qc_engine_free(QcEngine *self)
{
  g_queue_clear_full(&self->runners, free_runner);
  g_mutex_clear(&self->lock);
  g_clear_pointer(&self->observed, g_hash_table_unref);
  g_free(self->device);
  g_object_unref(self->backend);
  qc_graph_unref(self->graph);
  g_free(self);
}

static gboolean
takes_shapes(const QcRunner *runner, const QcShape *shapes)
{
  for (guint port = 0; port < runner->engine->graph->inputs->len; port++)
    if (!qc_shape_equal(&runner->shapes[port], &shapes[port]))
      return FALSE;
  return TRUE;
}

/* One that is not lent if there is one, or else any that fits. */
static QcRunner *
find_runner(QcEngine *self, const QcShape *shapes, guint batch_size)
{
  QcRunner *found = NULL;

  for (GList *link = self->runners.head; link && (!found || found->lent); link = link->next) {
    QcRunner *runner = link->data;
    if (runner->batch_size == batch_size && takes_shapes(runner, shapes))
      found = runner;
  }
  return found;
}

static void
drop_spare_runners(QcEngine *self)
{
  gboolean sharing = QC_BACKEND_GET_CLASS(self->backend)->prepare_beside != NULL;
  guint spare = 0;
  gsize bytes = 0;

  for (GList *link = self->runners.head, *next; link; link = next) {
    const QcRunner *runner = link->data;
    next = link->next;
    if (runner->lent)
      continue;
    spare++;
    bytes += runner->own_size;
    if (spare > SPARE_RUNNERS &&
        (!sharing || spare > SPARE_SHARING_RUNNERS || bytes > SPARE_SHARING_BYTES)) {
      free_runner(link->data);
      g_queue_delete_link(&self->runners, link);
    }
  }
}

static gboolean
check_support(QcBackend *backend, const QcPlan *plan, GError **error)
{
  QcBackendClass *klass = QC_BACKEND_GET_CLASS(backend);

  for (guint i = 0; !klass->is_gpu && i < plan->steps->len; i++) {
    const QcStep *step = &g_array_index(plan->steps, QcStep, i);
    if (!klass->supports_step(backend, step))
      return qc_fail(error, QC_ERROR_UNSUPPORTED,
                     "node '%s' needs a kind of '%s' step that this backend does not support",
                     step->node ? step->node->name : "", qc_step_kind_name(step->kind));
  }
  return TRUE;
}

static QcPlan *
make_plan(QcEngine *self, const QcShape *shapes, guint batch_size, GError **error)
{
  QcBackendClass *klass = QC_BACKEND_GET_CLASS(self->backend);
  g_autoptr(QcPlan) plan = qc_lower(self->graph, shapes, self->observed, error);

  if (plan && !check_support(self->backend, plan, NULL)) {
    qc_plan_unref(plan);
    plan = qc_lower_without_transformer_steps(self->graph, shapes, self->observed, error);
  }
  if (!plan || !check_support(self->backend, plan, error))
    return NULL;
  if (batch_size > 1 && !qc_plan_batch(plan, batch_size, error))
    return NULL;
  if (klass->group_steps)
    klass->group_steps(self->backend, plan);
  plan->arena_size = 0;
  if (!qc_plan_lay_out_arena(plan, error))
    return NULL;
  if (QC_DEBUG_BUILD && !qc_plan_verify(plan, error))
    return NULL;
  return g_steal_pointer(&plan);
}

static gboolean
gives_all_outputs(const QcPlan *plan, const QcGraph *graph)
{
  const GPtrArray *given = plan->graph->outputs;

  for (guint port = 0; given->len == graph->outputs->len && port < given->len; port++) {
    const QcValue *ours = given->pdata[port], *wanted = graph->outputs->pdata[port];
    if (!g_str_equal(ours->name, wanted->name))
      return FALSE;
  }
  return given->len == graph->outputs->len;
}

static QcExecutor *
prepare_executor(QcEngine *self, QcPlan *plan, gsize *own_size, GError **error)
{
  QcBackendClass *klass = QC_BACKEND_GET_CLASS(self->backend);
  const QcRunner *sibling = klass->prepare_beside ? g_queue_peek_head(&self->runners) : NULL;

  if (!sibling)
    return klass->prepare(self->backend, plan, self->threads, error);
  *own_size = qc_plan_share_weights(plan, sibling->plan);
  return klass->prepare_beside(self->backend, plan, sibling->executor, error);
}

/* `busy` is a runner for the same shapes, whose plan and packed weights the new one shares; or
 * NULL. */
static QcRunner *
make_runner(QcEngine *self, const QcShape *shapes, guint batch_size, const QcRunner *busy,
            GError **error)
{
  gsize own_size = busy ? busy->own_size : 0;
  g_autoptr(QcPlan) plan =
      busy ? qc_plan_ref(busy->plan) : make_plan(self, shapes, batch_size, error);
  g_autoptr(QcGraph) tail = busy && busy->tail ? qc_graph_ref(busy->tail) : NULL;

  if (!plan)
    return NULL;
  if (!busy && !gives_all_outputs(plan, self->graph) &&
      !qc_graph_specialize_tail(self->graph, shapes, &tail, error))
    return NULL;
  QcExecutor *executor = busy ? busy->executor->clone(busy->executor, error)
                              : prepare_executor(self, plan, &own_size, error);
  if (!executor)
    return NULL;

  QcRunner *runner = g_new(QcRunner, 1);
  *runner = (QcRunner){.engine = self,
                       .shapes = g_memdup2(shapes, self->graph->inputs->len * sizeof(QcShape)),
                       .batch_size = batch_size,
                       .plan = g_steal_pointer(&plan),
                       .tail = g_steal_pointer(&tail),
                       .executor = executor,
                       .own_size = own_size};
  return runner;
}

QcRunner *
qc_engine_borrow(QcEngine *self, const QcShape *shapes, GError **error)
{
  return qc_engine_borrow_batch(self, shapes, 1, error);
}

QcRunner *
qc_engine_borrow_batch(QcEngine *self, const QcShape *shapes, guint batch_size, GError **error)
{
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&self->lock);
  QcRunner *runner = find_runner(self, shapes, batch_size);

  if (runner && !runner->lent) {
    g_queue_remove(&self->runners, runner);
  } else {
    drop_spare_runners(self);
    runner = make_runner(self, shapes, batch_size, runner, error);
  }
  if (runner) {
    runner->lent = TRUE;
    g_queue_push_head(&self->runners, runner);
  }
  return runner;
}

guint
qc_engine_round_batch_size(QcEngine *self, const QcShape *shapes, guint batch_size)
{
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&self->lock);
  guint least = G_MAXUINT;

  for (GList *link = self->runners.head; link; link = link->next) {
    const QcRunner *runner = link->data;
    if (runner->batch_size >= batch_size && takes_shapes(runner, shapes))
      least = MIN(least, runner->batch_size);
  }
  return least == G_MAXUINT ? batch_size : least;
}

void
qc_runner_return(QcRunner *runner)
{
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&runner->engine->lock);

  runner->lent = FALSE;
}

GPtrArray *
qc_runner_alloc_outputs(const QcRunner *runner, gint64 n_runs, GError **error)
{
  g_autoptr(GPtrArray) tensors = g_ptr_array_new_with_free_func((GDestroyNotify)qc_tensor_unref);
  const GPtrArray *values = runner->plan->graph->outputs;

  for (guint port = 0; port < values->len; port++) {
    const QcValue *value = values->pdata[port];
    QcShape shape = value->shape.rank == 0 && n_runs > 1 ? (QcShape){1, {1}} : value->shape;
    shape.dims[0] *= n_runs;
    QcTensor *tensor = qc_tensor_alloc(value->dtype, &shape, error);
    if (!tensor)
      return NULL;
    g_ptr_array_add(tensors, tensor);
  }
  return g_steal_pointer(&tensors);
}

gboolean
qc_runner_run(QcRunner *runner, const gconstpointer *inputs, GPtrArray *outputs, gint64 run,
              gint64 n_runs, QcStepHook hook, gpointer user_data, GError **error)
{
  g_autofree gpointer *pointers = g_new(gpointer, outputs->len);

  for (guint port = 0; port < outputs->len; port++) {
    QcTensor *tensor = outputs->pdata[port];
    gsize size = g_bytes_get_size(qc_tensor_get_bytes(tensor));
    pointers[port] = (guint8 *)qc_tensor_array(tensor).data + size / n_runs * run;
  }
  return runner->executor->run(runner->executor, inputs, pointers, hook, user_data, error);
}
