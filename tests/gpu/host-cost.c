/* The processor time that a GPU's batch costs the host, as qexec sends it.
 *
 *     QC_TEST_REAL_RUNS=0 LD_LIBRARY_PATH=build/tests/gpu/shim \
 *         build/tests/gpu/host-cost net.int8.onnx cuda
 *
 * On the shim with that setting, kernels and transfers take no time. */
#include "model/qc-batcher.h"

#include <stdlib.h>
#include <time.h>

#define BATCH_SIZE 64
#define WARM_BATCHES 4
#define TIMED_BATCHES 40

static void
check(gboolean done, const GError *error)
{
  if (!done) {
    g_printerr("%s\n", error->message);
    exit(EXIT_FAILURE);
  }
}

static QcTensor *
make_sample(const QcTensorInfo *info)
{
  gsize rank, count = 1;
  const gint64 *declared = qc_tensor_info_get_dims(info, &rank);
  g_autofree gint64 *dims = g_new(gint64, rank);

  for (gsize axis = 0; axis < rank; axis++) {
    dims[axis] = MAX(declared[axis], 1);
    count *= dims[axis];
  }

  float *values = g_new(float, count);
  for (gsize i = 0; i < count; i++)
    values[i] = (float)g_random_double_range(-1, 1);
  g_autoptr(GBytes) bytes = g_bytes_new_take(values, count * sizeof(float));
  return qc_tensor_new(QC_DTYPE_FLOAT32, dims, rank, bytes, NULL);
}

static void
run_batches(QcBatcher *batcher, QcTensor **samples, int n_batches)
{
  for (int left = n_batches * BATCH_SIZE; left-- > 0;) {
    qc_batcher_push(batcher, &samples[left % BATCH_SIZE], 1, NULL, NULL);
    while (qc_batcher_has_result(batcher, left == 0)) {
      g_autoptr(GError) error = NULL;
      gpointer tag;
      g_autoptr(GPtrArray) outputs = qc_batcher_pop(batcher, &tag, &error);
      check(outputs != NULL, error);
    }
  }
}

int
main(int argc, char **argv)
{
  if (argc != 3) {
    g_printerr("Usage: %s MODEL BACKEND\n", argv[0]);
    return 2;
  }

  g_autoptr(GError) error = NULL;
  g_autoptr(QcModel) model = qc_model_load(argv[1], &error);
  g_autoptr(QcSession) session = model ? qc_session_new(model, argv[2], 1, &error) : NULL;
  check(session != NULL, error);
  qc_session_set_batch_size(session, BATCH_SIZE);

  g_autoptr(QcBatcher) batcher = qc_batcher_new(session, TRUE);
  g_autoptr(GPtrArray) samples = g_ptr_array_new_with_free_func((GDestroyNotify)qc_tensor_unref);
  while (samples->len < BATCH_SIZE)
    g_ptr_array_add(samples, make_sample(qc_model_get_input(model, 0)));
  run_batches(batcher, (QcTensor **)samples->pdata, WARM_BATCHES);

  clock_t processor = clock();
  gint64 wall = g_get_monotonic_time();
  run_batches(batcher, (QcTensor **)samples->pdata, TIMED_BATCHES);
  g_print("%.2f ms of processor time for a batch of %d; %.0f samples a second\n",
          1e3 * (double)(clock() - processor) / CLOCKS_PER_SEC / TIMED_BATCHES, BATCH_SIZE,
          1e6 * BATCH_SIZE * TIMED_BATCHES / (double)(g_get_monotonic_time() - wall));
  return 0;
}
