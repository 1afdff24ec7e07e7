/* Device memory, a pinned mirror, and a stream that replays graphs. They are built node by node,
 * since stream capture can break, and be broken by, an application that uses CUDA too. */
#include "qc-cuda.h"

typedef struct {
  QcGpuWorkspace parent;
  const QcCudaBackend *backend;
  QcCudaAddress memory, constants;
  QcCudaStream stream;
  QcCudaEvent done;  /* waiting for the stream itself would spin */
  GPtrArray *graphs; /* QcCudaGraphExec */
} Workspace;

static void
drop_mirror(QcGpuWorkspace *workspace)
{
  const Workspace *self = (Workspace *)workspace;
  g_auto(QcCudaScope) scope = qc_cuda_enter(self->backend, NULL);

  for (guint i = 0; i < self->graphs->len; i++)
    QC_CUDA_DO(self->backend, cuGraphExecDestroy, self->graphs->pdata[i]);
  g_ptr_array_set_size(self->graphs, 0);
  if (workspace->mirror)
    QC_CUDA_DO(self->backend, cuMemFreeHost, g_steal_pointer(&workspace->mirror));
}

static void
free_workspace(QcGpuWorkspace *workspace)
{
  Workspace *self = (Workspace *)workspace;
  g_auto(QcCudaScope) scope = qc_cuda_enter(self->backend, NULL);

  drop_mirror(workspace);
  if (self->done)
    QC_CUDA_DO(self->backend, cuEventDestroy_v2, self->done);
  if (self->stream)
    QC_CUDA_DO(self->backend, cuStreamDestroy_v2, self->stream);
  if (self->memory)
    QC_CUDA_DO(self->backend, cuMemFree_v2, self->memory);
  g_ptr_array_unref(self->graphs);
  g_free(self);
}

static QcGpuWorkspace *
new_workspace(QcBackend *parent, gsize size, gsize mirror_size, const QcGpuWorkspace *constants,
              GError **error)
{
  const QcCudaBackend *backend = QC_CUDA_BACKEND(parent);
  g_auto(QcCudaScope) scope = qc_cuda_enter(backend, error);
  Workspace *self = g_new0(Workspace, 1);

  self->backend = backend;
  self->constants = constants ? ((const Workspace *)constants)->memory : 0;
  self->graphs = g_ptr_array_new();
  if (scope.backend && QC_CUDA_TRY(backend, cuMemAlloc_v2, &self->memory, size) &&
      QC_CUDA_TRY(backend, cuMemHostAlloc, (void **)&self->parent.mirror, mirror_size, 0) &&
      QC_CUDA_TRY(backend, cuStreamCreate, &self->stream, QC_CUDA_STREAM_NON_BLOCKING) &&
      QC_CUDA_TRY(backend, cuEventCreate, &self->done,
                  QC_CUDA_EVENT_BLOCKING_SYNC | QC_CUDA_EVENT_DISABLE_TIMING))
    return &self->parent;
  free_workspace(&self->parent);
  return NULL;
}

/* Adds a node that waits for `*last`, if that is set, and takes its place. */
static gboolean
add_node(Workspace *self, QcCudaGraph graph, const QcGpuCommand *command, QcCudaNode *last,
         GError **error)
{
  const QcCudaBackend *backend = self->backend;
  QcCudaNode previous = *last;
  const QcCudaNode *dependencies = previous ? &previous : NULL;
  gsize n_dependencies = previous ? 1 : 0;

  if (command->action == QC_GPU_LAUNCH) {
    int kernel = command->launch->kernel;
    void *arguments[] = {(void *)&command->launch->parameters, &self->memory, &self->constants};
    QcCudaLaunch launch = {.function = backend->kernels[kernel][command->launch->ending],
                           .grid = {command->launch->parameters.n_blocks, 1, 1},
                           .block = {QC_CUDA_THREADS(kernel), 1, 1},
                           .arguments = arguments};
    return QC_CUDA_TRY(backend, cuGraphAddKernelNode, last, graph, dependencies, n_dependencies,
                       (gconstpointer)&launch);
  }

  QcCudaCopyEnd host = {.memory_type = QC_CUDA_MEMORY_HOST,
                        .host = self->parent.mirror + command->mirror_address};
  QcCudaCopyEnd device = {.memory_type = QC_CUDA_MEMORY_DEVICE,
                          .device = self->memory + command->address};
  gboolean up = command->action == QC_GPU_UPLOAD;
  QcCudaCopy copy = {.from = up ? host : device,
                     .to = up ? device : host,
                     .width = command->size,
                     .height = 1,
                     .depth = 1};
  return QC_CUDA_TRY(backend, cuGraphAddMemcpyNode, last, graph, dependencies, n_dependencies,
                     (gconstpointer)&copy, backend->context);
}

/* May set `graph` although it fails. */
static gboolean
build_graph(Workspace *self, const GArray *commands, QcCudaGraph *graph, GError **error)
{
  QcCudaNode last = NULL;

  if (!QC_CUDA_TRY(self->backend, cuGraphCreate, graph, 0))
    return FALSE;
  for (guint i = 0; i < commands->len; i++)
    if (!add_node(self, *graph, &g_array_index(commands, QcGpuCommand, i), &last, error))
      return FALSE;
  return TRUE;
}

static gpointer
record(QcGpuWorkspace *workspace, const GArray *commands, GError **error)
{
  Workspace *self = (Workspace *)workspace;
  g_auto(QcCudaScope) scope = qc_cuda_enter(self->backend, error);
  QcCudaGraph graph = NULL;
  QcCudaGraphExec ready = NULL;
  gboolean done = scope.backend && build_graph(self, commands, &graph, error) &&
                  QC_CUDA_TRY(self->backend, cuGraphInstantiateWithFlags, &ready, graph, 0);

  if (graph)
    QC_CUDA_DO(self->backend, cuGraphDestroy, graph);
  if (!done)
    return NULL;
  g_ptr_array_add(self->graphs, ready);
  return ready;
}

static gboolean
replay(QcGpuWorkspace *workspace, gpointer recording, GError **error)
{
  const Workspace *self = (Workspace *)workspace;
  g_auto(QcCudaScope) scope = qc_cuda_enter(self->backend, error);

  return scope.backend && QC_CUDA_TRY(self->backend, cuGraphLaunch, recording, self->stream) &&
         QC_CUDA_TRY(self->backend, cuEventRecord, self->done, self->stream) &&
         QC_CUDA_TRY(self->backend, cuEventSynchronize, self->done);
}

const QcGpuDevice qc_cuda_device = {
    .new_workspace = new_workspace,
    .record = record,
    .replay = replay,
    .drop_mirror = drop_mirror,
    .free_workspace = free_workspace,
};
