/* How the backend adapts to machines other than this one: their features, caches and cores. */
#include "cpu/qc-cpu-task.h"
#include "layers.h"

#define MANY_THREADS 16
#define ARM (QC_ISA_NEON | QC_ISA_DOT_PRODUCT | QC_ISA_I8MM)
#define X86 (QC_ISA_AVX2 | QC_ISA_AVXVNNI | QC_ISA_AVX512VNNI | QC_ISA_VBMI)

static void
test_feature_masks(void)
{
  static const struct {
    const char *text;
    int mask;
  } cases[] = {
      {"", ARM | X86},
      {"reference", 0},
      {"neon", ARM},
      {"neon,-i8mm", QC_ISA_NEON | QC_ISA_DOT_PRODUCT},
      {"-dotprod", QC_ISA_NEON | X86},
      {"avx2", ARM | QC_ISA_AVX2},
      {"avx512vnni", ARM | X86},
      {"-vbmi", ARM | (X86 & ~QC_ISA_VBMI)},
      {"-avx2", ARM},
      {"avx", -1},
      {"avx2,,neon", -1},
      {"-", -1},
  };

  for (guint i = 0; i < G_N_ELEMENTS(cases); i++)
    g_assert_cmpint(qc_isa_parse_mask(cases[i].text), ==, cases[i].mask);
}

static void
write_cache(const char *folder, int index, const char *level, const char *type, const char *size)
{
  g_autofree char *cache = g_strdup_printf("%s/index%d", folder, index);
  const char *const files[][2] = {{"level", level}, {"type", type}, {"size", size}};

  g_assert_cmpint(g_mkdir_with_parents(cache, 0700), ==, 0);
  for (guint i = 0; i < G_N_ELEMENTS(files); i++) {
    g_autofree char *path = g_build_filename(cache, files[i][0], NULL);
    g_assert_true(g_file_set_contents(path, files[i][1], -1, NULL));
  }
}

static void
test_cache_sizes(void)
{
  const char *folder = g_get_user_cache_dir();

  g_assert_cmpint(qc_cache_sizes_read(folder).second_level, ==, QC_USUAL_CACHE_SIZES.second_level);

  write_cache(folder, 0, "1\n", "Data\n", "48K\n");
  write_cache(folder, 1, "1\n", "Instruction\n", "64K\n");
  write_cache(folder, 2, "2\n", "Unified\n", "256K\n");
  write_cache(folder, 3, "3\n", "Unified\n", "8192K\n");
  g_assert_cmpint(qc_cache_sizes_read(folder).first_level, ==, 48 << 10);
  g_assert_cmpint(qc_cache_sizes_read(folder).second_level, ==, 256 << 10);

  write_cache(folder, 2, "2\n", "Unified\n", "16384K\n");
  g_assert_cmpint(qc_cache_sizes_read(folder).second_level, ==, 2 << 20);
}

/* The layers of ResNets and MobileNets, from the first to the last. */
static void
test_items_for_many_threads(void)
{
  static const int layers[][5] = {
      {224, 3, 64, 7, 2},   {56, 64, 64, 3, 1},   {56, 256, 64, 1, 1},   {28, 128, 128, 3, 1},
      {28, 128, 256, 3, 2}, {14, 256, 256, 3, 1}, {14, 1024, 256, 1, 1}, {14, 384, 64, 1, 1},
      {7, 512, 512, 3, 1},  {7, 2048, 512, 1, 1}, {7, 960, 160, 1, 1},   {1, 2048, 1000, 1, 1},
  };
  const QcCpuKernels kernels = find_kernels("");

  for (guint i = 0; kernels.isa != QC_ISA_REFERENCE && i < G_N_ELEMENTS(layers); i++) {
    const int *sizes = layers[i];
    g_auto(Layer) layer = layer_new(&(LayerShape){sizes[0], sizes[1], sizes[2], sizes[3], sizes[4],
                                                  FALSE, QC_DTYPE_UINT8, QC_DTYPE_UINT8});
    QcCpuHeap heap = {0};
    QcCpuWeights weights = {0};
    QcCpuTask task;

    g_assert_true(qc_cpu_task_init(&task, &g_array_index(layer.plan->steps, QcStep, 0),
                                   &(QcCpuContext){&kernels, MANY_THREADS, &heap, &weights}, NULL));
    g_test_message("%s has %d items", task.name, (int)task.n_items);
    g_assert_cmpint(task.n_items, >=, MANY_THREADS);
    qc_cpu_weights_clear(&weights);
    qc_cpu_heap_clear(&heap);
  }
}

int
main(int argc, char **argv)
{
  g_test_init(&argc, &argv, G_TEST_OPTION_ISOLATE_DIRS, NULL);
  g_test_add_func("/feature-masks", test_feature_masks);
  g_test_add_func("/cache-sizes", test_cache_sizes);
  g_test_add_func("/items-for-many-threads", test_items_for_many_threads);
  return g_test_run();
}
