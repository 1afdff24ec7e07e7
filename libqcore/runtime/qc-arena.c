/* Memory planning: buffers that are never live together share bytes. */
#include "base/qc-limits.h"
#include "runtime/qc-lower.h"

/* Largest first packs best, but compares every pair. Longer plans are placed in running order. */
#define MAX_BUFFERS_BY_SIZE 8192

typedef struct {
  QcBuffer *buffer;
  gsize size;
  int first_step, last_step;
} Lifetime;

static void
touch(Lifetime *lifetimes, const QcView *views, guint n_views, int first_step, int last_step)
{
  for (guint i = 0; i < n_views; i++) {
    if (views[i].dtype != QC_DTYPE_UNKNOWN) {
      Lifetime *lifetime = &lifetimes[views[i].buffer];
      lifetime->first_step = MIN(lifetime->first_step, first_step);
      lifetime->last_step = MAX(lifetime->last_step, last_step);
    }
  }
}

static Lifetime *
find_lifetimes(QcPlan *plan)
{
  Lifetime *lifetimes = g_new(Lifetime, plan->buffers->len);

  for (guint i = 0; i < plan->buffers->len; i++) {
    QcBuffer *buffer = &g_array_index(plan->buffers, QcBuffer, i);
    gsize blocks = (buffer->size + QC_ARENA_ALIGNMENT - 1) / QC_ARENA_ALIGNMENT;
    lifetimes[i] = (Lifetime){
        buffer, buffer->kind == QC_BUFFER_ARENA ? blocks * QC_ARENA_ALIGNMENT : 0, G_MAXINT, -1};
  }
  for (guint i = 0; i < plan->steps->len; i++) {
    const QcStep *step = &g_array_index(plan->steps, QcStep, i);
    QcStepGroup group = qc_plan_find_group(plan, i);
    touch(lifetimes, step->inputs, step->n_inputs, group.first_step, group.last_step);
    touch(lifetimes, step->outputs, step->n_outputs, group.first_step, group.last_step);
  }
  for (guint i = 0; i < plan->probes->len; i++) {
    const QcProbe *probe = &g_array_index(plan->probes, QcProbe, i);
    touch(lifetimes, &probe->view, 1, probe->step, probe->step);
  }
  return lifetimes;
}

static int
compare_largest_first(gconstpointer a, gconstpointer b)
{
  const Lifetime *first = a, *second = b;

  if (first->size != second->size)
    return first->size > second->size ? -1 : 1;
  return first->buffer < second->buffer ? -1 : 1;
}

static int
compare_earliest_first(gconstpointer a, gconstpointer b)
{
  const Lifetime *first = a, *second = b;

  if (first->first_step != second->first_step)
    return first->first_step < second->first_step ? -1 : 1;
  return compare_largest_first(a, b);
}

static void
forget_before(GPtrArray *placed, int step)
{
  guint kept = 0;

  for (guint i = 0; i < placed->len; i++)
    if (((Lifetime *)placed->pdata[i])->last_step >= step)
      placed->pdata[kept++] = placed->pdata[i];
  g_ptr_array_set_size(placed, (int)kept);
}

/* Takes the lowest gap, which keeps the bytes in use few and warm. `placed` is sorted by offset. */
static void
place(GPtrArray *placed, Lifetime *lifetime)
{
  gsize offset = 0;
  guint position = 0;

  for (guint i = 0; i < placed->len; i++) {
    const Lifetime *other = placed->pdata[i];
    gsize start = other->buffer->arena_offset;
    if (start >= offset + lifetime->size)
      break;
    if (other->first_step <= lifetime->last_step && lifetime->first_step <= other->last_step)
      offset = MAX(offset, start + other->size);
  }
  while (position < placed->len &&
         ((Lifetime *)placed->pdata[position])->buffer->arena_offset <= offset)
    position++;
  lifetime->buffer->arena_offset = offset;
  g_ptr_array_insert(placed, position, lifetime);
}

gboolean
qc_plan_lay_out_arena(QcPlan *plan, GError **error)
{
  g_autofree Lifetime *lifetimes = find_lifetimes(plan);
  g_autoptr(GPtrArray) placed = g_ptr_array_new();
  gboolean by_size = plan->buffers->len <= MAX_BUFFERS_BY_SIZE;

  qsort(lifetimes, plan->buffers->len, sizeof(Lifetime),
        by_size ? compare_largest_first : compare_earliest_first);
  for (guint i = 0; i < plan->buffers->len; i++) {
    if (lifetimes[i].size == 0)
      continue;
    if (!by_size)
      forget_before(placed, lifetimes[i].first_step);
    place(placed, &lifetimes[i]);
    plan->arena_size = MAX(plan->arena_size, lifetimes[i].buffer->arena_offset + lifetimes[i].size);
  }
  if (plan->arena_size > QC_MAX_ARENA_BYTES)
    return qc_fail(error, QC_ERROR_LIMIT, "the activations need %zu bytes; the limit is 16 GiB",
                   plan->arena_size);
  return TRUE;
}
