/* Times single convolutions with every kernel that can run them, on one thread.
 *
 *     bench-kernels [--float] [SIZE,INPUTS,OUTPUTS,KERNEL,STRIDE]...
 *
 * OUTPUTS is 0 for a depthwise layer. A star marks the kernel that a model would get. The weights
 * stay in the caches as far as they fit, which they may not in a whole network. */
#include "cpu/qc-cpu-winograd.h"
#include "layers.h"

#include <stdio.h>
#include <string.h>

#define LEAST_RUNS 5
#define MICROSECONDS 20000

static const char *const usual_layers[] = {
    "224,3,64,7,2",   "128,16,16,3,1", "80,32,32,3,1",  "56,64,64,3,1",  "28,128,128,3,1",
    "14,256,256,3,1", "7,512,512,3,1", "56,64,128,3,2", "112,16,96,1,1", "56,256,64,1,1",
    "7,512,2048,1,1", "112,32,0,3,1",  "14,384,0,3,1",  "28,240,0,5,2",  NULL,
};

static const char *const masks[] = {"avx512vnni", "avxvnni", "avx2", "i8mm", "dotprod", "-dotprod"};

typedef struct {
  double last, least; /* microseconds */
} Stopwatch;

/* Hooks leave out the copy of the input that some kernels need outside a network. */
static gboolean
time_step(int step, gpointer const *bases, gpointer data, GError **error)
{
  Stopwatch *watch = data;
  struct timespec time;

  clock_gettime(CLOCK_MONOTONIC, &time);
  double now = (double)time.tv_sec * 1e6 + (double)time.tv_nsec / 1e3;
  if (step >= 0)
    watch->least = MIN(watch->least, now - watch->last);
  watch->last = now;
  return TRUE;
}

static double
time_layer(const Layer *layer, QcExecutor *executor)
{
  Stopwatch watch = {.least = INFINITY};
  gconstpointer input = layer->input;
  gint64 end = g_get_monotonic_time() + MICROSECONDS;

  for (int run = 0; run < LEAST_RUNS || g_get_monotonic_time() < end; run++)
    executor->run(executor, &input, &layer->output, time_step, &watch, NULL);
  return watch.least;
}

/* `timed` has the names of the kernels that need no second turn. */
static void
report(const Layer *layer, const QcCpuKernels *kernels, gboolean chosen, GHashTable *timed)
{
  g_autoptr(QcExecutor) executor = qc_cpu_executor_new(layer->plan, kernels, 1, NULL);
  const char *name = executor ? executor->get_kernel_name(executor, 0) : "reference";

  if (g_str_equal(name, "reference") || !g_hash_table_add(timed, (gpointer)name))
    return;

  double time = time_layer(layer, executor);
  gint64 macs = qc_step_count_macs(&g_array_index(layer->plan->steps, QcStep, 0));
  printf("  %c %-30s %9.1f us %7.1f GMAC/s\n", chosen ? '*' : ' ', name, time,
         (double)macs / time / 1e3);
}

static void
report_all(const LayerShape *shape)
{
  g_auto(Layer) layer = layer_new(shape);
  g_autoptr(GHashTable) timed = g_hash_table_new(g_str_hash, g_str_equal);

  for (guint i = 0; i < G_N_ELEMENTS(masks); i++) {
    QcCpuKernels kernels = find_kernels(masks[i]);
    kernels.caches = qc_cache_sizes_get();
    report(&layer, &kernels, TRUE, timed);
    for (kernels.forced_winograd_tile = 2; kernels.forced_winograd_tile <= 4;
         kernels.forced_winograd_tile += 2)
      report(&layer, &kernels, FALSE, timed);
    memset(kernels.winograd, 0, sizeof kernels.winograd);
    report(&layer, &kernels, FALSE, timed);
    kernels.faster_gemm = NULL;
    report(&layer, &kernels, FALSE, timed);
  }
}

static gboolean
parse_layer(const char *text, QcDType dtype, LayerShape *shape)
{
  g_auto(GStrv) words = g_strsplit(text, ",", -1);
  guint64 numbers[5];

  if (g_strv_length(words) != G_N_ELEMENTS(numbers))
    return FALSE;
  for (guint i = 0; i < G_N_ELEMENTS(numbers); i++)
    if (!g_ascii_string_to_unsigned(words[i], 10, i != 2, i < 3 ? 4096 : 31, &numbers[i], NULL))
      return FALSE;
  *shape = (LayerShape){numbers[0], numbers[1], numbers[2] ? numbers[2] : numbers[1],
                        numbers[3], numbers[4], numbers[2] == 0,
                        dtype,      dtype};
  return TRUE;
}

int
main(int argc, char **argv)
{
  gboolean is_float = argc > 1 && g_str_equal(argv[1], "--float");
  const char *const *given = (const char *const *)argv + 1 + is_float;

  for (const char *const *text = *given ? given : usual_layers; *text; text++) {
    LayerShape shape;
    if (!parse_layer(*text, is_float ? QC_DTYPE_FLOAT32 : QC_DTYPE_UINT8, &shape)) {
      g_printerr("'%s' is not SIZE,INPUTS,OUTPUTS,KERNEL,STRIDE\n", *text);
      return 2;
    }
    printf("%s\n", *text);
    report_all(&shape);
  }
  return 0;
}
