/* Compares every kernel of every instruction set with the reference, on seeded random plans.
 * QC_TEST_CASES sets how many there are of each kind. */
#include "cases.h"
#include "cpu/qc-cpu-winograd.h"
#include "layers.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define DEFAULT_CASES 500
/* The reference is slow on 3x3 filters, so their families get only a share of the cases. */
#define LARGE_FILTER_SHARE 4
#define MAX_BUFFERS 16
#define GUARD_SIZE 256
#define UNTOUCHED 0x5a
#define FLOAT_TOLERANCE 1e-4

typedef struct {
  const char *name;
  CaseMaker *make;
  QcDType dtype;
  const char *kernel; /* how the name of a kernel that must have run begins */
} Family;

static const Family families[] = {
    {"conv", make_conv, QC_DTYPE_UINT8, "gemm"},
    {"conv-f32", make_conv, QC_DTYPE_FLOAT32, "gemm-f32"},
    {"small-pairs", make_conv_of_small_pairs, QC_DTYPE_UINT8, "gemm"},
    {"winograd2", make_winograd, QC_DTYPE_UINT8, "winograd2"},
    {"winograd4", make_winograd, QC_DTYPE_UINT8, "winograd4"},
    {"winograd2-f32", make_winograd, QC_DTYPE_FLOAT32, "winograd2-f32"},
    {"winograd4-f32", make_winograd, QC_DTYPE_FLOAT32, "winograd4-f32"},
    {"depthwise", make_depthwise, QC_DTYPE_UINT8, "depthwise"},
    {"direct-depthwise", make_direct_depthwise, QC_DTYPE_UINT8, "direct-depthwise"},
    {"direct-depthwise-f32", make_direct_depthwise, QC_DTYPE_FLOAT32, "direct-depthwise-f32"},
    {"depthwise-f32", make_depthwise, QC_DTYPE_FLOAT32, "depthwise-f32"},
    {"chain", make_chain, QC_DTYPE_UINT8, "gemm"},
    {"max-pool", make_max_pool, QC_DTYPE_UINT8, "max-pool"},
    {"max-pool-f32", make_max_pool, QC_DTYPE_FLOAT32, "max-pool-f32"},
    {"average-pool", make_average_pool, QC_DTYPE_UINT8, "average-pool"},
    {"average-pool-f32", make_average_pool, QC_DTYPE_FLOAT32, "average-pool-f32"},
    {"resize", make_resize, QC_DTYPE_UINT8, "resize"},
    {"resize-f32", make_resize, QC_DTYPE_FLOAT32, "resize-f32"},
    {"add", make_add, QC_DTYPE_UINT8, "add"},
    {"add-f32", make_add, QC_DTYPE_FLOAT32, "add-f32"},
    {"mul", make_mul, QC_DTYPE_UINT8, "mul"},
    {"mul-f32", make_mul, QC_DTYPE_FLOAT32, "mul-f32"},
    {"table", make_table, QC_DTYPE_UINT8, "table"},
    {"quantize", make_convert, QC_DTYPE_FLOAT32, "quantize"},
    {"dequantize", make_convert, QC_DTYPE_UINT8, "dequantize"},
    {"copy", make_copy, QC_DTYPE_UINT8, "copy"},
    {"copy-f32", make_copy, QC_DTYPE_FLOAT32, "copy"},
    {"transpose", make_transpose, QC_DTYPE_UINT8, "transpose"},
    {"transpose-f32", make_transpose, QC_DTYPE_FLOAT32, "transpose-f32"},
    {"outer-transpose", make_outer_transpose, QC_DTYPE_FLOAT32, "transpose-f32"},
    {"zip", make_zip, QC_DTYPE_UINT8, "zip"},
    {"unzip", make_unzip, QC_DTYPE_UINT8, "unzip"},
    {"quantize-planes", make_quantize_planes, QC_DTYPE_FLOAT32, "quantize-planes"},
    {"norm", make_norm, QC_DTYPE_UINT8, "norm"},
    {"norm-f32", make_norm, QC_DTYPE_FLOAT32, "norm"},
    {"quantize-rows", make_quantize_rows, QC_DTYPE_FLOAT32, "quantize-rows"},
    {"attention", make_attention, QC_DTYPE_UINT8, "attention"},
    {"attention-f32", make_attention, QC_DTYPE_FLOAT32, "attention-f32"},
    {"swish", make_swish, QC_DTYPE_FLOAT32, "swish"},
};

typedef struct {
  const char *name;
  QcIsa needs;
  const char *mask; /* as for QCORE_CPU */
  /* To use instead of the set's own. */
  const QcConvKernels *conv;
  const QcWinogradKernels *winograd;
} Target;

#ifdef __x86_64__
extern const QcConvKernels qc_cpu_conv_u8_avxvnni_as_evex;
extern const QcWinogradKernels qc_cpu_winograd_u8_avxvnni_as_evex;
#endif

static const Target targets[] = {
#ifdef __x86_64__
    {"avx2", QC_ISA_AVX2, "avx2", NULL, NULL},
    {"avxvnni", QC_ISA_AVXVNNI, "avxvnni", NULL, NULL},
    {"avxvnni-as-evex", QC_ISA_AVX512VNNI, "avx2", &qc_cpu_conv_u8_avxvnni_as_evex,
     &qc_cpu_winograd_u8_avxvnni_as_evex},
    {"avx512vnni", QC_ISA_AVX512VNNI, "avx512vnni", NULL, NULL},
#else
    {"neon", QC_ISA_NEON, "neon", NULL, NULL},
#endif
};

typedef struct {
  const Family *family;
  const Target *target;
} Test;

/* A buffer that ends at an inaccessible page, and has guard bytes in front. */
typedef struct {
  guint8 *mapping, *data;
  gsize mapped, size;
} Guarded;

static Guarded
guarded_new(gsize size)
{
  gsize page = sysconf(_SC_PAGESIZE), usable = qc_round_up(size + GUARD_SIZE, page);
  guint8 *mapping =
      mmap(NULL, usable + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

  g_assert_true(mapping != MAP_FAILED && mprotect(mapping + usable, page, PROT_NONE) == 0);
  memset(mapping, UNTOUCHED, usable);
  return (Guarded){mapping, mapping + usable - size, usable + page, size};
}

static void
guarded_free(const Guarded *self)
{
  munmap(self->mapping, self->mapped);
}

static void
fill_inputs(const QcPlan *plan, Guarded *inputs)
{
  for (guint i = 0; i < plan->steps->len; i++) {
    const QcStep *step = &g_array_index(plan->steps, QcStep, i);
    for (const QcView *view = step->inputs; view < step->inputs + step->n_inputs; view++) {
      const QcBuffer *buffer = &g_array_index(plan->buffers, QcBuffer, view->buffer);
      if (buffer->kind != QC_BUFFER_INPUT)
        continue;
      Guarded *input = &inputs[buffer->port];
      *input = guarded_new(buffer->size);
      random_fill(input->data, input->size, view->dtype);
      for (gsize j = 0; step->kind == QC_STEP_QUANTIZE && j < input->size / sizeof(float); j += 37)
        ((float *)input->data)[j] = j % 3 ? (j % 2 ? INFINITY : -INFINITY) : NAN;
    }
  }
}

/* The output is the plan's last buffer. */
static Guarded
run(QcExecutor *executor, const QcPlan *plan, const Guarded *inputs)
{
  guint last = plan->buffers->len - 1;
  Guarded output = guarded_new(g_array_index(plan->buffers, QcBuffer, last).size);
  gpointer ports[MAX_BUFFERS];

  for (guint i = 0; i <= last; i++)
    ports[i] = i == last ? output.data : inputs[i].data;
  g_assert_true(executor->run(executor, (const gconstpointer *)ports, ports, NULL, NULL, NULL));
  return output;
}

static gboolean
are_identical(const Guarded *a, const Guarded *b)
{
  return memcmp(a->data - GUARD_SIZE, b->data - GUARD_SIZE, a->size + GUARD_SIZE) == 0;
}

static gboolean
are_close(const Guarded *expected, const Guarded *actual)
{
  const float *a = (const float *)(expected->data - GUARD_SIZE),
              *b = (const float *)(actual->data - GUARD_SIZE);
  gsize count = (expected->size + GUARD_SIZE) / sizeof(float);
  float untouched = a[0], largest = 1;

  for (gsize i = 0; i < count; i++)
    largest = a[i] == untouched ? largest : MAX(largest, fabsf(a[i]));
  for (gsize i = 0; i < count; i++)
    if (!(fabsf(a[i] - b[i]) <= FLOAT_TOLERANCE * largest))
      return FALSE;
  return TRUE;
}

static gboolean
multiplies(const Family *family)
{
  return family->make == make_conv || family->make == make_depthwise ||
         family->make == make_direct_depthwise || family->make == make_conv_of_small_pairs ||
         family->make == make_winograd;
}

static const char *
expect_kernel(const Family *family, const QcCpuKernels *kernels)
{
  return family->make == make_conv_of_small_pairs && kernels->faster_gemm
             ? kernels->faster_gemm->gemm_name
             : family->kernel;
}

static QcCpuKernels
choose_kernels(const Test *test)
{
  QcCpuKernels kernels = find_kernels(test->target->mask);

  if (test->target->conv) {
    kernels.conv[QC_CPU_UINT8] = test->target->conv;
    kernels.winograd[QC_CPU_UINT8] = test->target->winograd;
    kernels.faster_gemm = NULL;
  }
  if (test->family->make == make_winograd)
    kernels.forced_winograd_tile = test->family->name[strlen("winograd")] - '0';
  else
    memset(kernels.winograd, 0, sizeof kernels.winograd);
  return kernels;
}

/* Returns what is wrong, if anything. */
static const char *
check_plan(QcPlan *plan, const Family *family, const QcCpuKernels *kernels, const char **kernel_ran)
{
  const QcCpuKernels plain = find_kernels("reference");
  g_autoptr(QcExecutor) reference = qc_cpu_executor_new(plan, &plain, 1, NULL);
  g_autoptr(QcExecutor) single = qc_cpu_executor_new(plan, kernels, 1, NULL);
  g_autoptr(QcExecutor) threaded = qc_cpu_executor_new(plan, kernels, random_between(2, 5), NULL);
  g_autoptr(QcExecutor) clone = threaded->clone(threaded, NULL);
  g_autoptr(QcExecutor) sibling = qc_cpu_executor_new_beside(plan, single, NULL);
  QcExecutor *executors[] = {reference, single, threaded, random_between(0, 1) ? clone : sibling};
  Guarded inputs[MAX_BUFFERS] = {0}, outputs[G_N_ELEMENTS(executors)];
  const char *name = single->get_kernel_name(single, 0), *problem = NULL;
  /* Only the sums of a float convolution or attention may be taken in another order. */
  gboolean exact =
      family->dtype != QC_DTYPE_FLOAT32 || !(multiplies(family) || family->make == make_attention);

  if (strstr(name, expect_kernel(family, kernels)) == name && !strstr(name, "reference"))
    *kernel_ran = name;
  fill_inputs(plan, inputs);
  for (guint i = 0; i < G_N_ELEMENTS(executors); i++)
    outputs[i] = run(executors[i], plan, inputs);
  if (!(exact ? are_identical : are_close)(&outputs[0], &outputs[1]))
    problem = "differs from the reference";
  else if (!are_identical(&outputs[1], &outputs[2]) || !are_identical(&outputs[1], &outputs[3]))
    problem = "depends on the number of threads";

  for (guint i = 0; i < G_N_ELEMENTS(executors); i++)
    guarded_free(&outputs[i]);
  for (guint i = 0; i < MAX_BUFFERS; i++)
    if (inputs[i].data)
      guarded_free(&inputs[i]);
  return problem;
}

static void
test_family(gconstpointer data)
{
  const Test *test = data;
  const char *setting = getenv("QC_TEST_CASES");
  guint32 cases = setting ? strtoul(setting, NULL, 10) : DEFAULT_CASES;
  const char *kernel_ran = NULL;

  if (!qc_isa_usable(test->target->needs)) {
    g_test_skip_printf("the processor lacks %s, or QCORE_CPU rules it out",
                       qc_isa_name(test->target->needs));
    return;
  }

  QcCpuKernels kernels = choose_kernels(test);
  if (kernels.forced_winograd_tile || test->family->make == make_conv_of_small_pairs)
    cases = qc_divide_up(cases, LARGE_FILTER_SHARE);
  for (guint32 seed = 1; seed <= cases; seed++) {
    g_autoptr(QcPlan) plan = qc_plan_new(NULL);
    random_seed(seed);
    test->family->make(plan, test->family->dtype);
    /* Small caches cut even these images into many bands and slices. */
    kernels.caches = seed % 2 ? QC_USUAL_CACHE_SIZES : (QcCacheSizes){2 << 10, 16 << 10};
    const char *problem = check_plan(plan, test->family, &kernels, &kernel_ran);
    if (problem) {
      g_test_fail_printf("the result of seed %u %s", seed, problem);
      return;
    }
  }
  g_assert_nonnull(kernel_ran);
  g_test_message("ran %s", kernel_ran);
}

int
main(int argc, char **argv)
{
  static Test tests[G_N_ELEMENTS(targets)][G_N_ELEMENTS(families)];

  g_test_init(&argc, &argv, NULL);
  g_test_set_nonfatal_assertions();
  for (guint i = 0; i < G_N_ELEMENTS(targets); i++)
    for (guint j = 0; j < G_N_ELEMENTS(families); j++) {
      const Family *family = &families[j];
      gboolean is_conv = family->dtype == QC_DTYPE_UINT8 && multiplies(family);
      /* With VNNI, tiles of 2 save nothing, and have no kernels. */
      gboolean is_left_out =
          strcmp(family->name, "winograd2") == 0 && strstr(targets[i].name, "vnni");
      if ((targets[i].conv && !is_conv) || is_left_out)
        continue;
      g_autofree char *path = g_strdup_printf("/%s/%s", targets[i].name, family->name);
      tests[i][j] = (Test){family, &targets[i]};
      g_test_add_data_func(path, &tests[i][j], test_family);
    }
  return g_test_run();
}
