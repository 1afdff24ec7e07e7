/* The fastest kernels against the portable ones, around the edges of their tiles. */
#include "image/qc-line-kernels.h"

static guint8 *
random_bytes(gsize size)
{
  guint8 *bytes = g_malloc(size);

  for (gsize i = 0; i < size; i++) /* many extremes, which make the filters overshoot */
    bytes[i] = g_test_rand_bit() ? 255 * g_test_rand_bit() : g_test_rand_int_range(0, 256);
  return bytes;
}

static void
check_transpose(int count, int width)
{
  gsize source_stride = width + 3, target_stride = count + 5, size = width * target_stride;
  g_autofree guint8 *source = random_bytes((count - 1) * source_stride + width);
  g_autofree guint8 *expected = random_bytes(size);
  g_autofree guint8 *actual = g_memdup2(expected, size);

  for (int y = 0; y < count; y++)
    for (int x = 0; x < width; x++)
      expected[x * target_stride + y] = source[y * source_stride + x];
  qc_line_kernels_best()->transpose((QcLines){source, source_stride}, count, width,
                                    (QcLines){actual, target_stride});
  g_assert_cmpmem(actual, size, expected, size);
}

static void
test_transpose(void)
{
  static const int sizes[] = {1, 15, 16, 17, 31, 32, 33, 64, 95};

  for (guint i = 0; i < G_N_ELEMENTS(sizes); i++)
    for (guint j = 0; j < G_N_ELEMENTS(sizes); j++)
      check_transpose(sizes[i], sizes[j]);
}

static void
check_blend(QcImageFilter filter, int lines, int count, int width)
{
  g_autoptr(QcTaps) taps = qc_taps_new(&(QcResizeAxis){lines, count, 0, count}, filter);
  gsize stride = width + 7, size = count * stride;
  g_autofree guint8 *source = random_bytes((taps->n_lines - 1) * stride + width);
  g_autofree guint8 *expected = random_bytes(size);
  g_autofree guint8 *actual = g_memdup2(expected, size);

  qc_line_kernels_portable.blend((QcLines){source, stride}, taps->windows, count, width,
                                 (QcLines){expected, stride});
  qc_line_kernels_best()->blend((QcLines){source, stride}, taps->windows, count, width,
                                (QcLines){actual, stride});
  g_assert_cmpmem(actual, size, expected, size);
}

static void
test_blend(void)
{
  if (qc_line_kernels_best() == &qc_line_kernels_portable) {
    g_test_skip("this processor has only the portable kernels");
    return;
  }
  for (QcImageFilter filter = 0; filter <= QC_FILTER_LINEAR_CV; filter++)
    for (int lines = 1; lines < 2000; lines += lines / 2 + 1)
      for (int count = 1; count < 100; count += count + 1)
        check_blend(filter, lines, count, QC_LINE_BLOCK - 2 + (lines + count) % 40);
}

int
main(int argc, char **argv)
{
  g_test_init(&argc, &argv, NULL);
  g_test_add_func("/image/transpose", test_transpose);
  g_test_add_func("/image/blend", test_blend);
  return g_test_run();
}
