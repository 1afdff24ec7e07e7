#include "cpu/qc-cpu-memory.h"

#include "base/qc-error.h"
#include "cpu/qc-cpu-kernels.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#define HUGE_PAGE (2 << 20)
#define FIRST_CHUNK (256 << 10)

/* With the slack, or 0 on overflow. */
static gsize
count_bytes(gsize count, gsize size)
{
  gsize bytes;

  if (!g_size_checked_mul(&bytes, count, size) || bytes > G_MAXSSIZE / 2)
    return 0;
  return qc_round_up(bytes + QC_CPU_SLACK, QC_ARENA_ALIGNMENT);
}

/* Huge pages save faults at the start and TLB misses later, and spread evenly over the cache. */
static gpointer
reserve(gsize bytes)
{
  gboolean huge = bytes >= HUGE_PAGE / 4;
  gpointer block;

  if (huge)
    bytes = qc_round_up(bytes, HUGE_PAGE);
  if (posix_memalign(&block, huge ? HUGE_PAGE : QC_ARENA_ALIGNMENT, bytes) != 0)
    return NULL;
#ifdef MADV_HUGEPAGE
  if (huge)
    madvise(block, bytes, MADV_HUGEPAGE);
#endif
  return block;
}

gpointer
qc_cpu_alloc(gsize count, gsize size, GError **error)
{
  gsize bytes = count_bytes(count, size);
  gpointer block = bytes ? reserve(bytes) : NULL;

  if (block)
    return memset(block, 0, bytes);
  g_set_error(error, QC_ERROR, QC_ERROR_LIMIT, "cannot allocate %.0f MB of memory to run the model",
              (double)count * (double)size / 1e6);
  return NULL;
}

/* Chunks double, and the pages that are never handed out are never touched. */
static gboolean
grow(QcCpuHeap *self, gsize bytes)
{
  gsize usual = self->total ? qc_round_up(self->total, HUGE_PAGE) : FIRST_CHUNK;
  gsize size = MAX(bytes, usual);
  gpointer chunk = reserve(size);

  if (chunk)
    *self = (QcCpuHeap){g_slist_prepend(self->chunks, chunk), chunk, size, self->total + size};
  return chunk != NULL;
}

gpointer
qc_cpu_heap_alloc(QcCpuHeap *self, gsize count, gsize size)
{
  gsize bytes = count_bytes(count, size);

  if (!bytes || (bytes > self->left && !grow(self, bytes)))
    return NULL;
  self->next += bytes;
  self->left -= bytes;
  return memset(self->next - bytes, 0, bytes);
}

void
qc_cpu_heap_clear(QcCpuHeap *self)
{
  g_slist_free_full(self->chunks, free);
  *self = (QcCpuHeap){0};
}

/* The list only grows, so it needs no lock, which a forked child could find taken. */
static QcCpuWorkspace *
claim_workspace(QcCpuWorkspaces *self)
{
  QcCpuWorkspace *workspace;

  for (workspace = self->first; workspace; workspace = workspace->next)
    if (!atomic_exchange(&workspace->lent, TRUE))
      return workspace;
  workspace = g_new0(QcCpuWorkspace, 1);
  workspace->lent = TRUE;
  do
    workspace->next = self->first;
  while (!atomic_compare_exchange_weak(&self->first, &workspace->next, workspace));
  return workspace;
}

QcCpuWorkspace *
qc_cpu_workspaces_take(QcCpuWorkspaces *self, gsize size, GError **error)
{
  QcCpuWorkspace *workspace = claim_workspace(self);

  if (workspace->size >= size)
    return workspace;
  free(workspace->data);
  workspace->data = qc_cpu_alloc(size, 1, error);
  workspace->size = workspace->data ? size : 0;
  if (workspace->data)
    return workspace;
  qc_cpu_workspace_give_back(workspace);
  return NULL;
}

void
qc_cpu_workspace_give_back(QcCpuWorkspace *workspace)
{
  workspace->lent = FALSE;
}

void
qc_cpu_workspaces_clear(QcCpuWorkspaces *self)
{
  for (QcCpuWorkspace *workspace = self->first, *next; workspace; workspace = next) {
    next = workspace->next;
    free(workspace->data);
    g_free(workspace);
  }
  self->first = NULL;
}
