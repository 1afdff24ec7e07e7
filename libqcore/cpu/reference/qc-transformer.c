/* The reference for the steps of transformers. An item is one pixel, or one query of one head. */
#include "cpu/qc-cpu-task.h"
#include "cpu/reference/qc-scalar.h"
#include "runtime/qc-functions.h"

#include <float.h>

static gpointer
find_pixel(const QcView *view, gpointer const *bases, gint64 pixel)
{
  QcCpuImage image = qc_cpu_image(view, bases);

  return qc_cpu_pixel(&image, 0, 0, pixel);
}

static void
write_result(const QcStep *step, gpointer row, gint64 i, float y, const QcSaturation *saturation)
{
  if (step->outputs[0].dtype == QC_DTYPE_FLOAT32)
    ((float *)row)[i] = y;
  else
    ((guint8 *)row)[i] = qc_saturate(y, saturation);
}

static float
total(const float *x, gint64 count, gboolean of_squares)
{
  float sums[QC_PARTIAL_SUMS] = {0};

  for (gint64 i = 0; i < count; i++)
    sums[i % QC_PARTIAL_SUMS] += of_squares ? x[i] * x[i] : x[i];
  for (int left = QC_PARTIAL_SUMS / 2; left > 0; left /= 2)
    for (int i = 0; i < left; i++)
      sums[i] = sums[2 * i] + sums[2 * i + 1];
  return sums[0];
}

static void
run_norm(const QcCpuTask *task, QcCpuWorker *worker, gint64 pixel)
{
  const QcStep *step = task->step;
  const QcNormStep *norm = &step->norm;
  gconstpointer input = find_pixel(&step->inputs[0], worker->bases, pixel);
  gpointer output = find_pixel(&step->outputs[0], worker->bases, pixel);
  gint64 count = step->outputs[0].shape.dims[3];
  float *x = (float *)worker->scratch;

  for (gint64 i = 0; i < count; i++)
    x[i] = qc_cpu_input_type(step) == QC_CPU_FLOAT
               ? ((const float *)input)[i]
               : (float)(((const guint8 *)input)[i] - norm->input.saturation.zero_point) *
                     norm->input.scale;

  float mean = norm->centres ? total(x, count, FALSE) * norm->share : 0;
  for (gint64 i = 0; i < count; i++)
    x[i] -= mean;
  float factor = qc_inverse_root(total(x, count, TRUE) * norm->share + norm->epsilon);
  for (gint64 i = 0; i < count; i++)
    write_result(step, output, i, (x[i] * factor) * norm->gains[i] + norm->offsets[i],
                 &norm->saturation);
}

static void
run_quantize_rows(const QcCpuTask *task, QcCpuWorker *worker, gint64 pixel)
{
  const QcStep *step = task->step;
  const QcQuantizeRowsStep *rows = &step->quantize_rows;
  const float *x = find_pixel(&step->inputs[0], worker->bases, pixel);
  guint8 *y = find_pixel(&step->outputs[0], worker->bases, pixel);
  gint64 count = step->outputs[0].shape.dims[3];
  float largest = 0, least = 0;

  for (gint64 i = 0; i < count; i++) {
    largest = MAX(x[i], largest);
    least = MIN(x[i], least);
  }
  float scale = MAX(MAX(largest * rows->above, least * rows->below), rows->least_scale);
  *(float *)find_pixel(&step->outputs[1], worker->bases, pixel) = scale;
  for (gint64 i = 0; i < count; i++)
    y[i] = qc_saturate(x[i] * qc_reciprocal(scale), &rows->saturation);
}

typedef struct {
  const QcStep *step;
  gpointer const *bases;
  gint64 batch, head, token;
} Query;

static gpointer
find_token(const Query *query, const QcView *view, gint64 token)
{
  gint64 offset =
      query->batch * view->strides[0] + query->head * view->strides[1] + token * view->strides[2];

  return (guint8 *)qc_view_data(view, query->bases) + offset * (gint64)qc_dtype_size(view->dtype);
}

static float
score(const Query *query, gint64 key)
{
  const QcStep *step = query->step;
  gconstpointer q = find_token(query, &step->inputs[0], query->token);
  gconstpointer k = find_token(query, &step->inputs[1], key);
  gboolean is_float = qc_cpu_input_type(step) == QC_CPU_FLOAT;
  float real = 0;
  gint32 integer = 0;

  for (gint64 i = 0; i < step->inputs[0].shape.dims[3]; i++) {
    if (is_float)
      real += ((const float *)q)[i] * ((const float *)k)[i];
    else
      integer +=
          (((const guint8 *)q)[i] - step->attention.query_zero_point) * ((const guint8 *)k)[i];
  }

  float x = (is_float ? real : (float)integer) * step->attention.scale;
  if (step->n_inputs <= 3)
    return x;
  const float *bias = find_token(query, &step->inputs[3], query->token);
  return x + bias[key * step->inputs[3].strides[3]];
}

/* Integer shares are whole numbers, which floats hold exactly. Returns their sum. */
static float
find_shares(const Query *query, float *shares)
{
  const QcStep *step = query->step;
  gint64 n_keys = step->inputs[1].shape.dims[2];
  float largest = -FLT_MAX;
  double sum = 0;

  for (gint64 key = 0; key < n_keys; key++) {
    shares[key] = score(query, key);
    largest = MAX(shares[key], largest);
  }
  for (gint64 key = 0; key < n_keys; key++) {
    float t = (shares[key] - largest) * QC_LOG2_E;
    if (qc_cpu_input_type(step) == QC_CPU_FLOAT)
      shares[key] = t < QC_LEAST_FLOAT_EXPONENT ? 0 : qc_exp2(t);
    else
      shares[key] = rintf(
          ldexpf(qc_coarse_exp2(MAX(t, QC_LEAST_INTEGER_EXPONENT)), step->attention.share_bits));
    sum += shares[key];
  }
  return (float)sum;
}

/* A double holds the sums of integers exactly. */
static float
mix_values(const Query *query, const float *shares, gint64 feature)
{
  const QcStep *step = query->step;
  double sum = 0;

  for (gint64 key = 0; key < step->inputs[2].shape.dims[2]; key++) {
    gconstpointer v = find_token(query, &step->inputs[2], key);
    if (qc_cpu_input_type(step) == QC_CPU_FLOAT)
      sum += (double)shares[key] * ((const float *)v)[feature];
    else
      sum +=
          (double)shares[key] * (((const guint8 *)v)[feature] - step->attention.value_zero_point);
  }
  return (float)sum;
}

static void
run_attention(const QcCpuTask *task, QcCpuWorker *worker, gint64 item)
{
  const QcStep *step = task->step;
  const gint64 *dims = step->outputs[0].shape.dims;
  const Query query = {.step = step,
                       .bases = worker->bases,
                       .batch = item / dims[2] / dims[1],
                       .head = item / dims[2] % dims[1],
                       .token = item % dims[2]};
  float *shares = (float *)worker->scratch, sum = find_shares(&query, shares);
  float factor = step->attention.multiplier * qc_reciprocal(MAX(sum, 1));
  gpointer output = find_token(&query, &step->outputs[0], query.token);

  for (gint64 i = 0; i < dims[3]; i++)
    write_result(step, output, i, mix_values(&query, shares, i) * factor,
                 &step->attention.saturation);
}

gboolean
qc_cpu_prepare_transformer_reference(QcCpuTask *task, const QcCpuContext *context)
{
  const QcStep *step = task->step;

  switch (step->kind) {
  case QC_STEP_NORM:
    task->run = run_norm;
    task->scratch_size = step->inputs[0].shape.dims[3] * sizeof(float);
    break;
  case QC_STEP_QUANTIZE_ROWS:
    task->run = run_quantize_rows;
    break;
  case QC_STEP_ATTENTION:
    task->run = run_attention;
    task->scratch_size = step->inputs[1].shape.dims[2] * sizeof(float);
    break;
  default:
    return TRUE;
  }
  task->n_items = qc_shape_product(&step->outputs[0].shape, 0, 3);
  return TRUE;
}
