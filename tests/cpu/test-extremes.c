/* The kernels that are exact only within bounds, at those bounds: random values never get there.
 * Outputs are floats, so no error hides in a saturated byte. */
#include "cpu/qc-cpu-winograd.h"
#include "layers.h"

#include <string.h>

#define SIDE QC_WINOGRAD_MAX_SIDE
#define TAPS QC_WINOGRAD_TAPS
/* 255 times this is the last multiple below 2^25. */
#define LARGEST_FILTER_SUM 131586

static const char *const masks[] = {"avx2", "avxvnni", "avx512vnni", "neon"};

/* Returns the name of the kernel. */
static const char *
compare_with_reference(const Layer *layer, const QcCpuKernels *kernels)
{
  const QcCpuKernels plain = find_kernels("reference");
  g_autoptr(QcExecutor) reference = qc_cpu_executor_new(layer->plan, &plain, 1, NULL);
  g_autoptr(QcExecutor) executor = qc_cpu_executor_new(layer->plan, kernels, 1, NULL);

  layer_run(layer, reference);
  g_autofree gpointer expected = g_memdup2(layer->output, layer->output_size);
  memset(layer->output, 0xff, layer->output_size);
  layer_run(layer, executor);
  g_assert_cmpmem(layer->output, layer->output_size, expected, layer->output_size);
  return executor->get_kernel_name(executor, 0);
}

/* With every set that has tiles of this size. */
static void
check_winograd(const Layer *layer, int tile, const char *kernel)
{
  for (guint i = 0; i < G_N_ELEMENTS(masks); i++) {
    QcCpuKernels kernels = find_kernels(masks[i]);
    const QcWinogradKernels *winograd = kernels.winograd[QC_CPU_UINT8];
    kernels.forced_winograd_tile = tile;
    if (winograd && qc_winograd_transforms(winograd, tile)->name)
      g_assert_true(g_str_has_prefix(compare_with_reference(layer, &kernels), kernel));
  }
}

/* A transformed value is largest where each operand is extreme, with the signs of one row of the
 * matrix across, and of one row down. The filters here have all 512 patterns of signs, and each
 * input channel has one of those products, or its opposite. */
static void
test_largest_transforms(void)
{
  static const char signs[SIDE][SIDE + 1] = {"++-+++", "+--+++", "++--++",
                                             "---+++", "-+--++", "+++-++"};
  static const int tiles[] = {2, 4};
  const int inputs = 2 * SIDE * SIDE, outputs = 1 << TAPS, size = 7;
  g_auto(Layer) layer = layer_new(
      &(LayerShape){size, inputs, outputs, 3, 1, FALSE, QC_DTYPE_UINT8, QC_DTYPE_FLOAT32});
  gint8 *weights = qc_tensor_array(layer.conv->weights).data;
  guint8 *input = layer.input;

  /* Without padding, the first tile starts at the first pixel. */
  layer.conv->window.pad_begin[0] = layer.conv->window.pad_begin[1] = 0;
  layer.conv->window.pad_end[0] = layer.conv->window.pad_end[1] = 2;
  layer.conv->input_zero_point = 255;
  for (int i = 0; i < outputs * inputs * TAPS; i++)
    weights[i] = (i / TAPS / inputs) >> (i % TAPS) & 1 ? G_MAXINT8 : G_MININT8;
  for (int i = 0; i < size * size * inputs; i++) {
    int channel = i % inputs, column = i / inputs % size, row = i / inputs / size;
    gboolean agree =
        signs[channel % SIDE][column % SIDE] == signs[channel / SIDE % SIDE][row % SIDE];
    input[i] = agree == (channel < SIDE * SIDE) ? 255 : 0;
  }
  for (guint i = 0; i < G_N_ELEMENTS(tiles); i++)
    check_winograd(&layer, tiles[i], "winograd");
}

/* One more, and the shift would lose the top bit of a sum. */
static void
test_largest_sums(void)
{
  for (int sign = -1; sign <= 1; sign += 2)
    for (int excess = 0; excess <= 1; excess++) {
      g_auto(Layer) layer =
          layer_new(&(LayerShape){6, 128, 2, 3, 1, FALSE, QC_DTYPE_UINT8, QC_DTYPE_FLOAT32});
      gint8 *second_filter = (gint8 *)qc_tensor_array(layer.conv->weights).data + 128 * TAPS;
      gint32 *bias = qc_tensor_array(layer.conv->bias).data;

      for (int left = LARGEST_FILTER_SUM + excess; left > 0; left -= G_MAXINT8)
        *second_filter++ = sign * MIN(left, G_MAXINT8);
      /* So that the float result shows the sum's last bit. */
      bias[1] = -sign * 255 * LARGEST_FILTER_SUM;
      memset(layer.input, 255, layer.input_size);
      check_winograd(&layer, 4, excess ? "gemm" : "winograd4");
      check_winograd(&layer, 2, "winograd2");
    }
}

/* Each pair of weights in turn, among zeros, on inputs of 255. */
static void
test_largest_pairs(void)
{
  static const struct {
    gint8 first, second;
    gboolean fits;
  } pairs[] = {{127, 1, TRUE},    {64, 64, TRUE},     {-128, 0, TRUE},   {-128, 127, TRUE},
               {-64, -64, TRUE},  {127, 2, FALSE},    {-128, -1, FALSE}, {65, 64, FALSE},
               {127, 127, FALSE}, {-128, -128, FALSE}};
  QcCpuKernels kernels = find_kernels("avx2");
  const int inputs = 6, outputs = 2;

  memset(kernels.winograd, 0, sizeof kernels.winograd);
  for (guint i = 0; i < G_N_ELEMENTS(pairs); i++)
    for (int kernel = 1; kernel <= 3; kernel += 2)
      for (int place = 0, taps = kernel * kernel; place < outputs * inputs / 2 * taps; place++) {
        g_auto(Layer) layer = layer_new(
            &(LayerShape){3, inputs, outputs, kernel, 1, FALSE, QC_DTYPE_UINT8, QC_DTYPE_FLOAT32});
        gint8 *first = (gint8 *)qc_tensor_array(layer.conv->weights).data +
                       place / taps * 2 * taps + place % taps;
        first[0] = pairs[i].first;
        first[taps] = pairs[i].second;
        memset(layer.input, 255, layer.input_size);

        const char *name = compare_with_reference(&layer, &kernels);
        if (kernels.isa == QC_ISA_AVX2)
          g_assert_cmpstr(name, ==, pairs[i].fits ? "gemm-avx2-pairs" : "gemm-avx2");
      }
}

int
main(int argc, char **argv)
{
  g_test_init(&argc, &argv, NULL);
  g_test_add_func("/winograd/largest-transforms", test_largest_transforms);
  g_test_add_func("/winograd/largest-sums", test_largest_sums);
  g_test_add_func("/pairs/largest", test_largest_pairs);
  return g_test_run();
}
