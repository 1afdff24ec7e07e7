/* Runs a program's segments in turn: recordings on the device, and the CPU's kernels on the host.
 */
#include "qc-gpu-backend.h"
#include "qc-gpu-frames.h"
#include "qc-gpu-host.h"

#include <string.h>

/* What an executor shares with its clones. */
typedef struct {
  QcBackend *backend;
  const QcGpuDevice *device;
  QcGpuProgram *program;
  QcGpuWorkspace *constants;
  guint threads;
} Shared;

/* A segment made ready: one of `recording` and `host` is set. */
typedef struct {
  guint first_step, end_step;
  gpointer recording;
  QcExecutor *host;
} ReadySegment;

typedef struct {
  QcExecutor parent;
  Shared *shared;
  QcGpuWorkspace *workspace;
  gpointer *bases;
  guint8 *uploaded; /* by buffer */
  GArray *whole;    /* ReadySegment */
  GArray *stepwise; /* ReadySegment; made for the first run that has a hook */

  gsize frames_size;   /* room for video frames, behind the program's memory and its mirror */
  gsize refused_size;  /* that the device had no memory for, or 0 */
  GArray *from_frames; /* ReadySegment, if there is such room */
} Executor;

static void
clear_shared(gpointer data)
{
  Shared *shared = data;

  g_clear_pointer(&shared->constants, shared->device->free_workspace);
  g_clear_pointer(&shared->program, qc_gpu_program_free);
  g_object_unref(shared->backend);
}

static void
shared_unref(Shared *shared)
{
  g_atomic_rc_box_release_full(shared, clear_shared);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Shared, shared_unref)

static gboolean
upload(const QcGpuDevice *device, QcGpuWorkspace *workspace, gsize address, gsize mirror_address,
       gsize size, GError **error)
{
  g_autoptr(GArray) commands = g_array_new(FALSE, FALSE, sizeof(QcGpuCommand));

  g_array_append_vals(commands,
                      &(QcGpuCommand){QC_GPU_UPLOAD, .address = address,
                                      .mirror_address = mirror_address, .size = size},
                      1);
  gpointer recording = device->record(workspace, commands, error);
  return recording && device->replay(workspace, recording, error);
}

static gboolean
load_constants(Shared *shared, GError **error)
{
  gsize size = shared->program->constants_size;

  shared->constants = shared->device->new_workspace(shared->backend, size, size, NULL, error);
  if (!shared->constants)
    return FALSE;
  qc_gpu_program_hand_over_constants(shared->program, shared->constants->mirror);
  if (!upload(shared->device, shared->constants, 0, 0, size, error))
    return FALSE;
  shared->device->drop_mirror(shared->constants);
  return TRUE;
}

static void
clear_segment(gpointer data)
{
  g_clear_pointer(&((ReadySegment *)data)->host, qc_executor_free);
}

static GArray *
make_ready(Executor *self, const GArray *segments, GError **error)
{
  const Shared *shared = self->shared;
  g_autoptr(GArray) ready_segments = g_array_new(FALSE, FALSE, sizeof(ReadySegment));

  g_array_set_clear_func(ready_segments, clear_segment);
  for (guint i = 0; i < segments->len; i++) {
    const QcGpuSegment *segment = &g_array_index(segments, QcGpuSegment, i);
    ReadySegment ready = {.first_step = segment->first_step, .end_step = segment->end_step};
    if (segment->commands)
      ready.recording = shared->device->record(self->workspace, segment->commands, error);
    else
      ready.host = qc_gpu_host_executor_new(shared->program->plan, ready.first_step, ready.end_step,
                                            shared->threads, error);
    if (!ready.recording && !ready.host)
      return NULL;
    g_array_append_val(ready_segments, ready);
  }
  return g_steal_pointer(&ready_segments);
}

static GArray *
prepare_segments(Executor *self, gboolean stepwise, GError **error)
{
  const Shared *shared = self->shared;
  g_autoptr(GArray) segments =
      qc_gpu_schedule(shared->program, stepwise, shared->device->max_segment_macs, self->uploaded);

  return make_ready(self, segments, error);
}

static void
take_inputs(Executor *self, const gconstpointer *inputs)
{
  const QcGpuProgram *program = self->shared->program;

  for (guint i = 0; i < program->plan->buffers->len; i++) {
    const QcBuffer *buffer = &g_array_index(program->plan->buffers, QcBuffer, i);
    if (buffer->kind != QC_BUFFER_INPUT)
      continue;
    self->bases[i] = (gpointer)inputs[buffer->port];
    if (self->uploaded[i] && buffer->size > 0)
      memcpy(self->workspace->mirror + program->mirror_addresses[i], inputs[buffer->port],
             buffer->size);
  }
}

static void
give_outputs(const Executor *self, const gpointer *outputs)
{
  const GArray *buffers = self->shared->program->plan->buffers;

  for (guint i = 0; i < buffers->len; i++) {
    const QcBuffer *buffer = &g_array_index(buffers, QcBuffer, i);
    if (buffer->kind == QC_BUFFER_OUTPUT && buffer->size > 0)
      memcpy(outputs[buffer->port], self->bases[i], buffer->size);
  }
}

static gboolean
run_segment(Executor *self, const ReadySegment *ready, GError **error)
{
  if (ready->recording)
    return self->shared->device->replay(self->workspace, ready->recording, error);
  return ready->host->run(ready->host, (const gconstpointer *)self->bases, self->bases, NULL, NULL,
                          error);
}

static gboolean
executor_run(QcExecutor *executor, const gconstpointer *inputs, const gpointer *outputs,
             QcStepHook hook, gpointer user_data, GError **error)
{
  Executor *self = (Executor *)executor;

  if (hook && !self->stepwise)
    self->stepwise = prepare_segments(self, TRUE, error);
  if (hook && !self->stepwise)
    return FALSE;
  take_inputs(self, inputs);
  if (hook && !hook(-1, self->bases, user_data, error))
    return FALSE;

  const GArray *ready_segments = hook ? self->stepwise : self->whole;
  for (guint i = 0; i < ready_segments->len; i++)
    if (!run_segment(self, &g_array_index(ready_segments, ReadySegment, i), error) ||
        (hook && !hook(i, self->bases, user_data, error)))
      return FALSE;
  give_outputs(self, outputs);
  return TRUE;
}

static const char *
executor_get_kernel_name(QcExecutor *executor, guint step)
{
  const Executor *self = (Executor *)executor;

  for (guint i = 0; i < self->whole->len; i++) {
    const ReadySegment *ready = &g_array_index(self->whole, ReadySegment, i);
    if (ready->host && ready->first_step <= step && step < ready->end_step)
      return ready->host->get_kernel_name(ready->host, step - ready->first_step);
  }
  return qc_gpu_variant_get_name(qc_gpu_program_get_choice(self->shared->program, step));
}

static void
executor_free(QcExecutor *executor)
{
  Executor *self = (Executor *)executor;

  g_clear_pointer(&self->from_frames, g_array_unref);
  g_clear_pointer(&self->stepwise, g_array_unref);
  g_clear_pointer(&self->whole, g_array_unref);
  g_clear_pointer(&self->workspace, self->shared->device->free_workspace);
  g_free(self->uploaded);
  g_free(self->bases);
  shared_unref(self->shared);
  g_free(self);
}

/* The plan's constant buffers are operands like any other, so they lie in working memory. */
static gboolean
place_buffers(Executor *self, GError **error)
{
  const QcGpuProgram *program = self->shared->program;

  for (guint i = 0; i < program->plan->buffers->len; i++) {
    const QcBuffer *buffer = &g_array_index(program->plan->buffers, QcBuffer, i);
    gsize address = program->mirror_addresses[i];
    if (buffer->kind != QC_BUFFER_CONSTANT) {
      self->bases[i] = address == QC_GPU_NOWHERE ? NULL : self->workspace->mirror + address;
      continue;
    }
    self->bases[i] = qc_tensor_array(buffer->constant).data;
    if (address != QC_GPU_NOWHERE && buffer->size > 0) {
      memcpy(self->workspace->mirror + address, self->bases[i], buffer->size);
      if (!upload(self->shared->device, self->workspace, program->addresses[i], address,
                  buffer->size, error))
        return FALSE;
    }
  }
  return TRUE;
}

static QcExecutor *executor_clone(QcExecutor *executor, GError **error);

static QcExecutor *
executor_new(Shared *shared, gsize frames_size, GError **error)
{
  const QcGpuProgram *program = shared->program;
  Executor *self = g_new0(Executor, 1);
  g_autoptr(QcExecutor) executor = &self->parent;

  self->parent = (QcExecutor){.run = executor_run,
                              .clone = executor_clone,
                              .get_kernel_name = executor_get_kernel_name,
                              .free = executor_free};
  self->shared = g_atomic_rc_box_acquire(shared);
  self->bases = g_new0(gpointer, program->plan->buffers->len);
  self->uploaded = g_new0(guint8, program->plan->buffers->len);
  self->frames_size = frames_size;
  self->workspace =
      shared->device->new_workspace(shared->backend, program->memory_size + frames_size,
                                    program->mirror_size + frames_size, shared->constants, error);
  if (!self->workspace || !place_buffers(self, error))
    return NULL;
  if (frames_size > 0) {
    g_autoptr(GArray) segments =
        qc_gpu_schedule_frames(program, frames_size, shared->device->max_segment_macs);
    self->from_frames = make_ready(self, segments, error);
    if (!self->from_frames)
      return NULL;
  }
  self->whole = prepare_segments(self, FALSE, error);
  return self->whole ? g_steal_pointer(&executor) : NULL;
}

static QcExecutor *
executor_clone(QcExecutor *executor, GError **error)
{
  return executor_new(((Executor *)executor)->shared, 0, error);
}

QcExecutor *
qc_gpu_executor_new(QcBackend *backend, QcPlan *plan, guint threads, GError **error)
{
  QcGpuBackend *gpu = (QcGpuBackend *)backend;
  g_autoptr(Shared) shared = g_atomic_rc_box_new0(Shared);

  *shared = (Shared){.backend = g_object_ref(backend), .device = gpu->device, .threads = threads};
  shared->program = qc_gpu_program_new(backend, plan, error);
  if (!shared->program || !load_constants(shared, error) ||
      !qc_gpu_choose_variants(gpu, shared->program, shared->constants, error))
    return NULL;
  return executor_new(shared, 0, error);
}

/* Recordings hold addresses and sizes, so larger frames need everything anew. */
static gboolean
prepare_frames(QcExecutor *executor, const QcFrameRecipe *const *recipes)
{
  Executor *self = (Executor *)executor;
  gsize size = qc_gpu_measure_frames(self->shared->program, recipes);

  if (size == 0 || (self->refused_size > 0 && size >= self->refused_size))
    return FALSE;
  if (size <= self->frames_size)
    return TRUE;

  g_autoptr(GError) error = NULL;
  g_autoptr(QcExecutor) other = executor_new(self->shared, size, &error);
  if (!other) {
    g_debug("frames are scaled on the processor: %s", error->message);
    self->refused_size = size;
    return FALSE;
  }
  g_debug("frames are scaled on the device, from %zu bytes for a batch", size);

  Executor smaller = *self;
  *self = *(Executor *)other;
  self->refused_size = smaller.refused_size;
  *(Executor *)other = smaller;
  return TRUE;
}

static gboolean
run_frames(QcExecutor *executor, const QcFrameRecipe *const *recipes, const gpointer *outputs,
           GError **error)
{
  Executor *self = (Executor *)executor;
  const QcGpuProgram *program = self->shared->program;

  qc_gpu_pack_frames(program, recipes, self->workspace->mirror + program->mirror_size);
  for (guint i = 0; i < self->from_frames->len; i++)
    if (!run_segment(self, &g_array_index(self->from_frames, ReadySegment, i), error))
      return FALSE;
  give_outputs(self, outputs);
  return TRUE;
}

void
qc_gpu_frame_backend_init(QcFrameBackendInterface *interface)
{
  interface->prepare_frames = prepare_frames;
  interface->run_frames = run_frames;
}

/* Undoes what the kernel `extremes` does to the largest value. */
static float
decode_extreme(guint32 key)
{
  guint32 bits = key & 0x80000000U ? key & G_MAXINT32 : ~key;
  float value;

  memcpy(&value, &bits, sizeof value);
  return value;
}

void
qc_gpu_read_scan(QcExecutor *executor, guint probe, QcScan *scan)
{
  const Executor *self = (Executor *)executor;
  const QcGpuParameters *p = &self->shared->program->scans[2 * probe].parameters;
  const guint8 *results = self->workspace->mirror + p->y.address;
  const struct {
    guint32 inverted_min, max;
    gint64 sum;
  } *channels = (gconstpointer)(results + QC_GPU_SCAN_CHANNELS);

  memcpy(&scan->peak, results, sizeof scan->peak);
  scan->bins = (const guint32 *)(results + QC_GPU_SCAN_BINS);
  for (int c = 0; c < p->a.channels; c++)
    scan->channels[c] = (QcScanChannel){decode_extreme(~channels[c].inverted_min),
                                        decode_extreme(channels[c].max), channels[c].sum};
}
