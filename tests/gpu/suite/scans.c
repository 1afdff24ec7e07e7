/* Statistics that a device gathers, against their definition worked out in double. */
#include "calibrate/qc-scan-kernels.h"
#include "suite.h"

#include <math.h>
#include <string.h>

/* No steps: a probe on the input. */
static QcPlan *
make_plan(void)
{
  QcPlan *plan = qc_plan_new(NULL);
  int n_columns = random_between(0, 1) ? random_between(1, 4) : random_between(5, 300);
  int n_rows = random_between(1, 30000 / n_columns), stride = n_columns + random_between(0, 1) * 3;
  QcBuffer buffer = {.kind = QC_BUFFER_INPUT, .size = sizeof(float) * n_rows * stride};
  QcProbe probe = {NULL, -1, {0, QC_DTYPE_FLOAT32, 0, {2, {n_rows, n_columns}}, {stride, 1}}};

  g_array_append_val(plan->buffers, buffer);
  g_array_append_val(plan->probes, probe);
  return plan;
}

/* Often of one sign, so that sums outgrow 32 bits. */
static float *
make_values(gsize count)
{
  float *values = g_new(float, count);
  int exponent = random_between(-120, 100), low = random_between(-1, 0) * 999999;
  int high = low && random_between(0, 1) ? 0 : 999999;

  for (gsize i = 0; i < count; i++)
    values[i] = random_between(0, 3) ? ldexpf((float)random_between(low, high), exponent) : 0;
  return values;
}

static gboolean
is_right(const QcScan *scan, const QcView *view, const float *values)
{
  g_autofree guint32 *bins = g_new0(guint32, QC_N_BINS);
  int exponent = MAX(ilogbf(scan->peak) - 12, QC_MIN_EXPONENT);
  float peak = 0;

  for (gint64 column = 0; column < view->shape.dims[1]; column++) {
    QcScanChannel expected = {INFINITY, -INFINITY, 0};
    for (gint64 row = 0; row < view->shape.dims[0]; row++) {
      float x = values[row * view->strides[0] + column];
      if (fabsf(x) > scan->peak)
        return FALSE;
      expected.min = MIN(expected.min, x);
      expected.max = MAX(expected.max, x);
      expected.sum += (gint64)floor(ldexp(x, QC_FINE_BITS - exponent));
      bins[(int)floor(ldexp(x, -exponent)) + QC_ZERO_BIN] += x != 0;
      peak = MAX(peak, fabsf(x));
    }
    const QcScanChannel *actual = &scan->channels[column];
    if (actual->min != expected.min || actual->max != expected.max || actual->sum != expected.sum)
      return FALSE;
  }
  return peak == scan->peak && memcmp(bins, scan->bins, QC_N_BINS * sizeof *bins) == 0;
}

static gboolean
case_conforms(void)
{
  g_autoptr(QcPlan) plan = make_plan();
  g_autoptr(QcExecutor) executor = prepare(tested, plan, 1);
  const QcView *view = &g_array_index(plan->probes, QcProbe, 0).view;
  g_autofree QcScanChannel *channels = g_new(QcScanChannel, view->shape.dims[1]);
  QcScan scan = {.channels = channels};

  /* Twice, since nothing of one run may reach the next. */
  for (int run = 0; run < 2; run++) {
    g_autofree float *values = make_values(view->shape.dims[0] * view->strides[0]);
    g_assert_true(executor->run(executor, (gconstpointer[]){values}, NULL, NULL, NULL, NULL));
    QC_BACKEND_GET_CLASS(tested)->read_scan(executor, 0, &scan);
    if (!is_right(&scan, view, values))
      return FALSE;
  }
  return TRUE;
}

void
test_scans(void)
{
  if (!QC_BACKEND_GET_CLASS(tested)->read_scan) {
    g_test_skip("the backend leaves statistics to the CPU");
    return;
  }
  for (guint seed = 1; seed <= count_cases() && !g_test_failed(); seed++) {
    random_seed(seed);
    if (!case_conforms())
      g_test_fail_printf("the statistics of seed %u are wrong", seed);
  }
}
