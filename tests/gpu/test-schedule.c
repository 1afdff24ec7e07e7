/* Segments and the mirror, which need no device. */
#include "../cpu/cases.h"
#include "qc-gpu-backend.h"

#define TEST_TYPE_GPU (test_gpu_get_type())
G_DECLARE_FINAL_TYPE(TestGpu, test_gpu, TEST, GPU, QcBackend)

struct _TestGpu {
  QcBackend parent;
};

G_DEFINE_FINAL_TYPE(TestGpu, test_gpu, QC_TYPE_BACKEND)

static void
test_gpu_class_init(TestGpuClass *klass)
{
  qc_gpu_backend_class_init(QC_BACKEND_CLASS(klass));
}

static void
test_gpu_init(TestGpu *self)
{
}

static QcGpuProgram *
make_program(guint seed)
{
  g_autoptr(QcBackend) gpu = g_object_new(TEST_TYPE_GPU, NULL);
  g_autoptr(QcPlan) plan = qc_plan_new(NULL);

  random_seed(seed);
  make_chain(plan, QC_DTYPE_UINT8);
  return qc_gpu_program_new(gpu, plan, NULL);
}

static void
test_long_work_is_cut(void)
{
  const gint64 limit = 100000;

  for (guint seed = 1; seed <= 50; seed++) {
    g_autoptr(QcGpuProgram) program = make_program(seed);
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
  g_autoptr(QcGpuProgram) program = make_program(1);

  g_assert_cmpuint(program->mirror_size, <, program->memory_size - program->plan->arena_size / 2);
}

int
main(int argc, char **argv)
{
  g_test_init(&argc, &argv, NULL);
  g_test_add_func("/segments", test_long_work_is_cut);
  g_test_add_func("/mirror", test_the_mirror_leaves_out_the_arena);
  return g_test_run();
}
