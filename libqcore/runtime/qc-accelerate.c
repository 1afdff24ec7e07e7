/* The questions go from the cheapest to the dearest, so that a job that stays on the CPU pays
 * nothing noticeable for them. */
#include "runtime/qc-accelerate.h"

#include "base/qc-error.h"
#include "base/qc-registry.h"
#include "runtime/qc-dry-run.h"
#include "runtime/qc-lower.h"

/* Under this, the CPU is done in about the time that a GPU takes to launch the kernels. */
#define MIN_MACS 100000000
/* Each time that the host takes over, the device stands idle. */
#define MAX_ROUND_TRIPS 4
#define TIMED_ROUNDS 3

static gboolean
is_quantized(const QcGraph *graph)
{
  for (guint i = 0; i < graph->nodes->len; i++)
    if (((const QcNode *)graph->nodes->pdata[i])->op->kind == QC_OP_QUANTIZE)
      return TRUE;
  return FALSE;
}

/* NULL if a size other than the batch's is free: each new size would need a new upload. */
static QcShape *
fixed_shapes(const QcGraph *graph)
{
  g_autofree QcShape *shapes = g_new0(QcShape, graph->inputs->len);

  for (guint port = 0; port < graph->inputs->len; port++) {
    shapes[port] = ((const QcValue *)graph->inputs->pdata[port])->shape;
    shapes[port].dims[0] = MAX(shapes[port].dims[0], 1);
    if (!qc_shape_is_static(&shapes[port]))
      return NULL;
  }
  return g_steal_pointer(&shapes);
}

/* Float convolutions on the device would make the result depend on the choice. */
static gboolean
suits(const QcPlan *plan, QcBackend *backend)
{
  g_autofree guint8 *on_host = qc_backend_list_host_steps(backend, plan);
  gint64 macs = 0, round_trips = 0;

  for (guint i = 0; i < plan->steps->len; i++) {
    const QcStep *step = &g_array_index(plan->steps, QcStep, i);
    if (!on_host[i] && qc_step_count_macs(step) > 0 && step->inputs[0].dtype != QC_DTYPE_UINT8)
      return FALSE;
    macs += qc_step_count_macs(step);
    round_trips += !on_host[i] && (i == 0 || on_host[i - 1]);
  }
  return macs >= MIN_MACS && round_trips <= MAX_ROUND_TRIPS;
}

/* Nobody asked for this device, so it must first show that it gives the CPU's bytes. */
static gboolean
agrees(QcDryRun *gpu, QcDryRun *cpu, GError **error)
{
  if (!qc_dry_run_execute(gpu, NULL, NULL, error) || !qc_dry_run_execute(cpu, NULL, NULL, error))
    return FALSE;
  for (guint port = 0; port < cpu->outputs->len; port++)
    if (!g_bytes_equal(qc_tensor_get_bytes(gpu->outputs->pdata[port]),
                       qc_tensor_get_bytes(cpu->outputs->pdata[port])))
      return qc_fail(error, QC_ERROR_MISMATCH, "its results differ from the CPU's");
  return TRUE;
}

/* Lowers `shortest`, in microseconds, to the time of one run. */
static gboolean
time_run(QcDryRun *run, gint64 *shortest, GError **error)
{
  gint64 start = g_get_monotonic_time();
  gboolean done = qc_dry_run_execute(run, NULL, NULL, error);
  gint64 time = g_get_monotonic_time() - start;

  *shortest = MIN(*shortest, time);
  return done;
}

/* Both have run before, so they are warm. They take turns, so that other load slows both. */
static gboolean
is_faster(QcDryRun *gpu, QcDryRun *cpu, GError **error)
{
  gint64 gpu_time = G_MAXINT64, cpu_time = G_MAXINT64;

  for (int round = 0; round < TIMED_ROUNDS; round++)
    if (!time_run(gpu, &gpu_time, error) || !time_run(cpu, &cpu_time, error))
      return FALSE;
  if (gpu_time >= cpu_time)
    return qc_fail(error, QC_ERROR_UNSUPPORTED, "it takes %.2f ms, and the CPU %.2f ms",
                   (double)gpu_time / 1000, (double)cpu_time / 1000);
  return TRUE;
}

static gboolean
beats(QcEngine *gpu, QcEngine *cpu, const QcShape *shapes, GError **error)
{
  g_autoptr(QcRunner) gpu_runner = qc_engine_borrow(gpu, shapes, error);
  g_autoptr(QcRunner) cpu_runner = gpu_runner ? qc_engine_borrow(cpu, shapes, error) : NULL;
  g_autoptr(QcDryRun) gpu_run = cpu_runner ? qc_dry_run_new(gpu_runner, error) : NULL;
  g_autoptr(QcDryRun) cpu_run = gpu_run ? qc_dry_run_new(cpu_runner, error) : NULL;

  return cpu_run && agrees(gpu_run, cpu_run, error) && is_faster(gpu_run, cpu_run, error);
}

static QcEngine *
try_backend(QcEngine *cpu, QcBackend *backend, const QcShape *shapes, GError **error)
{
  QcBackendClass *klass = QC_BACKEND_GET_CLASS(backend);

  if (!klass->may_have_hardware || !klass->may_have_hardware(backend))
    return NULL;

  g_autoptr(QcPlan) plan = qc_lower(cpu->graph, shapes, NULL, error);
  g_autoptr(QcEngine) gpu = plan && suits(plan, backend)
                                ? qc_engine_open(cpu->graph, backend, cpu->threads, NULL, error)
                                : NULL;
  if (!gpu || (klass->is_accelerator && !klass->is_accelerator(backend)))
    return NULL;
  return beats(gpu, cpu, shapes, error) ? g_steal_pointer(&gpu) : NULL;
}

QcEngine *
qc_engine_accelerate(QcEngine *cpu)
{
  /* Statistics are the same to the bit only where the float kernels are. */
  g_autofree QcShape *shapes =
      !cpu->observed && is_quantized(cpu->graph) ? fixed_shapes(cpu->graph) : NULL;
  g_auto(GStrv) names = shapes ? qc_registry_list(QC_TYPE_BACKEND) : NULL;
  QcEngine *gpu = NULL;

  for (char **name = names; names && *name && !gpu; name++) {
    g_autoptr(GError) error = NULL;
    g_autoptr(QcBackend) backend = (QcBackend *)qc_registry_create(QC_TYPE_BACKEND, *name, NULL);
    gpu = try_backend(cpu, backend, shapes, &error);
    if (error)
      g_debug("auto passes over %s: %s", *name, error->message);
  }
  return gpu;
}
