/* Each instruction set's scan kernels against the plain ones. */
#include "base/qc-isa.h"
#include "calibrate/qc-scanner.h"

#include <math.h>

typedef struct {
  QcIsa isa;
  const QcScanKernels *kernels;
} Variant;

static QcDistribution *
scan(const QcScanKernels *kernels, const float *rows, int n_rows, int stride, int n_channels)
{
  static GMutex lock;
  g_autoptr(QcScanner) scanner = qc_scanner_new(kernels);
  g_autoptr(QcDistribution) distribution = qc_distribution_new(n_channels);

  return qc_scanner_add(scanner, rows, n_rows, stride, distribution, &lock)
             ? g_steal_pointer(&distribution)
             : NULL;
}

static void
compare_one_case(const QcScanKernels *kernels, GRand *random)
{
  int n_channels = g_rand_int_range(random, 1, 70), n_rows = g_rand_int_range(random, 1, 300);
  int stride = n_channels + g_rand_int_range(random, 0, 2),
      exponent = g_rand_int_range(random, -140, 120);
  g_autofree float *rows = g_new(float, n_rows *stride);

  for (int i = 0; i < n_rows * stride; i++) {
    float value = ldexpf(g_rand_int_range(random, -3000, 3000) / 1024.0f,
                         exponent - g_rand_int_range(random, 0, 30));
    rows[i] = i % stride >= n_channels ? NAN : value * (float)g_rand_boolean(random);
  }

  g_autoptr(QcDistribution) expected =
      scan(&qc_scan_kernels_plain, rows, n_rows, stride, n_channels);
  g_autoptr(QcDistribution) actual = scan(kernels, rows, n_rows, stride, n_channels);
  g_assert_cmpmem(actual->bins, QC_N_BINS * sizeof(guint64), expected->bins,
                  QC_N_BINS * sizeof(guint64));
  g_assert_cmpuint(actual->zeros, ==, expected->zeros);
  for (int i = 0; i < n_channels; i++) {
    g_assert_true(actual->channels[i].sum == expected->channels[i].sum);
    g_assert_cmpfloat(actual->channels[i].min, ==, expected->channels[i].min);
    g_assert_cmpfloat(actual->channels[i].max, ==, expected->channels[i].max);
  }

  rows[g_rand_int_range(random, 0, n_rows) * stride + g_rand_int_range(random, 0, n_channels)] =
      g_rand_boolean(random) ? NAN : -INFINITY;
  g_assert_null(scan(kernels, rows, n_rows, stride, n_channels));
}

static void
test_variant(gconstpointer data)
{
  const Variant *variant = data;
  g_autoptr(GRand) random = g_rand_new_with_seed(1);

  if (!qc_isa_usable(variant->isa)) {
    g_test_skip_printf("this processor lacks %s", qc_isa_name(variant->isa));
    return;
  }
  for (int i = 0; i < 300; i++)
    compare_one_case(variant->kernels, random);
}

int
main(int argc, char **argv)
{
  static const Variant avx2 = {QC_ISA_AVX2, &qc_scan_kernels_avx2};
  static const Variant avx512 = {QC_ISA_AVX512VNNI, &qc_scan_kernels_avx512};

  g_test_init(&argc, &argv, NULL);
  g_test_add_data_func("/scanner/avx2", &avx2, test_variant);
  g_test_add_data_func("/scanner/avx512", &avx512, test_variant);
  return g_test_run();
}
