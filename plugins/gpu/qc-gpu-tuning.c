/* Chooses each step's variant, by timing them on the device. */
#include "qc-gpu-backend.h"

/* A short step is repeated for about this long, so that submitting it is a small part of the time.
 */
#define TRIAL_MICROSECONDS 400
#define MAX_REPEATS 16
/* The first round also warms each variant up. */
#define ROUNDS 4

typedef struct {
  const QcGpuDevice *device;
  QcGpuWorkspace *workspace;
} Bench;

/* Steps that agree in this have the same variants, and the same one is fastest. */
static char *
describe_work(const QcGpuVariant *variant)
{
  const QcGpuParameters *p = &variant->launches[variant->n_launches - 1].parameters;

  return g_strdup_printf("%s %d %d %d %d %d %d %d %d", qc_gpu_variant_get_name(variant),
                         p->n_pixels, p->n_chunks, p->groups.value, p->group_channels,
                         p->columns.kernel, p->columns.stride, p->a.alignment, p->y.element_size);
}

static gpointer
record_repeats(const Bench *bench, const QcGpuVariant *variant, gint64 repeats, GError **error)
{
  g_autoptr(GArray) commands = g_array_new(FALSE, FALSE, sizeof(QcGpuCommand));

  for (gint64 i = 0; i < repeats * variant->n_launches; i++) {
    QcGpuCommand command = {QC_GPU_LAUNCH, .launch = &variant->launches[i % variant->n_launches]};
    g_array_append_val(commands, command);
  }
  return bench->device->record(bench->workspace, commands, error);
}

static gboolean
time_replay(const Bench *bench, gpointer recording, gint64 *microseconds, GError **error)
{
  gint64 start = g_get_monotonic_time();
  gboolean done = recording && bench->device->replay(bench->workspace, recording, error);

  *microseconds = g_get_monotonic_time() - start;
  return done;
}

/* Variants take turns, so that a device whose clock is still rising favours none. */
static gboolean
find_fastest(const Bench *bench, const GArray *list, guint *fastest, GError **error)
{
  const QcGpuVariant *variants = (const QcGpuVariant *)list->data;
  g_autofree gpointer *recordings = g_new0(gpointer, list->len);
  gpointer once = record_repeats(bench, variants, 1, error);
  gint64 time, shortest = G_MAXINT64;

  for (int run = 0; run < 2; run++)
    if (!time_replay(bench, once, &time, error))
      return FALSE;

  gint64 repeats = CLAMP(TRIAL_MICROSECONDS / (time + 1), 1, MAX_REPEATS);
  for (guint trial = 0; trial < ROUNDS * list->len; trial++) {
    guint i = trial % list->len;
    if (!recordings[i])
      recordings[i] = record_repeats(bench, &variants[i], repeats, error);
    if (!time_replay(bench, recordings[i], &time, error))
      return FALSE;
    if (time < shortest) {
      shortest = time;
      *fastest = i;
    }
  }
  return TRUE;
}

gboolean
qc_gpu_choose_variants(QcGpuBackend *backend, QcGpuProgram *program,
                       const QcGpuWorkspace *constants, GError **error)
{
  g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&backend->choices_lock);
  Bench bench = {backend->device, NULL};
  gboolean done = TRUE;

  for (guint step = 0; done && step < program->plan->steps->len; step++) {
    const GArray *variants = program->variants[step];
    if (!variants || variants->len == 1)
      continue;

    g_autofree char *work = describe_work((const QcGpuVariant *)variants->data);
    gpointer known;
    if (backend->variant != QC_GPU_FASTEST) {
      program->choices[step] = backend->variant % variants->len;
    } else if (g_hash_table_lookup_extended(backend->choices, work, NULL, &known)) {
      program->choices[step] = GPOINTER_TO_UINT(known);
    } else {
      /* The trials' recordings go with a workspace of their own. What it holds does not matter. */
      if (!bench.workspace)
        bench.workspace = bench.device->new_workspace(&backend->parent, program->memory_size, 1,
                                                      constants, error);
      done = bench.workspace && find_fastest(&bench, variants, &program->choices[step], error);
      if (done)
        g_hash_table_insert(backend->choices, g_steal_pointer(&work),
                            GUINT_TO_POINTER(program->choices[step]));
    }
  }
  g_clear_pointer(&bench.workspace, bench.device->free_workspace);
  return done;
}
