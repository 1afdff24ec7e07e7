/* Device memory, a pinned mirror, and a stream whose commands are captured as graphs. */
#include "qc-cuda.h"

typedef struct {
  QcGpuWorkspace parent;
  const QcCudaBackend *backend;
  QcCudaAddress memory, constants;
  QcCudaStream stream;
  GPtrArray *graphs; /* QcCudaGraphExec */
} Workspace;

static void
drop_mirror(QcGpuWorkspace *workspace)
{
  const Workspace *self = (Workspace *)workspace;
  g_autoptr(QcCudaScope) scope = qc_cuda_enter(self->backend, NULL);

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
  g_autoptr(QcCudaScope) scope = qc_cuda_enter(self->backend, NULL);

  drop_mirror(workspace);
  if (self->stream)
    QC_CUDA_DO(self->backend, cuStreamDestroy_v2, self->stream);
  if (self->memory)
    QC_CUDA_DO(self->backend, cuMemFree_v2, self->memory);
  g_ptr_array_unref(self->graphs);
  g_free(self);
}

static QcGpuWorkspace *
new_workspace(QcBackend *parent, gsize size, const QcGpuWorkspace *constants, GError **error)
{
  const QcCudaBackend *backend = QC_CUDA_BACKEND(parent);
  g_autoptr(QcCudaScope) scope = qc_cuda_enter(backend, error);
  Workspace *self = g_new0(Workspace, 1);

  self->backend = backend;
  self->constants = constants ? ((const Workspace *)constants)->memory : 0;
  self->graphs = g_ptr_array_new();
  if (scope && QC_CUDA_TRY(backend, cuMemAlloc_v2, &self->memory, size) &&
      QC_CUDA_TRY(backend, cuMemHostAlloc, (void **)&self->parent.mirror, size, 0) &&
      QC_CUDA_TRY(backend, cuStreamCreate, &self->stream, QC_CUDA_STREAM_NON_BLOCKING))
    return &self->parent;
  free_workspace(&self->parent);
  return NULL;
}

/* Only the dp4a kernel sums the pixels, which weights with zero points need. */
static int
choose_kernel(const QcCudaBackend *backend, const QcGpuLaunch *launch)
{
  gboolean symmetric = launch->parameters.weight_zero_points == QC_GPU_ABSENT;

  return launch->kernel == QC_GPU_GEMM && symmetric && !backend->dp4a_only ? QC_CUDA_GEMM_WMMA
                                                                           : launch->kernel;
}

static gboolean
enqueue(Workspace *self, const QcGpuCommand *command, GError **error)
{
  const QcCudaBackend *backend = self->backend;
  const QcGpuLaunch *launch = command->launch;
  QcCudaAddress device = self->memory + command->address;
  guint8 *host = self->parent.mirror + command->address;

  if (command->action == QC_GPU_UPLOAD)
    return QC_CUDA_TRY(backend, cuMemcpyHtoDAsync_v2, device, host, command->size, self->stream);
  if (command->action == QC_GPU_DOWNLOAD)
    return QC_CUDA_TRY(backend, cuMemcpyDtoHAsync_v2, host, device, command->size, self->stream);

  void *arguments[] = {(void *)&launch->parameters, &self->memory, &self->constants};
  return QC_CUDA_TRY(backend, cuLaunchKernel, backend->kernels[choose_kernel(backend, launch)],
                     launch->parameters.n_blocks, 1, 1, QC_GPU_BLOCK, 1, 1, 0, self->stream,
                     arguments, NULL);
}

/* May set `graph` although it fails. */
static gboolean
capture(Workspace *self, const GArray *commands, QcCudaGraph *graph, GError **error)
{
  const QcCudaBackend *backend = self->backend;

  if (!QC_CUDA_TRY(backend, cuStreamBeginCapture_v2, self->stream, QC_CUDA_CAPTURE_THREAD_LOCAL))
    return FALSE;
  for (guint i = 0; i < commands->len; i++) {
    if (!enqueue(self, &g_array_index(commands, QcGpuCommand, i), error)) {
      QC_CUDA_DO(backend, cuStreamEndCapture, self->stream, graph);
      return FALSE;
    }
  }
  return QC_CUDA_TRY(backend, cuStreamEndCapture, self->stream, graph);
}

static gpointer
record(QcGpuWorkspace *workspace, const GArray *commands, GError **error)
{
  Workspace *self = (Workspace *)workspace;
  g_autoptr(QcCudaScope) scope = qc_cuda_enter(self->backend, error);
  QcCudaGraph graph = NULL;
  QcCudaGraphExec ready = NULL;
  gboolean done = scope && capture(self, commands, &graph, error) &&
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
  g_autoptr(QcCudaScope) scope = qc_cuda_enter(self->backend, error);

  return scope && QC_CUDA_TRY(self->backend, cuGraphLaunch, recording, self->stream) &&
         QC_CUDA_TRY(self->backend, cuStreamSynchronize, self->stream);
}

static const char *
name_gemm(QcBackend *backend, const QcGpuLaunch *launch)
{
  return choose_kernel(QC_CUDA_BACKEND(backend), launch) == QC_GPU_GEMM ? "gemm-dp4a" : "gemm-wmma";
}

const QcGpuDevice qc_cuda_device = {
    .new_workspace = new_workspace,
    .record = record,
    .replay = replay,
    .drop_mirror = drop_mirror,
    .free_workspace = free_workspace,
    .name_gemm = name_gemm,
};
