#include "cases.h"

#include <math.h>

#define PICK(...) \
  ((const int[]){ \
      __VA_ARGS__})[random_between(0, (int)(sizeof((int[]){__VA_ARGS__}) / sizeof(int)) - 1)]

static guint64 state;

void
random_seed(guint32 seed)
{
  state = seed * G_GUINT64_CONSTANT(0x9e3779b97f4a7c15);
}

int
random_between(int low, int high)
{
  state = state * G_GUINT64_CONSTANT(6364136223846793005) + 1;
  return low + (int)((state >> 33) % (guint32)(high - low + 1));
}

static gboolean
one_in(int n)
{
  return random_between(1, n) == 1;
}

static float
random_float(float low, float high)
{
  return low + (high - low) * (float)random_between(0, 1 << 20) / (1 << 20);
}

void
random_fill(gpointer data, gsize size, QcDType dtype)
{
  gboolean extreme = one_in(4);

  if (dtype == QC_DTYPE_FLOAT32)
    for (gsize i = 0; i < size / sizeof(float); i++)
      ((float *)data)[i] = extreme ? (float)random_between(-300, 300) / 2 : random_float(-2, 2);
  else
    for (gsize i = 0; i < size; i++)
      ((guint8 *)data)[i] = (extreme ? PICK(0, 255, 255) : random_between(0, 255)) ^
                            (dtype == QC_DTYPE_INT8 ? 0x80 : 0);
}

static QcTensor *
random_tensor(QcDType dtype, QcShape shape)
{
  QcTensor *tensor = qc_tensor_alloc(dtype, &shape, NULL);

  random_fill(qc_tensor_array(tensor).data, qc_shape_count(&shape) * qc_dtype_size(dtype), dtype);
  return tensor;
}

/* Views */

/* Gives `view` a buffer that ends with its last element. */
static void
add_buffer(QcPlan *plan, QcBufferKind kind, QcView *view)
{
  gint64 end = view->offset + 1;

  for (int axis = 0; axis < view->shape.rank; axis++)
    end += (view->shape.dims[axis] - 1) * view->strides[axis];
  QcBuffer buffer = {
      .kind = kind, .size = end * qc_dtype_size(view->dtype), .port = plan->buffers->len};
  if (kind == QC_BUFFER_ARENA) {
    buffer.arena_offset = plan->arena_size;
    plan->arena_size += (buffer.size / QC_ARENA_ALIGNMENT + 1) * QC_ARENA_ALIGNMENT;
  }
  view->buffer = plan->buffers->len;
  g_array_append_val(plan->buffers, buffer);
}

/* Sometimes a part of a wider image. */
static QcView
add_image(QcPlan *plan, QcBufferKind kind, QcDType dtype, QcShape shape)
{
  gint64 gap = one_in(kind == QC_BUFFER_ARENA ? 10 : 3) ? PICK(1, 5, 16, 64) : 0,
         pixel = shape.dims[3] + gap;
  QcView view = {0,
                 dtype,
                 random_between(0, gap),
                 shape,
                 {shape.dims[1] * shape.dims[2] * pixel, shape.dims[2] * pixel, pixel, 1}};

  add_buffer(plan, kind, &view);
  return view;
}

/* Around the widths of vectors and panels. */
static int
random_channels(void)
{
  return one_in(2) ? random_between(1, 70) : PICK(3, 8, 16, 24, 32, 48, 64, 65, 80, 96, 129, 144);
}

/* Now and then wide or tall enough to be cut into bands and spans. */
static QcShape
random_image_shape(int channels)
{
  int height = random_between(1, 9), width = random_between(1, 15);

  if (one_in(8))
    width = random_between(30, 70);
  else if (one_in(8))
    height = random_between(20, 40);
  return (QcShape){4, {one_in(6) ? 2 : 1, height, width, channels}};
}

typedef enum {
  WINDOW_ANY,
  WINDOW_POINT,
  WINDOW_USUAL,    /* 3x3 or 5x5, with any padding */
  WINDOW_WINOGRAD, /* 3x3 with a stride of 1, and any padding */
  WINDOW_POOL,     /* every one meets the image */
} WindowKind;

/* Turns `shape` into the output's. */
static QcWindow
random_window(QcShape *shape, WindowKind kind)
{
  int size = kind == WINDOW_USUAL ? PICK(3, 5) : PICK(1, 1, 2, 3, 3, 3, 5), stride = PICK(1, 1, 2);
  gboolean regular = kind == WINDOW_USUAL || !one_in(3), padded = !one_in(3), even = one_in(2);
  QcWindow window = {{1, 1}, {1, 1}, {1, 1}, {0, 0}, {0, 0}};

  if (kind == WINDOW_WINOGRAD) {
    regular = TRUE;
    size = 3;
    stride = 1;
  }
  for (int axis = 0; axis < 2 && kind != WINDOW_POINT; axis++) {
    gint64 *length = &shape->dims[1 + axis];
    window.kernel[axis] = regular ? size : PICK(1, 2, 3, 4, 7);
    window.stride[axis] = regular ? stride : random_between(1, 3);
    window.dilation[axis] = regular || *length < 3 ? 1 : PICK(1, 2, 3);

    int reach = (window.kernel[axis] - 1) * window.dilation[axis];
    int most = kind == WINDOW_POOL ? reach : reach + 2;
    window.pad_begin[axis] = !padded ? 0 : even ? reach / 2 : random_between(0, most);
    window.pad_end[axis] = !padded ? 0 : even ? reach / 2 : random_between(0, most);
    window.pad_end[axis] = MAX(window.pad_end[axis], reach + 1 - *length - window.pad_begin[axis]);
    *length = (*length + window.pad_begin[axis] + window.pad_end[axis] - reach - 1) /
                  window.stride[axis] +
              1;
  }
  return window;
}

/* Parameters */

static int
random_zero_point(void)
{
  return one_in(2) ? PICK(0, 0, 0, 128, 255) : random_between(0, 255);
}

static QcSaturation
random_saturation(void)
{
  gboolean full = !one_in(4);

  return (QcSaturation){random_zero_point(), full ? 0 : random_between(0, 128),
                        full ? 255 : random_between(128, 255)};
}

static QcClamp
random_clamp(void)
{
  return (QcClamp){one_in(2) ? -INFINITY : 0, one_in(2) ? INFINITY : 600};
}

/* Powers of two make ties, and huge values overflow int32. */
static float
random_scale(float typical)
{
  float scale = typical * random_float(0.5F, 2);

  if (one_in(100))
    return one_in(2) ? 3e8F : 1e33F;
  return one_in(3) ? exp2f(roundf(log2f(scale))) : scale;
}

static QcAddStep
random_add(void)
{
  QcSaturation bounds = random_saturation();

  return (QcAddStep){random_scale(0.6F), random_scale(0.6F), (float)random_between(-200, 50) / 2,
                     bounds.min,         bounds.max,         random_clamp()};
}

static guint8 *
random_tables(int count)
{
  guint8 *tables = g_malloc(256 * count);

  for (int i = 0; i < 256 * count; i++)
    tables[i] = random_between(0, 255);
  return tables;
}

/* Steps over images */

/* Every segment differs from its neighbours, so a wrong index shows. */
static void
add_gate(QcConvStep *conv, int channels, float spread, gboolean wild)
{
  conv->gate = g_new(QcGate, 1);
  conv->gate_channels = g_new(QcGateChannel, channels);
  for (int i = 0; i < QC_GATE_SIZE; i++) {
    gboolean is_end = i == QC_GATE_SIZE / 2 - 1 || i == QC_GATE_SIZE / 2;
    conv->gate->starts[i] = one_in(8) ? G_MAXINT16 : random_between(0, G_MAXINT16);
    conv->gate->rises[i] = is_end ? 0 : random_between(0, G_MAXINT16 - conv->gate->starts[i]);
  }
  for (int c = 0; c < channels; c++) {
    conv->multipliers[c] = wild ? random_scale(200 / spread) : random_float(20, 300) / spread;
    conv->gate_channels[c].span = one_in(8) ? PICK(1, G_MAXINT16) : random_between(32, 200);
    conv->gate_channels[c].offset =
        one_in(8) ? PICK(G_MININT16, G_MAXINT16) : random_between(0, 9000);
    conv->gate_channels[c].gain = one_in(8) ? G_MAXINT16 : random_between(100, 900);
  }
}

static void
add_integer_parameters(QcConvStep *conv, int channels, QcDType output)
{
  float spread = 100 * sqrtf(qc_shape_product(qc_tensor_shape(conv->weights), 1, 4));
  gint32 *bias = qc_tensor_array(conv->bias).data;
  gboolean wild = one_in(5);

  conv->input_zero_point = random_zero_point();
  conv->saturation = random_saturation();
  conv->multipliers = g_new(float, channels);
  for (int c = 0; c < channels; c++) {
    bias[c] = wild && one_in(8) ? PICK(G_MININT32, G_MAXINT32) : random_between(-5000, 5000);
    conv->multipliers[c] = wild ? random_scale(1 / spread) : random_float(0.3F, 1.5F) / spread;
  }
  if (one_in(5)) {
    conv->weight_zero_points = g_new(gint8, channels);
    random_fill(conv->weight_zero_points, channels, QC_DTYPE_INT8);
  }
  if (output == QC_DTYPE_UINT8 && one_in(4))
    conv->table = random_tables(1);
  else if (output == QC_DTYPE_UINT8 && one_in(4))
    add_gate(conv, channels, spread, wild);
}

/* `groups` is 0 for a depthwise convolution. */
static QcView
add_conv(QcPlan *plan, QcView input, int channels, int groups, WindowKind window, QcBufferKind kind)
{
  gboolean is_float = input.dtype == QC_DTYPE_FLOAT32;
  QcDType dtype = kind == QC_BUFFER_OUTPUT && one_in(8) ? QC_DTYPE_FLOAT32 : input.dtype;
  QcStep *step =
      qc_plan_add_step(plan, groups ? QC_STEP_CONV : QC_STEP_DEPTHWISE, one_in(3) ? 2 : 1, 1);
  QcConvStep *conv = &step->conv;
  QcShape shape = input.shape;

  conv->window = random_window(&shape, window);
  conv->groups = groups ? groups : channels;
  conv->weights = random_tensor(is_float ? QC_DTYPE_FLOAT32 : QC_DTYPE_INT8,
                                (QcShape){4,
                                          {channels, shape.dims[3] / conv->groups,
                                           conv->window.kernel[0], conv->window.kernel[1]}});
  conv->bias =
      random_tensor(is_float ? QC_DTYPE_FLOAT32 : QC_DTYPE_INT32, (QcShape){1, {channels}});
  conv->clamp = random_clamp();
  conv->residual = random_add();
  if (!is_float)
    add_integer_parameters(conv, channels, dtype);

  shape.dims[3] = channels;
  step->inputs[0] = input;
  if (step->n_inputs > 1)
    step->inputs[1] = add_image(plan, QC_BUFFER_INPUT, dtype, shape);
  return step->outputs[0] = add_image(plan, kind, dtype, shape);
}

void
make_conv(QcPlan *plan, QcDType dtype)
{
  int groups = one_in(5) ? random_between(2, 3) : 1;
  QcShape shape = random_image_shape(
      groups * (one_in(2) ? PICK(1, 2, 3, 4, 16) : random_between(1, 40 / groups)));
  int wanted = random_channels(), channels = groups * MAX(wanted / groups, 1);

  /* Few pixels and many weights, as at the end of a network. */
  if (one_in(12))
    shape = (QcShape){
        4, {1, random_between(1, 2), random_between(1, 7), groups * PICK(255, 512, 2100)}};
  add_conv(plan, add_image(plan, QC_BUFFER_INPUT, dtype, shape), channels, groups,
           one_in(3) || shape.dims[3] > 100 ? WINDOW_POINT : WINDOW_ANY, QC_BUFFER_OUTPUT);
}

static QcConvStep *
last_conv(const QcPlan *plan)
{
  return &g_array_index(plan->steps, QcStep, plan->steps->len - 1).conv;
}

/* Each pair of input channels has weights that sum to at most 128 in size, and often to just that.
 * Now and then one pair of the layer is a little over. */
void
make_conv_of_small_pairs(QcPlan *plan, QcDType dtype)
{
  QcShape shape = random_image_shape(2 * random_between(1, 12));

  add_conv(plan, add_image(plan, QC_BUFFER_INPUT, dtype, shape), random_channels(), 1,
           one_in(2) ? WINDOW_POINT : WINDOW_ANY, QC_BUFFER_OUTPUT);

  QcArray weights = qc_tensor_array(last_conv(plan)->weights);
  gint8 *w = weights.data;
  int taps = qc_shape_product(&weights.shape, 2, 4), count = qc_shape_count(&weights.shape);
  for (int i = 0; i < count; i++)
    if (i / taps % 2)
      w[i] = CLAMP(w[i], -128 - w[i - taps], 128 - w[i - taps]);
  if (one_in(4)) {
    int first = random_between(0, count / taps / 2 - 1) * 2 * taps + random_between(0, taps - 1);
    int sign = PICK(-1, 1);
    w[first] = sign * 127;
    w[first + taps] = sign * 2;
  }
}

void
make_winograd(QcPlan *plan, QcDType dtype)
{
  QcShape shape = random_image_shape(one_in(2) ? PICK(3, 8, 16, 32, 33) : random_between(1, 40));

  if (one_in(12))
    shape = (QcShape){4, {1, random_between(1, 6), random_between(4, 9), random_between(120, 300)}};
  add_conv(plan, add_image(plan, QC_BUFFER_INPUT, dtype, shape), random_channels(), 1,
           WINDOW_WINOGRAD, QC_BUFFER_OUTPUT);
}

static void
add_depthwise(QcPlan *plan, QcDType dtype, WindowKind window)
{
  int channels = one_in(10) ? random_between(200, 700) : random_channels();

  add_conv(plan, add_image(plan, QC_BUFFER_INPUT, dtype, random_image_shape(channels)), channels, 0,
           window, QC_BUFFER_OUTPUT);
}

void
make_depthwise(QcPlan *plan, QcDType dtype)
{
  add_depthwise(plan, dtype, WINDOW_ANY);
}

void
make_direct_depthwise(QcPlan *plan, QcDType dtype)
{
  add_depthwise(plan, dtype, WINDOW_USUAL);
}

static QcView
add_pool(QcPlan *plan, QcView input, QcStepKind kind, QcBufferKind output_kind)
{
  QcStep *step = qc_plan_add_step(plan, kind, 1, 1);
  QcShape shape = input.shape;

  if (one_in(4)) {
    step->pool.window = (QcWindow){{shape.dims[1], shape.dims[2]}, {1, 1}, {1, 1}, {0, 0}, {0, 0}};
    shape.dims[1] = shape.dims[2] = 1;
  } else {
    step->pool.window = random_window(&shape, WINDOW_POOL);
  }
  if (kind == QC_STEP_AVERAGE_POOL) {
    step->pool.input_zero_point = random_zero_point();
    step->pool.saturation = random_saturation();
    step->pool.multipliers = g_new(float, shape.dims[1] * shape.dims[2]);
    for (gint64 i = 0; i < shape.dims[1] * shape.dims[2]; i++)
      step->pool.multipliers[i] =
          random_scale(1.F / step->pool.window.kernel[0] / step->pool.window.kernel[1]);
  }
  step->inputs[0] = input;
  return step->outputs[0] = add_image(plan, output_kind, input.dtype, shape);
}

static void
make_pool(QcPlan *plan, QcDType dtype, QcStepKind kind)
{
  QcShape shape = random_image_shape(random_channels());

  /* Large enough for threads to share the channels of one output row. */
  if (one_in(20))
    shape = (QcShape){4, {1, 2, random_between(70, 80), random_between(250, 400)}};
  add_pool(plan, add_image(plan, QC_BUFFER_INPUT, dtype, shape), kind, QC_BUFFER_OUTPUT);
}

void
make_max_pool(QcPlan *plan, QcDType dtype)
{
  make_pool(plan, dtype, QC_STEP_MAX_POOL);
}

void
make_average_pool(QcPlan *plan, QcDType dtype)
{
  make_pool(plan, dtype, QC_STEP_AVERAGE_POOL);
}

/* Steps that each feed the next through the arena, and share the threads' scratch memory. */
void
make_chain(QcPlan *plan, QcDType dtype)
{
  QcShape shape = {
      4, {one_in(6) ? 2 : 1, random_between(10, 50), random_between(10, 30), random_between(1, 6)}};
  QcView view = add_image(plan, QC_BUFFER_INPUT, dtype, shape);

  for (int left = random_between(2, 5); left > 0; left--) {
    QcBufferKind kind = left > 1 ? QC_BUFFER_ARENA : QC_BUFFER_OUTPUT;
    gint64 channels = view.shape.dims[3];
    if (one_in(5))
      view = add_pool(plan, view, QC_STEP_MAX_POOL, kind);
    else if (one_in(2))
      view = add_conv(plan, view, channels, 0, WINDOW_USUAL, kind);
    else
      view = add_conv(plan, view, channels > 8 ? random_between(1, 8) : PICK(16, 24, 70), 1,
                      one_in(2) ? WINDOW_POINT : WINDOW_ANY, kind);
  }
}

static QcResizeTap *
random_taps(gint64 count, gint64 size, gboolean nearest)
{
  QcResizeTap *taps = g_new(QcResizeTap, count);

  for (gint64 i = 0; i < count; i++) {
    int low = random_between(0, size - 1);
    float weight = one_in(2) ? (float)random_between(0, 3) / 4 : random_float(0, 1);
    taps[i] =
        nearest ? (QcResizeTap){low, low, 0} : (QcResizeTap){low, MIN(low + 1, size - 1), weight};
  }
  return taps;
}

void
make_resize(QcPlan *plan, QcDType dtype)
{
  QcStep *step = qc_plan_add_step(plan, QC_STEP_RESIZE, 1, 1);
  QcShape from = random_image_shape(random_channels()), to = random_image_shape(from.dims[3]);
  gboolean nearest = one_in(3);

  to.dims[0] = from.dims[0];
  step->inputs[0] = add_image(plan, QC_BUFFER_INPUT, dtype, from);
  step->outputs[0] = add_image(plan, QC_BUFFER_OUTPUT, dtype, to);
  step->resize = (QcResizeStep){nearest, random_taps(to.dims[1], from.dims[1], nearest),
                                random_taps(to.dims[2], from.dims[2], nearest)};
}

/* Element by element */

/* Inputs may also be transposed in their last two axes, strided or broadcast. */
static QcView
add_operand(QcPlan *plan, QcBufferKind kind, QcDType dtype, const QcShape *shape)
{
  gboolean is_input = kind == QC_BUFFER_INPUT,
           transposed = is_input && shape->rank > 1 && one_in(3);
  QcView view = {.dtype = dtype, .offset = random_between(0, 3), .shape = *shape};
  gint64 stride = one_in(8) ? 2 : 1;

  for (int i = 0; i < shape->rank; i++) {
    int axis = shape->rank - 1 - (transposed && i < 2 ? 1 - i : i);
    if (is_input && one_in(axis == shape->rank - 2 ? 4 : 10))
      continue;
    view.strides[axis] = stride;
    stride = stride * shape->dims[axis] + (one_in(4) ? random_between(1, 9) : 0);
  }
  add_buffer(plan, kind, &view);
  return view;
}

static QcStep *
add_map(QcPlan *plan, QcStepKind kind, QcDType from, QcDType to)
{
  QcStep *step =
      qc_plan_add_step(plan, kind, kind == QC_STEP_ADD || kind == QC_STEP_MUL ? 2 : 1, 1);
  QcShape shape = {.rank = random_between(1, 4)};

  for (int axis = 0; axis < shape.rank; axis++)
    shape.dims[axis] = random_between(1, axis == shape.rank - 2 ? 150 : 4);
  shape.dims[shape.rank - 1] = shape.rank == 1 ? random_between(1, 20000)
                               : one_in(3)     ? PICK(2, 3)
                                               : random_channels();
  for (guint i = 0; i < step->n_inputs; i++)
    step->inputs[i] = add_operand(plan, QC_BUFFER_INPUT, from, &shape);
  step->outputs[0] = add_operand(plan, QC_BUFFER_OUTPUT, to, &shape);
  return step;
}

void
make_add(QcPlan *plan, QcDType dtype)
{
  add_map(plan, QC_STEP_ADD, dtype, dtype)->add = random_add();
}

void
make_mul(QcPlan *plan, QcDType dtype)
{
  add_map(plan, QC_STEP_MUL, dtype, dtype)->mul =
      (QcMulStep){random_zero_point(), random_zero_point(), random_scale(0.01F),
                  random_saturation(), random_clamp()};
}

void
make_table(QcPlan *plan, QcDType dtype)
{
  QcStep *step = add_map(plan, QC_STEP_TABLE, dtype, dtype);
  const QcShape *shape = &step->outputs[0].shape;
  int count = shape->rank > 1 && one_in(4) ? shape->dims[shape->rank - 1] : 1;

  step->table = (QcTableStep){random_tables(count), count};
}

static QcConvertStep
random_convert(void)
{
  return (QcConvertStep){one_in(3)    ? 1
                         : one_in(20) ? 1e-30F
                                      : random_float(0.01F, 0.03F),
                         random_saturation()};
}

void
make_convert(QcPlan *plan, QcDType dtype)
{
  QcStep *step = dtype == QC_DTYPE_FLOAT32
                     ? add_map(plan, QC_STEP_QUANTIZE, dtype, QC_DTYPE_UINT8)
                     : add_map(plan, QC_STEP_DEQUANTIZE, dtype, QC_DTYPE_FLOAT32);

  step->convert = random_convert();
}

void
make_copy(QcPlan *plan, QcDType dtype)
{
  if (dtype == QC_DTYPE_UINT8 && one_in(5))
    dtype = PICK(QC_DTYPE_INT16, QC_DTYPE_INT64);
  add_map(plan, QC_STEP_COPY, dtype, dtype);
}

/* From a view with the given strides to a dense one. */
static QcStep *
add_reordering(QcPlan *plan, QcStepKind kind, QcDType dtype, int rows, int columns, int row_stride,
               int column_stride)
{
  QcStep *step = qc_plan_add_step(plan, kind, 1, 1);
  QcShape shape = {3, {random_between(1, 3), rows, columns}};

  step->inputs[0] = (QcView){0, dtype, 0, shape, {2 * rows * columns, row_stride, column_stride}};
  step->outputs[0] = (QcView){
      0, kind == QC_STEP_COPY ? dtype : QC_DTYPE_UINT8, 0, shape, {rows * columns, columns, 1}};
  add_buffer(plan, QC_BUFFER_INPUT, step->inputs);
  add_buffer(plan, QC_BUFFER_OUTPUT, step->outputs);
  return step;
}

void
make_transpose(QcPlan *plan, QcDType dtype)
{
  int rows = random_between(1, 300);

  add_reordering(plan, QC_STEP_COPY, dtype, rows, random_between(1, 200), 1, rows);
}

/* The input is dense along the first of three axes. */
void
make_outer_transpose(QcPlan *plan, QcDType dtype)
{
  QcStep *step = qc_plan_add_step(plan, QC_STEP_COPY, 1, 1);
  int planes = random_between(1, 40), rows = random_between(2, 4), columns = random_between(1, 150);
  QcShape shape = {3, {planes, rows, columns}};

  step->inputs[0] = (QcView){0, dtype, 0, shape, {1, planes, planes * rows + PICK(0, 7)}};
  step->outputs[0] = (QcView){0, dtype, 0, shape, {rows * columns, columns, 1}};
  add_buffer(plan, QC_BUFFER_INPUT, step->inputs);
  add_buffer(plan, QC_BUFFER_OUTPUT, step->outputs);
}

void
make_zip(QcPlan *plan, QcDType dtype)
{
  int rows = random_between(2, 200);

  add_reordering(plan, QC_STEP_COPY, dtype, rows, 2, 1, rows);
}

void
make_unzip(QcPlan *plan, QcDType dtype)
{
  int columns = random_between(1, 200);

  add_reordering(plan, QC_STEP_COPY, dtype, random_between(1, 9), columns, 2 * columns, 2);
}

void
make_quantize_planes(QcPlan *plan, QcDType dtype)
{
  int rows = random_between(2, one_in(4) ? 12000 : 70);

  add_reordering(plan, QC_STEP_QUANTIZE, dtype, rows, 3, 1, rows)->convert = random_convert();
}

/* Transformers */

static float *
random_floats(gint64 count, float reach)
{
  float *values = g_new(float, count);

  for (gint64 i = 0; i < count; i++)
    values[i] = random_float(-reach, reach);
  return values;
}

void
make_norm(QcPlan *plan, QcDType dtype)
{
  QcStep *step = qc_plan_add_step(plan, QC_STEP_NORM, 1, 1);
  int channels = random_channels();
  QcShape shape = random_image_shape(channels);

  step->inputs[0] = add_image(plan, QC_BUFFER_INPUT, dtype, shape);
  step->outputs[0] =
      add_image(plan, QC_BUFFER_OUTPUT, PICK(QC_DTYPE_UINT8, QC_DTYPE_FLOAT32), shape);
  step->norm = (QcNormStep){.centres = !one_in(4), .share = 1.F / channels, .epsilon = 1e-5F};
  step->norm.input.scale = random_float(0.01F, 2);
  step->norm.input.saturation.zero_point = random_zero_point();
  step->norm.gains = random_floats(channels, 60);
  step->norm.offsets = random_floats(channels, 20);
  step->norm.saturation = random_saturation();
}

/* The scales are multiplied back in, so that the plan's one output shows them as well. */
void
make_quantize_rows(QcPlan *plan, QcDType dtype)
{
  QcStep *step = qc_plan_add_step(plan, QC_STEP_QUANTIZE_ROWS, 1, 2);
  QcShape shape = random_image_shape(random_channels()), column = shape;
  QcSaturation saturation = {random_between(1, 254), 0, 255};

  column.dims[3] = 1;
  step->inputs[0] = add_image(plan, QC_BUFFER_INPUT, dtype, shape);
  QcView bytes = step->outputs[0] = add_image(plan, QC_BUFFER_ARENA, QC_DTYPE_UINT8, shape);
  QcView scales = step->outputs[1] = add_image(plan, QC_BUFFER_ARENA, dtype, column);
  step->quantize_rows = (QcQuantizeRowsStep){1.F / (255 - saturation.zero_point),
                                             -1.F / saturation.zero_point, 1e-2F, saturation};

  step = qc_plan_add_step(plan, QC_STEP_DEQUANTIZE, 1, 1);
  step->inputs[0] = bytes;
  QcView levels = step->outputs[0] = add_image(plan, QC_BUFFER_ARENA, dtype, shape);
  step->convert = (QcConvertStep){1, saturation};

  step = qc_plan_add_step(plan, QC_STEP_MUL, 2, 1);
  scales.shape = shape;
  scales.strides[3] = 0;
  step->inputs[0] = levels;
  step->inputs[1] = scales;
  step->outputs[0] = add_image(plan, QC_BUFFER_OUTPUT, dtype, shape);
  step->mul.clamp = (QcClamp){-INFINITY, INFINITY};
}

/* The heads of a token lie side by side, as a projection writes them, or one after another. */
static QcView
add_heads(QcPlan *plan, QcBufferKind kind, QcDType dtype, QcShape shape)
{
  const gint64 *dims = shape.dims, row = dims[3] + PICK(0, 0, 3, 64);
  QcView view = {
      0, dtype, random_between(0, 3), shape, {dims[1] * dims[2] * row, dims[2] * row, row, 1}};

  if (one_in(2)) {
    view.strides[1] = row;
    view.strides[2] = dims[1] * row;
  }
  add_buffer(plan, kind, &view);
  return view;
}

static QcView
add_attention_bias(QcPlan *plan, QcShape shape)
{
  QcView view = {.dtype = QC_DTYPE_FLOAT32, .shape = shape};
  gint64 stride = 1;

  for (int i = 0; i < 4; i++) {
    int axis = (const int[]){2, 3, 1, 0}[i];
    view.strides[axis] = one_in(4) ? 0 : stride;
    stride *= view.strides[axis] ? shape.dims[axis] : 1;
  }
  add_buffer(plan, QC_BUFFER_INPUT, &view);
  return view;
}

void
make_attention(QcPlan *plan, QcDType dtype)
{
  QcStep *step = qc_plan_add_step(plan, QC_STEP_ATTENTION, one_in(2) ? 4 : 3, 1);
  gboolean is_float = dtype == QC_DTYPE_FLOAT32;
  int unit = is_float ? 1 : 4, batch = one_in(4) ? 2 : 1, heads = random_between(1, 2);
  int queries = random_between(1, one_in(4) ? 140 : 50), keys = random_between(1, 24);
  int features = unit * random_between(1, 72 / unit), results = unit * random_between(1, 72 / unit);

  if (one_in(20)) {
    queries = random_between(1, 5);
    keys = PICK(197, 511);
  }
  step->inputs[0] =
      add_heads(plan, QC_BUFFER_INPUT, dtype, (QcShape){4, {batch, heads, queries, features}});
  step->inputs[1] =
      add_heads(plan, QC_BUFFER_INPUT, dtype, (QcShape){4, {batch, heads, keys, features}});
  step->inputs[2] =
      add_heads(plan, QC_BUFFER_INPUT, dtype, (QcShape){4, {batch, heads, keys, results}});
  if (step->n_inputs > 3)
    step->inputs[3] = add_attention_bias(plan, (QcShape){4, {batch, heads, queries, keys}});
  step->outputs[0] =
      add_heads(plan, QC_BUFFER_OUTPUT, is_float || one_in(3) ? QC_DTYPE_FLOAT32 : dtype,
                (QcShape){4, {batch, heads, queries, results}});

  step->attention.scale = one_in(10) ? 0 : random_float(1e-5F, is_float ? 1e-3F : 3e-4F);
  step->attention.multiplier = random_float(0.5F, 3);
  step->attention.query_zero_point = one_in(2) ? 128 : random_zero_point();
  step->attention.value_zero_point = random_zero_point();
  step->attention.share_bits = PICK(10, 13, 14, 14);
  step->attention.saturation = random_saturation();
}

void
make_swish(QcPlan *plan, QcDType dtype)
{
  QcSwishStep *swish = &add_map(plan, QC_STEP_SWISH, dtype, dtype)->swish;

  *swish = (QcSwishStep){.n_terms = PICK(1, 2, QC_SWISH_TERMS), .largest_square = 25};
  for (int i = 0; i < swish->n_terms; i++)
    swish->terms[i] = random_float(-2.5F, 0.5F) / powf(20, i);
}
