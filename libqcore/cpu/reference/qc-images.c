/* The reference for steps over images. It shares nothing with the other drivers, so that the tests
 * check their tiling and packing too. An item is one row of the output. */
#include "cpu/qc-cpu-task.h"
#include "cpu/reference/qc-scalar.h"

#include <string.h>

/* One output pixel, and the images around it. */
typedef struct {
  const QcStep *step;
  QcCpuImage input;
  gint64 n, row, column;
  gint64 channels;
  gint64 position; /* within its image */
  gboolean is_float;
  gconstpointer residual;
  gpointer output;
} Pixel;

/* The input pixel under a tap, or NULL in the padding. */
static gconstpointer
find_tap(const Pixel *pixel, const QcWindow *window, gint64 tap)
{
  gint64 row = qc_cpu_tap_position(window, 0, pixel->row, tap / window->kernel[1]);
  gint64 column = qc_cpu_tap_position(window, 1, pixel->column, tap % window->kernel[1]);

  if (!qc_cpu_is_inside(&pixel->input, row, column))
    return NULL;
  return qc_cpu_pixel(&pixel->input, pixel->n, row, column);
}

static gint64
count_taps(const QcWindow *window)
{
  return (gint64)window->kernel[0] * window->kernel[1];
}

static float
sum_f32(const Pixel *pixel, gint64 channel, gint64 first_input, gint64 depth)
{
  const QcConvStep *conv = &pixel->step->conv;
  gint64 taps = count_taps(&conv->window);
  const float *w = (const float *)qc_tensor_array(conv->weights).data + channel * depth * taps;
  float sum = ((const float *)qc_tensor_array(conv->bias).data)[channel];

  for (gint64 tap = 0; tap < taps; tap++) {
    const float *x = find_tap(pixel, &conv->window, tap);
    for (gint64 i = 0; x && i < depth; i++)
      sum += x[first_input + i] * w[i * taps + tap];
  }
  return sum;
}

static gint32
sum_u8(const Pixel *pixel, gint64 channel, gint64 first_input, gint64 depth)
{
  const QcConvStep *conv = &pixel->step->conv;
  gint64 taps = count_taps(&conv->window);
  const gint8 *w = (const gint8 *)qc_tensor_array(conv->weights).data + channel * depth * taps;
  int weight_zero_point = conv->weight_zero_points ? conv->weight_zero_points[channel] : 0;
  /* Unsigned, so that it wraps as the vector instructions do. */
  guint32 sum = ((const gint32 *)qc_tensor_array(conv->bias).data)[channel];

  for (gint64 tap = 0; tap < taps; tap++) {
    const guint8 *x = find_tap(pixel, &conv->window, tap);
    for (gint64 i = 0; x && i < depth; i++)
      sum +=
          (x[first_input + i] - conv->input_zero_point) * (w[i * taps + tap] - weight_zero_point);
  }
  return (gint32)sum;
}

static int
times(int a, int b)
{
  return (a * b + (1 << 14)) >> 15;
}

static guint8
apply_gate(const QcConvStep *conv, gint64 c, float v)
{
  const QcGateChannel *channel = &conv->gate_channels[c];
  int x = (int)lrintf(CLAMP(v, G_MININT16, G_MAXINT16)), position = x * channel->span;
  int i = CLAMP(position >> 16, -QC_GATE_SIZE / 2, QC_GATE_SIZE / 2 - 1) & (QC_GATE_SIZE - 1);
  int gate = conv->gate->starts[i] + (((position & 0xffff) * conv->gate->rises[i]) >> 16);
  int shifted = times(x, gate) + channel->offset;
  int y = times(CLAMP(shifted, G_MININT16, G_MAXINT16), channel->gain);

  return CLAMP(y, conv->saturation.min, conv->saturation.max);
}

static void
convolve(const Pixel *pixel)
{
  const QcConvStep *conv = &pixel->step->conv;
  gint64 depth = pixel->input.channels / conv->groups;

  for (gint64 c = 0; c < pixel->channels; c++) {
    gint64 first_input = c / (pixel->channels / conv->groups) * depth;
    float real = pixel->is_float
                     ? sum_f32(pixel, c, first_input, depth)
                     : (float)sum_u8(pixel, c, first_input, depth) * conv->multipliers[c];

    if (pixel->step->outputs[0].dtype == QC_DTYPE_FLOAT32) {
      const float *residual = pixel->residual;
      float y = qc_clamp(real, &conv->clamp);
      ((float *)pixel->output)[c] = residual ? qc_clamp(y + residual[c], &conv->residual.clamp) : y;
    } else {
      const guint8 *residual = pixel->residual;
      guint8 y = conv->gate ? apply_gate(conv, c, real) : qc_saturate(real, &conv->saturation);
      y = conv->table ? conv->table[y] : y;
      ((guint8 *)pixel->output)[c] = residual ? qc_add_u8(y, residual[c], &conv->residual) : y;
    }
  }
}

static float
read_value(const Pixel *pixel, gconstpointer values, gint64 channel)
{
  return pixel->is_float ? ((const float *)values)[channel] : ((const guint8 *)values)[channel];
}

static void
write_value(const Pixel *pixel, gint64 channel, float value)
{
  if (pixel->is_float)
    ((float *)pixel->output)[channel] = value;
  else
    ((guint8 *)pixel->output)[channel] = lrintf(value);
}

static void
max_pool(const Pixel *pixel)
{
  const QcWindow *window = &pixel->step->pool.window;

  for (gint64 c = 0; c < pixel->channels; c++) {
    float largest = -INFINITY;
    for (gint64 tap = 0; tap < count_taps(window); tap++) {
      gconstpointer x = find_tap(pixel, window, tap);
      if (x)
        largest = MAX(read_value(pixel, x, c), largest);
    }
    write_value(pixel, c, largest);
  }
}

static void
average_pool(const Pixel *pixel)
{
  const QcPoolStep *pool = &pixel->step->pool;
  float multiplier = pool->multipliers[pixel->position];

  for (gint64 c = 0; c < pixel->channels; c++) {
    float real_sum = 0;
    guint32 sum = 0;
    for (gint64 tap = 0; tap < count_taps(&pool->window); tap++) {
      gconstpointer x = find_tap(pixel, &pool->window, tap);
      if (x && pixel->is_float)
        real_sum += ((const float *)x)[c];
      else if (x)
        sum += ((const guint8 *)x)[c] - pool->input_zero_point;
    }
    write_value(pixel, c,
                pixel->is_float ? real_sum * multiplier
                                : qc_saturate((float)(gint32)sum * multiplier, &pool->saturation));
  }
}

static float
mix(float a, float b, float weight)
{
  return a * (1 - weight) + b * weight;
}

static void
resize(const Pixel *pixel)
{
  const QcResizeTap row = pixel->step->resize.rows[pixel->row];
  const QcResizeTap column = pixel->step->resize.columns[pixel->column];
  gconstpointer top_left = qc_cpu_pixel(&pixel->input, pixel->n, row.low, column.low);
  gconstpointer top_right = qc_cpu_pixel(&pixel->input, pixel->n, row.low, column.high);
  gconstpointer bottom_left = qc_cpu_pixel(&pixel->input, pixel->n, row.high, column.low);
  gconstpointer bottom_right = qc_cpu_pixel(&pixel->input, pixel->n, row.high, column.high);

  if (pixel->step->resize.nearest) {
    memcpy(pixel->output, top_left, pixel->channels * pixel->input.element_size);
    return;
  }
  for (gint64 c = 0; c < pixel->channels; c++) {
    float top = mix(read_value(pixel, top_left, c), read_value(pixel, top_right, c), column.weight);
    float bottom =
        mix(read_value(pixel, bottom_left, c), read_value(pixel, bottom_right, c), column.weight);
    write_value(pixel, c, mix(top, bottom, row.weight));
  }
}

static void (*const pixel_functions[QC_N_STEP_KINDS])(const Pixel *pixel) = {
    [QC_STEP_CONV] = convolve,     [QC_STEP_DEPTHWISE] = convolve,
    [QC_STEP_MAX_POOL] = max_pool, [QC_STEP_AVERAGE_POOL] = average_pool,
    [QC_STEP_RESIZE] = resize,
};

static void
run_row(const QcCpuTask *task, QcCpuWorker *worker, gint64 item)
{
  const QcStep *step = task->step;
  QcCpuImage output = qc_cpu_image(&step->outputs[0], worker->bases);
  Pixel pixel = {
      .step = step,
      .input = qc_cpu_image(&step->inputs[0], worker->bases),
      .n = item / output.height,
      .row = item % output.height,
      .channels = output.channels,
      .is_float = step->inputs[0].dtype == QC_DTYPE_FLOAT32,
  };

  for (; pixel.column < output.width; pixel.column++) {
    pixel.position = pixel.row * output.width + pixel.column;
    pixel.output = qc_cpu_pixel(&output, pixel.n, pixel.row, pixel.column);
    if (step->n_inputs > 1) {
      QcCpuImage residual = qc_cpu_image(&step->inputs[1], worker->bases);
      pixel.residual = qc_cpu_pixel(&residual, pixel.n, pixel.row, pixel.column);
    }
    pixel_functions[step->kind](&pixel);
  }
}

gboolean
qc_cpu_prepare_reference(QcCpuTask *task, const QcCpuContext *context)
{
  if (pixel_functions[task->step->kind]) {
    task->run = run_row;
    task->n_items = qc_shape_product(&task->step->outputs[0].shape, 0, 2);
  }
  return TRUE;
}
