/* Whole models, in full and partial batches that are in flight together. */
#include "model/qc-batcher.h"
#include "suite.h"

#define N_SAMPLES 5
#define BATCH_SIZE 2
#define FREE_SIZE 96

static QcTensor *
make_sample(const QcTensorInfo *info)
{
  QcDType dtype = qc_tensor_info_get_dtype(info);
  gsize rank;
  const gint64 *dims = qc_tensor_info_get_dims(info, &rank);
  QcShape shape = {.rank = rank};

  for (gsize axis = 0; axis < rank; axis++)
    shape.dims[axis] = dims[axis] > 0 ? dims[axis] : axis == 0 ? 1 : FREE_SIZE;

  QcTensor *tensor = qc_tensor_alloc(dtype, &shape, NULL);
  gpointer data = qc_tensor_array(tensor).data;
  for (gint64 i = 0; i < qc_shape_count(&shape); i++) {
    if (dtype == QC_DTYPE_FLOAT32)
      ((float *)data)[i] = (float)random_between(-1000, 1000) / 1000;
    else if (qc_dtype_size(dtype) == 1)
      ((guint8 *)data)[i] = random_between(0, 255);
  }
  return tensor;
}

static QcSession *
open_session(QcModel *model, const char *backend)
{
  g_autoptr(GError) error = NULL;
  QcSession *session = qc_session_new(model, backend, 0, &error);

  g_assert_no_error(error);
  return session;
}

static void
check_result(QcBatcher *batcher, gboolean exact)
{
  g_autoptr(GError) error = NULL;
  g_autoptr(GPtrArray) expected = NULL;
  g_autoptr(GPtrArray) actual = qc_batcher_pop(batcher, (gpointer *)&expected, &error);

  g_assert_no_error(error);
  for (guint port = 0; port < expected->len; port++) {
    GBytes *a = qc_tensor_get_bytes(expected->pdata[port]);
    GBytes *b = qc_tensor_get_bytes(actual->pdata[port]);
    if (!(exact ? g_bytes_equal(a, b) : are_close(a, b)))
      g_test_fail_printf("output %u differs from the CPU's", port);
  }
}

void
test_model(gconstpointer path)
{
  g_autoptr(GError) error = NULL;
  g_autoptr(QcModel) model = qc_model_load(path, &error);

  g_assert_no_error(error);
  g_autoptr(QcSession) reference = open_session(model, "cpu");
  g_autoptr(QcSession) session = open_session(model, tested_name);
  g_autoptr(QcBatcher) batcher = qc_batcher_new(session, TRUE);

  qc_session_set_batch_size(session, BATCH_SIZE);
  random_seed(1);
  for (int sample = 0; sample < N_SAMPLES; sample++) {
    g_autoptr(GPtrArray) inputs = g_ptr_array_new_with_free_func((GDestroyNotify)qc_tensor_unref);
    for (guint port = 0; port < qc_model_get_n_inputs(model); port++)
      g_ptr_array_add(inputs, make_sample(qc_model_get_input(model, port)));

    GPtrArray *expected =
        qc_session_run(reference, (QcTensor **)inputs->pdata, inputs->len, &error);
    g_assert_no_error(error);
    qc_batcher_push(batcher, (QcTensor **)inputs->pdata, inputs->len, expected, NULL);
  }
  for (int sample = 0; sample < N_SAMPLES; sample++) {
    g_assert_true(qc_batcher_has_result(batcher, TRUE));
    check_result(batcher, qc_model_is_quantized(model));
  }
}
