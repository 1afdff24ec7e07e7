#include "graph/ops/qc-geometry.h"

typedef enum {
  PAD_EXPLICIT,
  PAD_VALID,
  PAD_SAME_UPPER,
  PAD_SAME_LOWER,
} AutoPad;

static const char *const auto_pad_names[] = {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", NULL};

/* Leaves `value` as it is when the attribute is absent. */
static gboolean
read_item(const QcNode *node, const char *name, gsize length, int index, gint64 min, gint64 *value,
          GError **error)
{
  gsize count;
  const gint64 *items = qc_node_get_ints(node, name, &count);

  if (count == 0)
    return TRUE;
  if (count != length)
    return qc_invalid(error, "%s has %zu values, but must have %zu", name, count, length);
  if (items[index] < min || items[index] > QC_MAX_SIZE / 4)
    return qc_invalid(error, "%s cannot hold %" G_GINT64_FORMAT, name, items[index]);
  *value = items[index];
  return TRUE;
}

static gint64
reach(const QcWindowAxis *window)
{
  return (window->kernel - 1) * window->dilation + 1;
}

static void
share_padding(QcWindowAxis *window, gint64 total, AutoPad mode)
{
  total = MAX(total, 0);
  window->pad_begin = mode == PAD_SAME_UPPER ? total / 2 : total - total / 2;
  window->pad_end = total - window->pad_begin;
}

static void
measure_forward(QcWindowAxis *window, AutoPad mode, gboolean round_up, gboolean may_overhang)
{
  if (mode == PAD_SAME_UPPER || mode == PAD_SAME_LOWER) {
    window->output = (window->input + window->stride - 1) / window->stride;
    share_padding(window, (window->output - 1) * window->stride + reach(window) - window->input,
                  mode);
    return;
  }
  gint64 room = window->input + window->pad_begin + window->pad_end - reach(window) +
                (round_up ? window->stride - 1 : 0);
  /* ONNX Runtime and Paddle divide towards zero, which lets a lone window overhang its input. */
  window->output = room < 0 ? may_overhang && room > -window->stride : room / window->stride + 1;
  if (round_up && (window->output - 1) * window->stride >= window->input + window->pad_begin)
    window->output--;
}

static gboolean
measure_transposed(QcWindowAxis *window, const QcNode *node, AutoPad mode, int n, int index,
                   GError **error)
{
  gint64 extra = 0, wanted = QC_DYNAMIC;
  gsize listed;

  /* Some exporters list the batch and the channels in output_shape too. */
  qc_node_get_ints(node, "output_shape", &listed);
  int skipped = listed == (gsize)n + 2 ? 2 : 0;
  if (!read_item(node, "output_padding", n, index, 0, &extra, error) ||
      !read_item(node, "output_shape", n + skipped, index + skipped, 1, &wanted, error))
    return FALSE;

  gint64 full = (window->input - 1) * window->stride + reach(window) + extra;
  if (wanted < 0 && (mode == PAD_SAME_UPPER || mode == PAD_SAME_LOWER))
    wanted = MIN(window->input * window->stride, full);
  if (wanted >= 0)
    share_padding(window, full - wanted, mode);
  window->output = wanted >= 0 ? wanted : full - window->pad_begin - window->pad_end;
  return TRUE;
}

/* For spatial axis `index` of `n`, whose input size and any kernel size are set. */
static gboolean
resolve_window(QcWindowAxis *window, const QcNode *node, int n, int index, GError **error)
{
  gint64 listed_kernel = window->kernel;
  int mode;

  if (!qc_node_read_choice(node, "auto_pad", auto_pad_names, &mode, error) ||
      !read_item(node, "kernel_shape", n, index, 1, &listed_kernel, error) ||
      !read_item(node, "strides", n, index, 1, &window->stride, error) ||
      !read_item(node, "dilations", n, index, 1, &window->dilation, error))
    return FALSE;
  if (mode == PAD_EXPLICIT &&
      (!read_item(node, "pads", 2 * n, index, 0, &window->pad_begin, error) ||
       !read_item(node, "pads", 2 * n, n + index, 0, &window->pad_end, error)))
    return FALSE;
  if (!qc_sizes_agree(window->kernel, listed_kernel))
    return qc_invalid(error, "kernel_shape differs from the shape of the weights");
  window->kernel = listed_kernel;
  window->output = QC_DYNAMIC;
  if (window->input < 0 || window->kernel < 0)
    return TRUE;

  if (node->op->kind != QC_OP_CONV_TRANSPOSE && !qc_node_is(node, "MaxUnpool"))
    measure_forward(window, mode,
                    node->op->kind != QC_OP_CONV && qc_node_get_int(node, "ceil_mode", 0),
                    node->op->kind == QC_OP_MAX_POOL);
  else if (!measure_transposed(window, node, mode, n, index, error))
    return FALSE;
  if (window->output < 1 || window->kernel < 1 || window->input < 1 ||
      reach(window) > QC_MAX_SIZE / 4)
    return qc_invalid(error,
                      "a window of size %" G_GINT64_FORMAT
                      " does not fit an input of size %" G_GINT64_FORMAT,
                      reach(window), window->input);
  return TRUE;
}

gboolean
qc_geometry_resolve(QcGeometry *geometry, const QcNode *node, const QcShape *input,
                    const QcShape *weights, GError **error)
{
  int n = input->rank - 2;
  gboolean global = g_str_has_prefix(node->op->name, "Global");
  QcShape outputs = {.rank = n}, kernels = {.rank = n};

  for (int axis = 0; axis < QC_SPATIAL_AXES; axis++)
    geometry->axes[axis] =
        (QcWindowAxis){.input = 1, .output = 1, .kernel = 1, .stride = 1, .dilation = 1};
  for (int index = 0; index < n; index++) {
    QcWindowAxis *window = &geometry->axes[QC_SPATIAL_AXES - n + index];

    window->input = input->dims[2 + index];
    window->kernel = weights ? weights->dims[2 + index] : QC_DYNAMIC;
    if (global)
      window->kernel = window->input;
    else if (!resolve_window(window, node, n, index, error))
      return FALSE;
    outputs.dims[index] = window->output;
    kernels.dims[index] = window->kernel;
  }
  geometry->input_size = qc_size_of_axes(input, 2, input->rank);
  geometry->output_size = qc_shape_count(&outputs);
  geometry->kernel_size = qc_shape_count(&kernels);
  if (geometry->input_size == 0)
    return qc_invalid(error, "its input is empty");
  return TRUE;
}

QcShape
qc_geometry_output_shape(const QcGeometry *geometry, const QcShape *input, gint64 channels)
{
  QcShape shape = {input->rank, {input->dims[0], channels}};

  for (int axis = 2; axis < shape.rank; axis++)
    shape.dims[axis] = geometry->axes[QC_SPATIAL_AXES - shape.rank + axis].output;
  return shape;
}

/* Inlined with the usual strides as constants, which lets the loops vectorize. */
G_ALWAYS_INLINE static inline void
apply_to_row(QcTapAction action, float *restrict to, const float *restrict from, gint64 stride,
             gint64 count)
{
  for (gint64 i = 0; action == QC_TAP_COPY && i < count; i++)
    to[i] = from[i * stride];
  for (gint64 i = 0; action == QC_TAP_MAXIMUM && i < count; i++)
    to[i] = MAX(from[i * stride], to[i]);
  for (gint64 i = 0; action == QC_TAP_SPREAD && i < count; i++)
    to[i * stride] += from[i];
}

void
qc_geometry_apply_tap(const QcGeometry *geometry, gint64 tap, QcTapAction action, float *to,
                      const float *from)
{
  const QcWindowAxis *axes = geometry->axes;
  gint64 origin[QC_SPATIAL_AXES];
  QcIndexRange range[QC_SPATIAL_AXES];

  for (int i = QC_SPATIAL_AXES - 1; i >= 0; tap /= axes[i--].kernel) {
    origin[i] = tap % axes[i].kernel * axes[i].dilation - axes[i].pad_begin;
    range[i] = qc_range_inside(origin[i], axes[i].stride, axes[i].output, axes[i].input);
  }
  gint64 count = range[2].end - range[2].first, stride = axes[2].stride;
  for (gint64 depth = range[0].first; count > 0 && depth < range[0].end; depth++) {
    for (gint64 row = range[1].first; row < range[1].end; row++) {
      gint64 in_output = (depth * axes[1].output + row) * axes[2].output + range[2].first;
      gint64 input_row =
          (origin[0] + depth * axes[0].stride) * axes[1].input + origin[1] + row * axes[1].stride;
      gint64 in_input = input_row * axes[2].input + origin[2] + range[2].first * stride;
      float *target = to + (action == QC_TAP_SPREAD ? in_input : in_output);
      const float *source = from + (action == QC_TAP_SPREAD ? in_output : in_input);

      if (stride == 1)
        apply_to_row(action, target, source, 1, count);
      else if (stride == 2)
        apply_to_row(action, target, source, 2, count);
      else
        apply_to_row(action, target, source, stride, count);
    }
  }
}

gint32 *
qc_geometry_list_sources(const QcGeometry *geometry, GError **error)
{
  QcShape table = {2, {geometry->output_size, geometry->kernel_size}};
  gint64 count = geometry->input_size <= G_MAXINT32 ? qc_shape_count(&table) : G_MAXINT64;
  gint32 *sources = qc_scratch_new(gint32, count, error);

  for (gint64 position = 0; sources && position < geometry->output_size; position++) {
    gint32 *taps = sources + position * geometry->kernel_size;
    gint64 n_taps = 1, inner_outputs = geometry->output_size;

    /* Each axis in turn multiplies the list of taps, from its end so that none is lost. */
    for (int i = 0; i < QC_SPATIAL_AXES; i++) {
      const QcWindowAxis *axis = &geometry->axes[i];
      inner_outputs /= axis->output;
      gint64 origin = position / inner_outputs % axis->output * axis->stride - axis->pad_begin;
      for (gint64 outer = n_taps - 1; outer >= 0; outer--) {
        gint64 row = taps[outer];
        for (gint64 tap = 0; tap < axis->kernel; tap++) {
          gint64 place = origin + tap * axis->dilation;
          gboolean inside = row >= 0 && place >= 0 && place < axis->input;
          taps[outer * axis->kernel + tap] = inside ? row * axis->input + place : -1;
        }
      }
      n_taps *= axis->kernel;
    }
  }
  return sources;
}

gboolean
qc_node_get_window(const QcNode *node, QcWindow *window)
{
  const QcShape *input = &node->inputs[0]->shape;
  const QcValue *weights = qc_node_input(node, 1);
  QcGeometry geometry;

  if (input->rank < 3 || input->rank > 4 ||
      !qc_geometry_resolve(&geometry, node, input, weights ? &weights->shape : NULL, NULL))
    return FALSE;
  for (int axis = 0; axis < 2; axis++) {
    const QcWindowAxis *along = &geometry.axes[1 + axis];
    window->kernel[axis] = along->kernel;
    window->stride[axis] = along->stride;
    window->dilation[axis] = along->dilation;
    window->pad_begin[axis] = along->pad_begin;
    window->pad_end[axis] = along->pad_end;
  }
  return TRUE;
}
