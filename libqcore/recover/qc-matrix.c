#include "recover/qc-matrix.h"

#include "base/qc-registry.h"
#include "runtime/qc-backend.h"
#include "runtime/qc-view.h"

#include <math.h>

/* Below this many rows, packing for the backend would cost more than the product. */
#define FEW_ROWS 32
#define TILE 32
/* A large product is computed a few columns at a time, so that it can be cancelled. */
#define MACS_PER_PART 4e9
#define COLUMN_MULTIPLE 64

static void
add_multiple(float *restrict to, const float *restrict from, float factor, gint64 count)
{
  for (gint64 i = 0; i < count; i++)
    to[i] += factor * from[i];
}

static QcTensor *
as_weights(QcMatrix b)
{
  QcTensor *tensor =
      qc_tensor_alloc(QC_DTYPE_FLOAT32, &(QcShape){4, {b.columns, b.rows, 1, 1}}, NULL);
  float *weights = tensor ? qc_tensor_array(tensor).data : NULL;

  for (gint64 first = 0; weights && first < b.rows; first += TILE)
    for (gint64 column = 0; column < b.columns; column++)
      for (gint64 row = first; row < MIN(first + TILE, b.rows); row++)
        weights[column * b.rows + row] = *qc_matrix_at(b, row, column);
  return tensor;
}

static QcView
add_image(QcPlan *plan, QcBufferKind kind, QcMatrix m)
{
  QcBuffer buffer = {kind, ((m.rows - 1) * m.row_stride + m.columns) * sizeof(float), 0, 0, NULL};
  gint64 size = m.rows * m.row_stride;

  g_array_append_val(plan->buffers, buffer);
  return (QcView){plan->buffers->len - 1,
                  QC_DTYPE_FLOAT32,
                  0,
                  {4, {1, 1, m.rows, m.columns}},
                  {size, size, m.row_stride, 1}};
}

/* As a 1x1 convolution, which has tuned kernels. */
static gboolean
multiply_on_backend(QcMatrix a, QcMatrix b, QcMatrix product)
{
  g_autoptr(QcPlan) plan = qc_plan_new(NULL);
  QcStep *step = qc_plan_add_step(plan, QC_STEP_CONV, 1, 1);

  step->inputs[0] = add_image(plan, QC_BUFFER_INPUT, a);
  step->outputs[0] = add_image(plan, QC_BUFFER_OUTPUT, product);
  step->conv = (QcConvStep){
      .window = {.kernel = {1, 1}, .stride = {1, 1}, .dilation = {1, 1}},
      .groups = 1,
      .weights = as_weights(b),
      .bias = qc_tensor_alloc(QC_DTYPE_FLOAT32, &(QcShape){1, {b.columns}}, NULL),
      .clamp = {-INFINITY, INFINITY},
  };
  if (!step->conv.weights || !step->conv.bias)
    return FALSE;

  g_autoptr(QcBackend) cpu = (QcBackend *)qc_registry_create(QC_TYPE_BACKEND, "cpu", NULL);
  g_autoptr(QcExecutor) executor = QC_BACKEND_GET_CLASS(cpu)->prepare(cpu, plan, 1, NULL);
  return executor && executor->run(executor, (gconstpointer[]){a.data}, (gpointer[]){product.data},
                                   NULL, NULL, NULL);
}

float *
qc_matrix_multiply(QcMatrix a, QcMatrix b, GCancellable *cancellable)
{
  g_autofree float *data = g_try_malloc0_n(a.rows * b.columns, sizeof(float));
  QcMatrix product = qc_matrix_dense(data, a.rows, b.columns);
  gint64 width = COLUMN_MULTIPLE *
                 (gint64)ceil(MACS_PER_PART / COLUMN_MULTIPLE / (double)(a.rows * a.columns));

  if (data && a.rows < FEW_ROWS) {
    qc_gemm(data, a, b);
    return g_steal_pointer(&data);
  }
  for (gint64 first = 0; data && first < b.columns; first += width) {
    gint64 count = MIN(width, b.columns - first);
    if (g_cancellable_is_cancelled(cancellable) ||
        !multiply_on_backend(a, qc_matrix_columns(b, first, count),
                             qc_matrix_columns(product, first, count)))
      return NULL;
  }
  return g_steal_pointer(&data);
}

gboolean
qc_matrix_factor(float *matrix, gint64 size)
{
  for (gint64 i = 0; i < size; i++) {
    float *row = matrix + i * size;
    for (gint64 k = 0; k < i; k++)
      add_multiple(row + i, matrix + k * size + i, -matrix[k * size + i], size - i);
    if (!(row[i] > 0 && isfinite(row[i])))
      return FALSE;

    float root = sqrtf(row[i]);
    for (gint64 j = i; j < size; j++)
      row[j] /= root;
  }
  return TRUE;
}
