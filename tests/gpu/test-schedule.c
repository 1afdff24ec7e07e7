/* Segments, the mirror and the choice of variants, which need no device. */
#include "../cpu/cases.h"
#include "qc-gpu-backend.h"
#include "qc-gpu-launch.h"

#define TEST_TYPE_GPU (test_gpu_get_type())
G_DECLARE_FINAL_TYPE(TestGpu, test_gpu, TEST, GPU, QcBackend)

struct _TestGpu {
  QcGpuBackend parent;
};

G_DEFINE_FINAL_TYPE(TestGpu, test_gpu, QC_TYPE_BACKEND)

/* A device on which a recording takes time, unless it splits the depth this often. */
static int fastest_splits, n_replays;

static QcGpuWorkspace *
new_workspace(QcBackend *backend, gsize size, gsize mirror_size, const QcGpuWorkspace *constants,
              GError **error)
{
  return g_new0(QcGpuWorkspace, 1);
}

static gpointer
record(QcGpuWorkspace *workspace, const GArray *commands, GError **error)
{
  return (gpointer)g_array_index(commands, QcGpuCommand, commands->len - 1).launch;
}

static gboolean
replay(QcGpuWorkspace *workspace, gpointer recording, GError **error)
{
  if (((const QcGpuLaunch *)recording)->parameters.splits.value != fastest_splits)
    g_usleep(5000);
  n_replays++;
  return TRUE;
}

static void
free_workspace(QcGpuWorkspace *workspace)
{
  g_free(workspace);
}

static const QcGpuDevice device = {new_workspace, record, replay, .free_workspace = free_workspace};

static void
test_gpu_finalize(GObject *object)
{
  qc_gpu_backend_clear((QcGpuBackend *)object);
  G_OBJECT_CLASS(test_gpu_parent_class)->finalize(object);
}

static void
test_gpu_class_init(TestGpuClass *klass)
{
  G_OBJECT_CLASS(klass)->finalize = test_gpu_finalize;
  qc_gpu_backend_class_init(QC_BACKEND_CLASS(klass));
}

static void
test_gpu_init(TestGpu *self)
{
  qc_gpu_backend_init(&self->parent, &device);
  self->parent.gemm_name = "gemm";
}

static QcGpuProgram *
make_program(CaseMaker *make, guint seed)
{
  g_autoptr(QcBackend) gpu = g_object_new(TEST_TYPE_GPU, NULL);
  g_autoptr(QcPlan) plan = qc_plan_new(NULL);

  random_seed(seed);
  make(plan, QC_DTYPE_UINT8);
  return qc_gpu_program_new(gpu, plan, NULL);
}

static void
test_long_work_is_cut(void)
{
  const gint64 limit = 100000;

  for (guint seed = 1; seed <= 50; seed++) {
    g_autoptr(QcGpuProgram) program = make_program(make_chain, seed);
    g_autofree guint8 *uploaded = g_new0(guint8, program->plan->buffers->len);
    g_autoptr(GArray) whole = qc_gpu_schedule(program, FALSE, 0, uploaded);
    g_autoptr(GArray) cut = qc_gpu_schedule(program, FALSE, limit, uploaded);
    guint step = 0;

    g_assert_cmpuint(whole->len, ==, 1);
    for (guint i = 0; i < cut->len; i++) {
      gint64 total = 0, largest = 0;
      for (; step < g_array_index(cut, QcGpuSegment, i).end_step; step++) {
        gint64 macs = qc_step_count_macs(&g_array_index(program->plan->steps, QcStep, step));
        total += macs;
        largest = MAX(largest, macs);
      }
      g_assert_cmpint(total, <=, MAX(limit, largest));
    }
    g_assert_cmpuint(step, ==, program->plan->steps->len);
  }
}

static void
test_the_mirror_leaves_out_the_arena(void)
{
  g_autoptr(QcGpuProgram) program = make_program(make_chain, 1);

  g_assert_cmpuint(program->mirror_size, <,
                   program->scratch_address - program->plan->arena_size / 2);
}

static QcGpuProgram *
make_deep_product(void)
{
  for (guint seed = 1;; seed++) {
    g_autoptr(QcGpuProgram) program = make_program(make_conv, seed);
    if (program->variants[0]->len > 3)
      return g_steal_pointer(&program);
  }
}

static void
test_the_fastest_variant_is_found_once(void)
{
  for (fastest_splits = 1; fastest_splits <= 2; fastest_splits++) {
    g_autoptr(TestGpu) gpu = g_object_new(TEST_TYPE_GPU, NULL);
    for (int use = 0; use < 2; use++) {
      g_autoptr(QcGpuProgram) program = make_deep_product();
      n_replays = 0;
      g_assert_true(qc_gpu_choose_variants(&gpu->parent, program, NULL, NULL));

      const QcGpuVariant *choice = qc_gpu_program_get_choice(program, 0);
      const QcGpuLaunch *last = &choice->launches[choice->n_launches - 1];
      g_assert_cmpint(last->parameters.splits.value, ==, fastest_splits);
      g_assert_cmpint(n_replays > 0, ==, use == 0);
    }
  }
}

/* The kernels' divide(), at the numbers where rounding the multiplier errs most. */
static void
test_divisors(void)
{
  for (gint64 value = 1; value <= G_MAXINT32; value += 1 + value / 1000) {
    QcGpuDivisor divisor = qc_gpu_divisor(value);
    gint64 last = G_MAXINT32 / value * value,
           numbers[] = {0, value - 1, last - 1, last, G_MAXINT32};
    for (gsize i = 0; i < G_N_ELEMENTS(numbers); i++) {
      guint64 product = 2 * (guint64)numbers[i] * (guint32)divisor.multiplier;
      g_assert_cmpint(product >> (32 + divisor.shift), ==, numbers[i] / value);
    }
  }
}

int
main(int argc, char **argv)
{
  g_test_init(&argc, &argv, NULL);
  g_test_add_func("/segments", test_long_work_is_cut);
  g_test_add_func("/mirror", test_the_mirror_leaves_out_the_arena);
  g_test_add_func("/variants", test_the_fastest_variant_is_found_once);
  g_test_add_func("/divisors", test_divisors);
  return g_test_run();
}
