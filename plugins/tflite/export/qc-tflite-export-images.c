/* Padding for windows, pools and resizing. */
#include "qc-tflite-export.h"

#include "graph/qc-builder.h"

#include <math.h>

/* Positions are computed in float, here and in the runtime. */
#define POSITION_TOLERANCE 1e-3

TflTensor *
tfl_export_to_image(TflExport *self, const TflView *view)
{
  const gint64 *dims = view->shape.dims;
  TflView image =
      view->shape.rank == 4
          ? *view
          : tfl_export_view_reshape(self, view, &(QcShape){4, {dims[0], dims[1], 1, dims[2]}});

  return tfl_export_arrange(self, &image, tfl_channels_last);
}

TflView
tfl_export_from_image(TflExport *self, TflTensor *image, const QcShape *shape)
{
  return tfl_view_new(image, shape, shape->rank == 4 ? tfl_channels_last : (int[]){0, 2, 1});
}

TflTensor *
tfl_export_window(TflExport *self, TflTensor *image, const QcWindow *window, const QcShape *output,
                  float filler, gboolean may_be_same, gint32 *options)
{
  gint64 pads[8] = {0}, sizes[4];
  gboolean same = may_be_same, unpadded = TRUE;

  memcpy(sizes, image->shape.dims, sizeof sizes);
  for (int axis = 0; axis < 2; axis++) {
    gint64 size = sizes[1 + axis], count = output->dims[1 + axis], stride = window->stride[axis];
    gint64 reach = (gint64)(window->kernel[axis] - 1) * window->dilation[axis] + 1;
    gint64 total = MAX((count - 1) * stride + reach - size, 0), before = window->pad_begin[axis];
    same &= count == (size + stride - 1) / stride && before == total / 2;
    unpadded &= total == 0 && before == 0;
    pads[2 + 2 * axis] = before;
    pads[3 + 2 * axis] = MAX(total - before, 0);
    if (before < 0 || (size + before + pads[3 + 2 * axis] - reach) / stride + 1 != count)
      tfl_export_refuse(self, "its padding is negative");
  }
  options[TFL_WINDOW_PADDING] = same && !unpadded ? TFL_PADDING_SAME : TFL_PADDING_VALID;
  options[TFL_WINDOW_STRIDE_H] = window->stride[0];
  options[TFL_WINDOW_STRIDE_W] = window->stride[1];
  return same || unpadded ? image : tfl_export_pad(self, image, pads, filler);
}

/* How many places of the window at `position` the node's average counts. */
static gint64
count_averaged(const QcNode *node, const QcWindow *window, int axis, gint64 size, gint64 position)
{
  gboolean counts_padding = qc_node_get_int(node, "count_include_pad", 0) != 0;
  gint64 start = position * window->stride[axis] - window->pad_begin[axis];
  gint64 end =
      MIN(start + window->kernel[axis], size + (counts_padding ? window->pad_end[axis] : 0));

  return MAX(end - (counts_padding ? start : MAX(start, 0)), 1);
}

/* Padding that was written out is counted. This undoes that where the node does not count it. */
static TflTensor *
correct_average(TflExport *self, const QcNode *node, const QcWindow *window, const QcShape *input,
                TflTensor *average)
{
  gint64 height = average->shape.dims[1], width = average->shape.dims[2];
  g_autofree float *factors = g_new(float, height *width);
  gboolean needed = FALSE;

  for (gint64 i = 0; i < height * width; i++) {
    gint64 count = count_averaged(node, window, 0, input->dims[1], i / width) *
                   count_averaged(node, window, 1, input->dims[2], i % width);
    factors[i] = (float)window->kernel[0] * (float)window->kernel[1] / (float)count;
    needed |= factors[i] != 1;
  }
  if (!needed)
    return average;

  QcShape shape = {4, {1, height, width, 1}};
  g_autoptr(QcTensor) data = qc_tensor_from(QC_DTYPE_FLOAT32, &shape, factors);
  TflView sums = tfl_view_new(average, &average->shape, tfl_plain_order);
  TflView map = tfl_view_new(tfl_export_constant(self, "factors", data), &shape, tfl_plain_order);
  return tfl_export_binary(self, TFL_MUL, &sums, &map, average->quantization, NULL).tensor;
}

static void
export_pool(TflExport *self, const QcFusedNode *fused, const QcWindow *window)
{
  const QcNode *node = fused->node;
  const QcShape *result = &fused->output->shape;
  gboolean averages = node->op->kind == QC_OP_AVERAGE_POOL;
  TflView view = tfl_export_get(self, node->inputs[0]);
  TflTensor *image = tfl_export_to_image(self, &view);
  QcShape shape = {4,
                   {result->dims[0], result->rank == 4 ? result->dims[2] : 1,
                    result->dims[result->rank - 1], result->dims[1]}};
  gint32 options[TFL_WINDOW_STRIDE_H + 1];

  if (window->dilation[0] != 1 || window->dilation[1] != 1 || qc_node_output(node, 1))
    tfl_export_refuse(self, "it is dilated, or gives indices");
  if (averages && !tfl_export_target(self, &view, fused->output))
    image = tfl_export_convert(self, image, NULL);

  /* An average with SAME padding leaves that out of its count. */
  TflTensor *input =
      tfl_export_window(self, image, window, &shape, averages ? 0 : -FLT_MAX,
                        !averages || !qc_node_get_int(node, "count_include_pad", 0), options);
  TflOperator *op = tfl_export_emit(self, averages ? TFL_AVERAGE_POOL_2D : TFL_MAX_POOL_2D, &shape,
                                    input->quantization, input, NULL);
  memcpy(op->options, options, sizeof options);
  op->options[TFL_POOL_HEIGHT] = window->kernel[0];
  op->options[TFL_POOL_WIDTH] = window->kernel[1];

  TflTensor *pooled = tfl_operator_result(op);
  float min, max;
  if (averages && input != image)
    pooled = correct_average(self, node, window, &image->shape, pooled);
  if (fused->clamp && qc_node_get_clamp(fused->clamp, &min, &max))
    pooled = tfl_export_clamp(self, pooled, min, max);
  tfl_export_bind(self, fused->output, tfl_export_from_image(self, pooled, result));
}

typedef enum {
  SAMPLING_PLAIN,
  SAMPLING_HALF_PIXEL,
  SAMPLING_CORNERS,
  N_SAMPLINGS,
} Sampling;

/* One axis of a Resize. */
typedef struct {
  gint64 from, to;
  QcResizeTap *taps;
} Axis;

/* Where LiteRT takes an output position from. Its nearest neighbours are computed in float. */
static double
find_source(const Axis *axis, Sampling sampling, gboolean linear, gint64 position)
{
  float step = sampling == SAMPLING_CORNERS && axis->to > 1
                   ? (float)(axis->from - 1) / (float)(axis->to - 1)
                   : (float)axis->from / (float)axis->to;
  float half = sampling == SAMPLING_HALF_PIXEL ? 0.5F : 0, place = ((float)position + half) * step;

  if (linear)
    place -= half;
  else
    place = sampling == SAMPLING_CORNERS ? roundf(place) : floorf(place);
  return fmin(fmax(place, 0), (double)axis->from - 1);
}

static gboolean
samples_as(const Axis *axis, Sampling sampling, gboolean linear)
{
  for (gint64 i = 0; i < axis->to; i++) {
    const QcResizeTap *tap = &axis->taps[i];
    double place = tap->low + (double)(tap->high - tap->low) * tap->weight;
    if (fabs(place - find_source(axis, sampling, linear, i)) > POSITION_TOLERANCE)
      return FALSE;
  }
  return TRUE;
}

static gboolean
is_unchanged(const Axis *axis)
{
  return axis->from == axis->to && samples_as(axis, SAMPLING_PLAIN, TRUE);
}

/* Any rule for nearest neighbours is a list of places. */
static TflTensor *
gather_neighbours(TflExport *self, TflTensor *image, int place, const Axis *axis)
{
  g_autofree gint64 *indices = g_new(gint64, axis->to);

  for (gint64 i = 0; i < axis->to; i++)
    indices[i] = axis->taps[i].low;
  return tfl_export_gather(self, image, place, indices, axis->to);
}

static TflTensor *
resize_image(TflExport *self, TflTensor *image, const Axis *rows, const Axis *columns,
             gboolean linear)
{
  QcShape shape = {4, {image->shape.dims[0], rows->to, columns->to, image->shape.dims[3]}};
  Sampling sampling = 0;

  while (sampling < N_SAMPLINGS &&
         !(samples_as(rows, sampling, linear) && samples_as(columns, sampling, linear)))
    sampling++;
  if (sampling == N_SAMPLINGS && !linear)
    return gather_neighbours(self, gather_neighbours(self, image, 1, rows), 2, columns);
  if (sampling == N_SAMPLINGS)
    tfl_export_refuse(self, "it samples at other places than RESIZE_BILINEAR can");

  TflOperator *op =
      tfl_export_emit(self, linear ? TFL_RESIZE_BILINEAR : TFL_RESIZE_NEAREST_NEIGHBOR, &shape,
                      image->quantization, image, tfl_export_list(self, shape.dims + 1, 2));
  op->options[linear ? TFL_BILINEAR_ALIGN_CORNERS : TFL_NEAREST_ALIGN_CORNERS] =
      sampling == SAMPLING_CORNERS;
  op->options[linear ? TFL_BILINEAR_HALF_PIXEL : TFL_NEAREST_HALF_PIXEL] =
      sampling == SAMPLING_HALF_PIXEL;
  return tfl_operator_result(op);
}

static void
export_resize(TflExport *self, const QcNode *node)
{
  const QcValue *output = node->outputs[0];
  gboolean linear = !g_str_equal(qc_node_get_string(node, "mode", "nearest"), "nearest");
  TflView view = tfl_export_get(self, node->inputs[0]);
  g_autoptr(GPtrArray) memory = g_ptr_array_new_with_free_func(g_free);
  Axis axes[4];

  for (int i = 0; i < 4; i++) {
    axes[i] = (Axis){view.shape.dims[i], output->shape.dims[i],
                     g_new(QcResizeTap, output->shape.dims[i])};
    g_ptr_array_add(memory, axes[i].taps);
    if (view.shape.rank != 4 || !qc_node_get_resize_taps(node, i, axes[i].taps)) {
      tfl_export_refuse(self, "it is not a nearest or a bilinear one of an image");
      return;
    }
  }

  const int *order = is_unchanged(&axes[1]) ? tfl_channels_last : tfl_plain_order;
  if (!is_unchanged(&axes[0]) || !is_unchanged(&axes[order[3]]))
    tfl_export_refuse(self, "it resizes more than the height and the width");
  TflTensor *image = tfl_export_arrange(self, &view, order);
  if (linear && !tfl_export_target(self, &view, output))
    image = tfl_export_convert(self, image, NULL);
  image = resize_image(self, image, &axes[order[1]], &axes[order[2]], linear);
  tfl_export_bind(self, output, tfl_view_new(image, &output->shape, order));
}

gboolean
tfl_export_image_node(TflExport *self, const QcFusedNode *fused)
{
  QcOpKind kind = fused->node->op->kind;
  QcWindow window;

  if (kind == QC_OP_RESIZE)
    export_resize(self, fused->node);
  else if (kind != QC_OP_MAX_POOL && kind != QC_OP_AVERAGE_POOL)
    return FALSE;
  else if (qc_node_get_window(fused->node, &window))
    export_pool(self, fused, &window);
  else
    tfl_export_refuse(self, "it has three spatial axes");
  return TRUE;
}
