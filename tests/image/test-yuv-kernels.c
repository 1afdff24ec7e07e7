/* The vector kernels for YUV against the portable ones, around the edges of their vectors. */
#include "base/qc-isa.h"
#include "image/qc-yuv-kernels.h"

static gpointer
random_bytes(gsize size)
{
  guint8 *bytes = g_malloc(size);

  for (gsize i = 0; i < size; i++) /* many extremes, which make the filters overshoot */
    bytes[i] = g_test_rand_bit() ? 255 * g_test_rand_bit() : g_test_rand_int_range(0, 256);
  return bytes;
}

static void
check_blend(const QcYuvKernels *kernels, const QcYuvTaps *taps, int count, QcSampleKind kind,
            int width)
{
  gsize row = kind == QC_SAMPLES_BYTES ? width : 2 * width, stride = row + 7;
  gsize target_stride = 2 * width + 6, size = count * target_stride;
  g_autofree guint8 *samples = random_bytes((taps->count - 1) * stride + row);
  g_autofree guint8 *expected = random_bytes(size);
  g_autofree guint8 *actual = g_memdup2(expected, size);
  QcSampleLines source = {{samples, stride}, width, kind, g_test_rand_int_range(0, 7)};

  qc_yuv_kernels_portable.blend(&source, taps->windows, count, (QcLines){expected, target_stride});
  kernels->blend(&source, taps->windows, count, (QcLines){actual, target_stride});
  g_assert_cmpmem(actual, size, expected, size);
}

static void
check_scaling(const QcYuvKernels *kernels, QcImageFilter filter, int lines, int count)
{
  QcImage image = {.top = 1, .yuv = {.across = {2, TRUE}, .down = {2, FALSE}, .depth = 8}};
  QcResizeAxis axis = {lines, count, 0, count};
  QcYuvPlan plan = {0};

  g_assert_true(qc_yuv_plan_update(&plan, &image, &axis, &axis, filter, 1));
  for (QcSampleKind kind = 0; kind <= QC_SAMPLES_SCALED; kind++)
    check_blend(kernels, &plan.down[g_test_rand_bit()], count, kind, g_test_rand_int_range(1, 140));
  qc_yuv_plan_clear(&plan);
}

static void
check_transpose(const QcYuvKernels *kernels)
{
  enum {
    WIDTH = 2 * QC_LINE_BLOCK,
    STRIDE = WIDTH + 3,
  };
  g_autofree gint16 *source = random_bytes(sizeof(gint16) * STRIDE * QC_LINE_BLOCK);
  gint16 target[WIDTH][QC_LINE_BLOCK];

  kernels->transpose((QcLines){(guint8 *)source, sizeof(gint16) * STRIDE}, WIDTH, target[0]);
  for (int x = 0; x < WIDTH; x++)
    for (int y = 0; y < QC_LINE_BLOCK; y++)
      g_assert_cmpint(target[x][y], ==, source[y * STRIDE + x]);
}

static void
check_convert(const QcYuvKernels *kernels)
{
  const QcYuvChannel green = {{9539, -3209, -6660}, 71 << 20};
  guint8 expected[8 * QC_LINE_BLOCK], actual[sizeof expected];
  const gsize count = sizeof expected;
  g_autofree gint16 *values = random_bytes(3 * count * sizeof *values);
  const gint16 *yuv[] = {values, values + count, values + 2 * count};

  qc_yuv_kernels_portable.convert(&green, yuv, count, expected);
  kernels->convert(&green, yuv, count, actual);
  g_assert_cmpmem(actual, count, expected, count);
}

static void
check_kernels(const QcYuvKernels *kernels)
{
  for (QcImageFilter filter = 0; filter <= QC_FILTER_LINEAR_CV; filter++)
    for (int lines = 1; lines < 400; lines += lines / 2 + 1)
      for (int count = 1; count < 100; count += count + 1)
        check_scaling(kernels, filter, lines, count);
  check_transpose(kernels);
  check_convert(kernels);
}

static void
test_kernels(void)
{
  check_kernels(qc_yuv_kernels_best());
#ifdef __x86_64__
  if (qc_isa_usable(QC_ISA_AVX512VNNI))
    check_kernels(&qc_yuv_kernels_avx2);
#endif
  check_transpose(&qc_yuv_kernels_portable);
}

int
main(int argc, char **argv)
{
  g_test_init(&argc, &argv, NULL);
  g_test_add_func("/image/yuv-kernels", test_kernels);
  return g_test_run();
}
