/* Latency of one batch, from the caller's input to the caller's output. */
#include "model/qc-json.h"
#include "model/qc-model-private.h"
#include "model/qc-session-private.h"
#include "runtime/qc-dry-run.h"

#include <time.h>

#define WARM_UP_RUNS 3

typedef struct {
  QcRunner *runner;
  QcDryRun *dry_run;
  guint runs, run;
  double *step_times; /* by step, then by run */
  double last;
} Bench;

static double
now_ms(void)
{
  struct timespec time;

  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec * 1e3 + (double)time.tv_nsec / 1e6;
}

static int
compare_times(gconstpointer a, gconstpointer b)
{
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double
quantile(double *times, guint count, double share)
{
  qsort(times, count, sizeof(double), compare_times);
  return times[(guint)(share * (count - 1) + 0.5)];
}

static gboolean
time_step(int step, gpointer const *bases, gpointer user_data, GError **error)
{
  Bench *bench = user_data;
  double now = now_ms();

  if (step >= 0)
    bench->step_times[(gsize)step * bench->runs + bench->run] = now - bench->last;
  bench->last = now;
  return TRUE;
}

static gboolean
add_steps(Bench *bench, JsonBuilder *json, GError **error)
{
  const GArray *steps = bench->runner->plan->steps;
  QcExecutor *executor = bench->runner->executor;
  g_autofree double *times = g_new0(double, (gsize)steps->len * bench->runs);
  QcBackend *backend = bench->runner->engine->backend;
  g_autofree guint8 *on_host = qc_backend_list_host_steps(backend, bench->runner->plan);

  bench->step_times = times;
  for (bench->run = 0; bench->run < bench->runs; bench->run++)
    if (!qc_dry_run_execute(bench->dry_run, time_step, bench, error))
      return FALSE;

  qc_json_begin_array(json, "steps");
  for (guint i = 0; i < steps->len; i++) {
    const QcStep *step = &g_array_index(steps, QcStep, i);
    json_builder_begin_object(json);
    qc_json_set_text(json, "name", step->node ? step->node->name : "");
    qc_json_set_text(json, "kind", qc_step_kind_name(step->kind));
    qc_json_set_text(json, "kernel", executor->get_kernel_name(executor, i));
    qc_json_set_text(json, "runs_on", on_host[i] ? "cpu" : "gpu");
    qc_json_set_text(json, "precision",
                     step->n_inputs && step->inputs[0].dtype == QC_DTYPE_UINT8 ? "int8" : "float");
    qc_json_set_number(json, "ms", quantile(times + (gsize)i * bench->runs, bench->runs, 0.5));
    qc_json_set_int(json, "macs", qc_step_count_macs(step));
    json_builder_end_object(json);
  }
  json_builder_end_array(json);
  return TRUE;
}

static gboolean
add_totals(Bench *bench, JsonBuilder *json, GError **error)
{
  const GArray *steps = bench->runner->plan->steps;
  g_autofree double *times = g_new(double, bench->runs);
  gint64 macs = 0;

  for (int run = -WARM_UP_RUNS; run < (int)bench->runs; run++) {
    double start = now_ms();
    if (!qc_dry_run_execute(bench->dry_run, NULL, NULL, error))
      return FALSE;
    for (guint i = 0; bench->runner->tail && i < bench->runner->batch_size; i++) {
      g_autoptr(GPtrArray) results =
          qc_runner_finish(bench->runner, bench->dry_run->outputs, i, NULL, error);
      if (!results)
        return FALSE;
    }
    times[MAX(run, 0)] = now_ms() - start;
  }
  for (guint i = 0; i < steps->len; i++)
    macs += qc_step_count_macs(&g_array_index(steps, QcStep, i));

  qc_json_set_int(json, "runs", bench->runs);
  qc_json_set_number(json, "median_ms", quantile(times, bench->runs, 0.5));
  qc_json_set_number(json, "min_ms", times[0]);
  qc_json_set_number(json, "p90_ms", quantile(times, bench->runs, 0.9));
  qc_json_set_int(json, "macs", macs);
  return TRUE;
}

static char *
measure(QcSession *self, const QcShape *shapes, guint runs, gboolean profile, GError **error)
{
  QcEngine *engine = self->engine;
  g_autoptr(QcRunner) runner = qc_engine_borrow_batch(engine, shapes, self->batch_size, error);
  g_autoptr(QcDryRun) dry_run = runner ? qc_dry_run_new(runner, error) : NULL;

  if (!dry_run)
    return NULL;

  Bench bench = {.runner = runner, .dry_run = dry_run, .runs = runs};
  g_autoptr(JsonBuilder) json = json_builder_new();
  json_builder_begin_object(json);
  qc_json_set_text(json, "device", engine->device);
  qc_json_set_int(json, "threads", engine->threads);
  qc_json_set_int(json, "batch_size", runner->batch_size);
  if (!add_totals(&bench, json, error) || (profile && !add_steps(&bench, json, error)))
    return NULL;
  json_builder_end_object(json);
  return qc_json_to_text(json, FALSE);
}

/**
 * qc_session_benchmark:
 * @self: a session
 * @runs: how many to time, from 1 to 1,000,000
 * @profile: whether to time each step as well, in runs of their own
 * @error: return location for an error
 *
 * Returns: (transfer full): the JSON object that `qcore bench --json` prints
 */
char *
qc_session_benchmark(QcSession *self, guint runs, gboolean profile, GError **error)
{
  g_return_val_if_fail(QC_IS_SESSION(self), NULL);

  g_autofree QcShape *shapes = qc_model_choose_shapes(self->model, self->engine->graph, 0, error);
  if (!shapes)
    return NULL;
  char *result = measure(self, shapes, CLAMP(runs, 1, 1000000), profile, error);
  if (!result)
    g_prefix_error(error, "%s: ", self->model->name);
  return result;
}
