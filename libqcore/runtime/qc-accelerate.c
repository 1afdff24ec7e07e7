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

static GPtrArray *
run_on_noise(QcEngine *engine, const QcShape *shapes, GError **error)
{
  g_autoptr(QcRunner) runner = qc_engine_borrow(engine, shapes, error);
  g_autoptr(QcDryRun) run = runner ? qc_dry_run_new(runner, error) : NULL;

  return run && qc_dry_run_execute(run, NULL, NULL, error) ? g_ptr_array_ref(run->outputs) : NULL;
}

/* Nobody asked for this device, so it must first show that it gives the CPU's bytes. */
static gboolean
agrees(QcEngine *gpu, QcEngine *cpu, const QcShape *shapes, GError **error)
{
  g_autoptr(GPtrArray) actual = run_on_noise(gpu, shapes, error);
  g_autoptr(GPtrArray) expected = actual ? run_on_noise(cpu, shapes, error) : NULL;

  for (guint port = 0; expected && port < expected->len; port++)
    if (!g_bytes_equal(qc_tensor_get_bytes(actual->pdata[port]),
                       qc_tensor_get_bytes(expected->pdata[port])))
      return qc_fail(error, QC_ERROR_MISMATCH, "its results differ from the CPU's");
  return expected != NULL;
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
  return agrees(gpu, cpu, shapes, error) ? g_steal_pointer(&gpu) : NULL;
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
