/* Holds any backend to the CPU's results: single steps over odd shapes, statistics, video frames,
 * then whole models.
 *
 *     conformance BACKEND [MODEL...] [GLib's test options, such as -p /steps]
 *
 * QC_TEST_CASES sets how many seeded steps there are of each kind. */
#include "suite.h"

#include <math.h>
#include <stdlib.h>

#define DEFAULT_CASES 100
#define FLOAT_TOLERANCE 1e-4

const char *tested_name;
QcBackend *cpu, *tested;

guint
count_cases(void)
{
  const char *setting = g_getenv("QC_TEST_CASES");

  return setting ? strtoul(setting, NULL, 10) : DEFAULT_CASES;
}

gboolean
are_close(GBytes *expected, GBytes *actual)
{
  gsize count = g_bytes_get_size(expected) / sizeof(float);
  const float *a = g_bytes_get_data(expected, NULL), *b = g_bytes_get_data(actual, NULL);
  float largest = 0;

  for (gsize i = 0; i < count; i++)
    largest = MAX(largest, fabsf(a[i]));
  for (gsize i = 0; i < count; i++)
    if (!(fabsf(a[i] - b[i]) <= FLOAT_TOLERANCE * MAX(largest, 1)))
      return FALSE;
  return TRUE;
}

QcExecutor *
prepare(QcBackend *backend, QcPlan *plan, guint threads)
{
  g_autoptr(GError) error = NULL;
  QcExecutor *executor = QC_BACKEND_GET_CLASS(backend)->prepare(backend, plan, threads, &error);

  g_assert_no_error(error);
  return executor;
}

static QcBackend *
open_backend(const char *name)
{
  g_autoptr(GError) error = NULL;
  QcBackend *backend = qc_backend_new(name, &error);
  g_autofree char *device = backend ? QC_BACKEND_GET_CLASS(backend)->open(backend, &error) : NULL;

  if (!device) {
    g_printerr("%s\n", error->message);
    exit(EXIT_FAILURE);
  }
  g_print("# %s\n", device);
  return backend;
}

int
main(int argc, char **argv)
{
  g_test_init(&argc, &argv, NULL);
  if (argc < 2) {
    g_printerr("Usage: %s BACKEND [MODEL...]\n", argv[0]);
    return 2;
  }
  tested_name = argv[1];
  cpu = open_backend("cpu");
  tested = open_backend(tested_name);

  add_step_tests();
  g_test_add_func("/statistics", test_scans);
  g_test_add_func("/frames", test_frames);
  for (int i = 2; i < argc; i++) {
    g_autofree char *name = g_path_get_basename(argv[i]);
    g_autofree char *path = g_strconcat("/models/", name, NULL);
    g_test_add_data_func(path, argv[i], test_model);
  }

  int status = g_test_run();
  g_object_unref(tested);
  g_object_unref(cpu);
  return status;
}
