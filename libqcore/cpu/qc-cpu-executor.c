#include "cpu/qc-cpu-executor.h"

#include "cpu/qc-cpu-operator.h"
#include "cpu/qc-cpu-task.h"
#include "threads/qc-parallel.h"

#include <stdlib.h>
#include <string.h>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

/* What the executors for all the shapes of one graph share. */
typedef struct {
  QcCpuKernels kernels;
  guint threads;
  QcCpuWeights weights;
  QcCpuWorkspaces workspaces;
} Family;

/* What an executor shares with its clones. */
typedef struct {
  Family *family;
  QcPlan *plan;
  QcCpuTask *tasks;
  QcCpuHeap heap;
  /* A workspace has the arena, and then scratch memory for each thread. */
  gsize scratch_offset, scratch_size, workspace_size;
  guint most_ports; /* of any step */
} Program;

typedef struct {
  QcExecutor parent;
  Program *program;
  QcTeam *team;
  guint8 *scratch; /* during a run */
  gpointer *bases;
  /* By buffer: a copy with slack after it, where a kernel would read past someone else's memory. */
  gpointer *padded_copies;
  QcArray *ports; /* Program.most_ports for each thread */
  atomic_bool part_failed;
  const QcCpuTask *current;
} Executor;

static void
clear_family(gpointer data)
{
  Family *family = data;

  qc_cpu_weights_clear(&family->weights);
  qc_cpu_workspaces_clear(&family->workspaces);
}

static void
family_unref(Family *family)
{
  g_atomic_rc_box_release_full(family, clear_family);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Family, family_unref)

static void
clear_program(gpointer data)
{
  Program *program = data;

  qc_cpu_heap_clear(&program->heap);
  g_free(program->tasks);
  qc_plan_unref(program->plan);
  family_unref(program->family);
}

static void
program_unref(Program *program)
{
  g_atomic_rc_box_release_full(program, clear_program);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Program, program_unref)

static Program *
program_new(QcPlan *plan, Family *family, GError **error)
{
  g_autoptr(Program) program = g_atomic_rc_box_new0(Program);
  const QcCpuContext context = {&family->kernels, family->threads, &program->heap,
                                &family->weights};

  program->plan = qc_plan_ref(plan);
  program->family = g_atomic_rc_box_acquire(family);
  program->tasks = g_new0(QcCpuTask, plan->steps->len);
  for (guint i = 0; i < plan->steps->len; i++) {
    const QcStep *step = &g_array_index(plan->steps, QcStep, i);
    if (!qc_cpu_task_init(&program->tasks[i], step, &context, error))
      return NULL;
    program->scratch_size = MAX(program->scratch_size, program->tasks[i].scratch_size);
    program->most_ports = MAX(program->most_ports, step->n_inputs + step->n_outputs);
  }
  program->scratch_size = qc_round_up(program->scratch_size + QC_CPU_SLACK, QC_ARENA_ALIGNMENT);
  program->scratch_offset = qc_round_up(plan->arena_size + QC_CPU_SLACK, QC_ARENA_ALIGNMENT);
  program->workspace_size = program->scratch_offset + family->threads * program->scratch_size;
  return g_steal_pointer(&program);
}

/* Denormal products are slow, so float convolutions flush them. Every other step has the default
 * mode, whatever the application's is. Returns what to restore. */
static guint
enter_float_mode(const QcStep *step)
{
#ifdef __x86_64__
  enum {
    DEFAULT_MODE = 0x1f80,
    FLUSH_DENORMALS = 0x8040
  };
  gboolean flush = (step->kind == QC_STEP_CONV || step->kind == QC_STEP_DEPTHWISE) &&
                   qc_cpu_input_type(step) == QC_CPU_FLOAT;
  guint saved = _mm_getcsr();

  _mm_setcsr(DEFAULT_MODE | (flush ? FLUSH_DENORMALS : 0));
  return saved;
#else
  return 0;
#endif
}

static void
leave_float_mode(guint saved)
{
#ifdef __x86_64__
  _mm_setcsr(saved);
#endif
}

static void
run_items(gpointer data, guint thread, QcTeamMember *member)
{
  const Executor *self = data;
  const QcCpuTask *task = self->current;
  QcCpuWorker worker = {self->bases, self->scratch + thread * self->program->scratch_size, -1};
  guint saved = enter_float_mode(task->step);

  for (gint64 item; (item = qc_team_member_take(member)) >= 0;)
    task->run(task, &worker, item);
  leave_float_mode(saved);
}

static void
run_operator_parts(gpointer data, guint thread, QcTeamMember *member)
{
  Executor *self = data;
  const QcStep *step = self->current->step;
  QcArray *ports = self->ports + thread * self->program->most_ports;
  guint saved = enter_float_mode(step);

  for (gint64 part; (part = qc_team_member_take(member)) >= 0;)
    if (!qc_cpu_operator_run_part(step, self->bases, ports, part))
      self->part_failed = TRUE;
  leave_float_mode(saved);
}

/* If a part fails, running the whole gives the error. */
static gboolean
run_operator(Executor *self, const QcStep *step, GError **error)
{
  gint64 n_parts = self->program->family->threads > 1 ? qc_cpu_operator_count_parts(step) : 1;

  if (n_parts > 1) {
    self->part_failed = FALSE;
    if (!qc_team_run(self->team, n_parts, run_operator_parts, self, error))
      return FALSE;
    if (!self->part_failed)
      return TRUE;
  }

  guint saved = enter_float_mode(step);
  gboolean ok = qc_cpu_operator_run(step, self->bases, self->ports, error);
  leave_float_mode(saved);
  return ok;
}

static void
bind_buffers(Executor *self, guint8 *arena, const gconstpointer *inputs, const gpointer *outputs)
{
  const GArray *buffers = self->program->plan->buffers;

  for (guint i = 0; i < buffers->len; i++) {
    const QcBuffer *buffer = &g_array_index(buffers, QcBuffer, i);
    if (buffer->kind == QC_BUFFER_ARENA)
      self->bases[i] = arena + buffer->arena_offset;
    if (buffer->kind != QC_BUFFER_INPUT && buffer->kind != QC_BUFFER_OUTPUT)
      continue;
    /* An output is copied in too: a GPU's host steps may find other parts of it written. */
    gpointer data =
        buffer->kind == QC_BUFFER_INPUT ? (gpointer)inputs[buffer->port] : outputs[buffer->port];
    if (self->padded_copies[i])
      memcpy(self->padded_copies[i], data, buffer->size);
    else
      self->bases[i] = data;
  }
}

static void
deliver_outputs(Executor *self, const gpointer *outputs)
{
  const GArray *buffers = self->program->plan->buffers;

  for (guint i = 0; i < buffers->len; i++) {
    const QcBuffer *buffer = &g_array_index(buffers, QcBuffer, i);
    if (buffer->kind == QC_BUFFER_OUTPUT && self->padded_copies[i])
      memcpy(outputs[buffer->port], self->padded_copies[i], buffer->size);
  }
}

static gboolean
run_steps(Executor *self, QcStepHook hook, gpointer user_data, GError **error)
{
  if (hook && !hook(-1, self->bases, user_data, error))
    return FALSE;
  for (guint i = 0; i < self->program->plan->steps->len; i++) {
    const QcCpuTask *task = &self->program->tasks[i];
    self->current = task;
    gboolean done = task->run ? qc_team_run(self->team, task->n_items, run_items, self, error)
                              : run_operator(self, task->step, error);
    if (!done)
      return FALSE;
    if (hook && !hook(i, self->bases, user_data, error))
      return FALSE;
  }
  return TRUE;
}

static gboolean
executor_run(QcExecutor *executor, const gconstpointer *inputs, const gpointer *outputs,
             QcStepHook hook, gpointer user_data, GError **error)
{
  Executor *self = (Executor *)executor;
  const Program *program = self->program;
  QcCpuWorkspace *workspace =
      qc_cpu_workspaces_take(&program->family->workspaces, program->workspace_size, error);

  if (!workspace)
    return FALSE;
  self->scratch = workspace->data + program->scratch_offset;
  bind_buffers(self, workspace->data, inputs, outputs);

  gboolean done = run_steps(self, hook, user_data, error);
  if (done)
    deliver_outputs(self, outputs);
  qc_cpu_workspace_give_back(workspace);
  return done;
}

static const char *
executor_get_kernel_name(QcExecutor *executor, guint step)
{
  return ((Executor *)executor)->program->tasks[step].name;
}

static void
executor_free(QcExecutor *executor)
{
  Executor *self = (Executor *)executor;

  qc_team_free(self->team);
  for (guint i = 0; i < self->program->plan->buffers->len; i++)
    free(self->padded_copies[i]);
  g_free(self->padded_copies);
  g_free(self->bases);
  g_free(self->ports);
  program_unref(self->program);
  g_free(self);
}

static gboolean
ensure_slack(Executor *self, guint index, GError **error)
{
  const QcBuffer *buffer = &g_array_index(self->program->plan->buffers, QcBuffer, index);

  if (buffer->kind == QC_BUFFER_ARENA || self->padded_copies[index])
    return TRUE;
  self->padded_copies[index] = qc_cpu_alloc(buffer->size, 1, error);
  if (!self->padded_copies[index])
    return FALSE;
  if (buffer->kind == QC_BUFFER_CONSTANT)
    memcpy(self->padded_copies[index], self->bases[index], buffer->size);
  self->bases[index] = self->padded_copies[index];
  return TRUE;
}

static gboolean
place_buffers(Executor *self, GError **error)
{
  const QcPlan *plan = self->program->plan;

  for (guint i = 0; i < plan->buffers->len; i++) {
    const QcBuffer *buffer = &g_array_index(plan->buffers, QcBuffer, i);
    if (buffer->kind == QC_BUFFER_CONSTANT)
      self->bases[i] = qc_tensor_array(buffer->constant).data;
  }
  for (guint i = 0; i < plan->steps->len; i++) {
    const QcCpuTask *task = &self->program->tasks[i];
    if (task->reads_ahead && !ensure_slack(self, task->step->inputs[0].buffer, error))
      return FALSE;
  }
  return TRUE;
}

static QcExecutor *executor_clone(QcExecutor *executor, GError **error);

static QcExecutor *
executor_new(Program *program, GError **error)
{
  Executor *self = g_new0(Executor, 1);
  g_autoptr(QcExecutor) executor = &self->parent;

  self->parent =
      (QcExecutor){executor_run, executor_clone, executor_get_kernel_name, executor_free};
  self->program = g_atomic_rc_box_acquire(program);
  self->bases = g_new0(gpointer, program->plan->buffers->len);
  self->padded_copies = g_new0(gpointer, program->plan->buffers->len);
  self->ports = g_new0(QcArray, program->family->threads * program->most_ports);
  self->team = qc_team_new(program->family->threads);
  if (!place_buffers(self, error))
    return NULL;
  return g_steal_pointer(&executor);
}

static QcExecutor *
executor_clone(QcExecutor *executor, GError **error)
{
  return executor_new(((Executor *)executor)->program, error);
}

/* A lack of memory shows here, where the caller can still try a smaller batch. */
static QcExecutor *
add_to_family(Family *family, QcPlan *plan, GError **error)
{
  g_autoptr(Program) program = program_new(plan, family, error);
  QcCpuWorkspace *workspace =
      program ? qc_cpu_workspaces_take(&family->workspaces, program->workspace_size, error) : NULL;

  if (!workspace)
    return NULL;
  qc_cpu_workspace_give_back(workspace);
  return executor_new(program, error);
}

QcExecutor *
qc_cpu_executor_new(QcPlan *plan, const QcCpuKernels *kernels, guint threads, GError **error)
{
  g_autoptr(Family) family = g_atomic_rc_box_new0(Family);

  family->kernels = *kernels;
  family->threads = threads;
  return add_to_family(family, plan, error);
}

QcExecutor *
qc_cpu_executor_new_beside(QcPlan *plan, QcExecutor *sibling, GError **error)
{
  return add_to_family(((Executor *)sibling)->program->family, plan, error);
}
