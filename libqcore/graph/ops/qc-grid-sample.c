/* GridSample, and AffineGrid, which makes grids for it. */
#include "graph/ops/qc-sampling.h"

/* Output positions whose taps are held at a time. */
#define BLOCK 1024
#define MAX_AXIS_TAPS 4

typedef enum {
  LINEAR,
  NEAREST,
  CUBIC,
} Mode;

typedef enum {
  ZEROS,
  BORDER,
  REFLECTION,
} Padding;

typedef struct {
  int mode, padding;
  gboolean align_corners;
} Sampler;

/* From opset 20, then before it. */
static const char *const mode_names[] = {"linear",  "nearest", "cubic", "bilinear",
                                         "nearest", "bicubic", NULL};
static const char *const padding_names[] = {"zeros", "border", "reflection", NULL};
static const int taps_per_axis[] = {[LINEAR] = 2, [NEAREST] = 1, [CUBIC] = 4};

static gboolean
read_sampler(const QcNode *node, Sampler *sampler, GError **error)
{
  sampler->align_corners = qc_node_get_int(node, "align_corners", 0) != 0;
  if (!qc_node_read_choice(node, "mode", mode_names, &sampler->mode, error))
    return FALSE;
  sampler->mode %= G_N_ELEMENTS(taps_per_axis);
  return qc_node_read_choice(node, "padding_mode", padding_names, &sampler->padding, error);
}

static gboolean
infer_grid_sample(QcNode *node, GError **error)
{
  const QcShape *images = &node->inputs[0]->shape, *grid = &node->inputs[1]->shape;
  QcShape *output = &node->outputs[0]->shape;
  Sampler sampler;

  if (!qc_check_floats(node, error) || !read_sampler(node, &sampler, error) ||
      !qc_check_rank(node, 0, 3, 5, error) || !qc_check_can_sample(images, error))
    return FALSE;
  if (grid->rank != images->rank || !qc_sizes_agree(grid->dims[0], images->dims[0]) ||
      !qc_sizes_agree(grid->dims[grid->rank - 1], images->rank - 2))
    return qc_fail_shapes(node, 0, 1, error);
  *output = (QcShape){images->rank, {MAX(images->dims[0], grid->dims[0]), images->dims[1]}};
  memcpy(output->dims + 2, grid->dims + 1, (grid->rank - 2) * sizeof(gint64));
  return TRUE;
}

/* Brings a position into the image, or for zeros, near enough to it to fit an integer. */
static float
apply_padding(const Sampler *sampler, float x, gint64 size)
{
  float low = sampler->align_corners ? 0 : -0.5f, length = size - 1 - 2 * low;

  if (sampler->padding == REFLECTION && length > 0 && (x < low || x > low + length))
    x = low + length - fabsf(fmodf(fabsf(x - low), 2 * length) - length);

  float margin = sampler->padding == ZEROS ? MAX_AXIS_TAPS : 0;
  return x > -margin ? MIN(x, size - 1 + margin) : -margin;
}

/* Keys' cubic, with a = -0.75. */
static float
weigh_cubic(float distance)
{
  if (distance <= 1)
    return (1.25f * distance - 2.25f) * distance * distance + 1;
  return ((-0.75f * distance + 3.75f) * distance - 6) * distance + 3;
}

/* `coordinate` runs from -1 to 1 across the image. */
static void
find_axis_taps(const Sampler *sampler, float coordinate, gint64 size, QcSampleTap *taps)
{
  float x = sampler->align_corners ? (coordinate + 1) / 2 * (size - 1)
                                   : ((coordinate + 1) * size - 1) / 2;

  /* A cubic's taps are padded one by one. */
  if (sampler->mode != CUBIC)
    x = apply_padding(sampler, x, size);

  float first = sampler->mode == NEAREST ? nearbyintf(x) : floorf(x) - (sampler->mode == CUBIC);
  for (int i = 0; i < taps_per_axis[sampler->mode]; i++) {
    float place = first + i, distance = fabsf(x - place);
    float weight = sampler->mode == NEAREST ? 1 : 1 - distance;
    if (sampler->mode == CUBIC) {
      weight = weigh_cubic(distance);
      place = apply_padding(sampler, place, size);
    }
    gboolean inside = place >= 0 && (double)place < size;
    taps[i] = inside ? (QcSampleTap){(gint32)place, weight} : (QcSampleTap){0};
  }
}

/* `point` lists the last axis first. */
static void
find_taps(const Sampler *sampler, const float *point, const QcShape *images, QcSampleTap *taps)
{
  int count = 1, width = taps_per_axis[sampler->mode];

  taps[0] = (QcSampleTap){0, 1};
  for (int axis = 2; axis < images->rank; axis++, count *= width) {
    QcSampleTap along[MAX_AXIS_TAPS] = {0};
    find_axis_taps(sampler, point[images->rank - 1 - axis], images->dims[axis], along);
    for (int i = count - 1; i >= 0; i--) {
      QcSampleTap outer = taps[i];
      for (int j = 0; j < width; j++)
        taps[i * width + j] = (QcSampleTap){outer.offset * images->dims[axis] + along[j].offset,
                                            outer.weight * along[j].weight};
    }
  }
}

static gboolean
run_grid_sample(const QcNode *node, const QcArray *inputs, const QcArray *outputs, GError **error)
{
  const QcShape *images = &inputs[0].shape;
  QcSpan from = qc_shape_span(images, 1, 2), to = qc_shape_span(&outputs->shape, 1, 2);
  int n_axes = images->rank - 2;
  Sampler sampler;

  if (!read_sampler(node, &sampler, error))
    return FALSE;

  gint64 n_taps = (gint64)pow(taps_per_axis[sampler.mode], n_axes);
  g_autofree QcSampleTap *taps = g_new0(QcSampleTap, BLOCK * n_taps);
  for (gint64 sample = 0; sample < to.outer; sample++) {
    for (gint64 first = 0; first < to.inner; first += BLOCK) {
      const float *points = qc_array_at(&inputs[1], (sample * to.inner + first) * n_axes);
      gint64 count = MIN(BLOCK, to.inner - first);

      for (gint64 i = 0; i < count; i++)
        find_taps(&sampler, points + i * n_axes, images, taps + i * n_taps);
      for (gint64 plane = sample * to.size; plane < (sample + 1) * to.size; plane++) {
        float *y = qc_array_at(outputs, plane * to.inner + first);
        const float *x = qc_array_at(inputs, plane * from.inner);
        /* With a constant, the compiler unrolls the usual case. */
        if (n_taps == 4)
          qc_sample_plane(y, x, taps, count, 4);
        else
          qc_sample_plane(y, x, taps, count, n_taps);
      }
    }
  }
  return TRUE;
}

static gboolean
upgrade_grid_sample(QcGraph *graph, QcNode *node, int opset, GError **error)
{
  Sampler sampler;

  if (!read_sampler(node, &sampler, error))
    return FALSE;
  if (opset >= 16)
    node->op = qc_op_find("GridSample");
  if (opset >= 20)
    qc_node_set_string(node, "mode", mode_names[sampler.mode]);
  return TRUE;
}

static QcAxisLink
link_grid_sample(const QcNode *node, guint input, int axis)
{
  return input == 1 && axis > 0 ? QC_NO_LINK : (QcAxisLink){axis, axis > 1};
}

static gboolean
infer_affine_grid(QcNode *node, GError **error)
{
  const QcShape *theta = &node->inputs[0]->shape;
  QcInts sizes, grid = {0};

  if (!qc_check_dtype(node, 0, QC_DTYPE_FLOAT32, error) || !qc_check_rank(node, 0, 3, 3, error) ||
      !qc_node_read_ints(node, 1, &sizes, error))
    return FALSE;
  if (sizes.count < 0)
    return TRUE;

  int n_axes = sizes.count - 2;
  if (n_axes < 2 || n_axes > 3 || !qc_sizes_agree(theta->dims[1], n_axes) ||
      !qc_sizes_agree(theta->dims[2], n_axes + 1))
    return qc_fail_shapes(node, 0, 1, error);
  grid.items[grid.count++] = qc_value_size(node->inputs[0], 0);
  for (int axis = 2; axis < sizes.count; axis++)
    grid.items[grid.count++] = sizes.items[axis];
  grid.items[grid.count++] = n_axes;
  return qc_value_set_sizes(node->outputs[0], &grid, error);
}

/* From -1 to 1 across an axis. */
static inline float
normalize(gint64 place, gint64 size, gboolean align_corners)
{
  return align_corners ? 2.0f * place / MAX(size - 1, 1) - 1 : (2.0f * place + 1) / size - 1;
}

static gboolean
run_affine_grid(const QcNode *node, const QcArray *inputs, const QcArray *outputs, GError **error)
{
  const QcShape *shape = &outputs->shape;
  gboolean align_corners = qc_node_get_int(node, "align_corners", 0) != 0;
  int n_axes = MIN(shape->rank - 2, 3);
  float *y = outputs->data;

  /* Along a row, only the first coordinate changes. */
  for (gint64 line = 0; line < qc_shape_product(shape, 0, n_axes); line++) {
    float point[4] = {0, 1, 1, 1};
    gint64 rest = line, width = shape->dims[n_axes];

    for (int i = 1; i < n_axes; rest /= shape->dims[n_axes - i++])
      point[i] = normalize(rest % shape->dims[n_axes - i], shape->dims[n_axes - i], align_corners);
    for (int row = 0; row < n_axes; row++) {
      const float *theta = qc_array_at(inputs, (rest * n_axes + row) * (n_axes + 1));
      float origin = 0, slope = theta[0];

      for (int i = 1; i <= n_axes; i++)
        origin += theta[i] * point[i];
      for (gint64 column = 0; column < width; column++)
        y[(line * width + column) * n_axes + row] =
            origin + slope * normalize(column, width, align_corners);
    }
  }
  return TRUE;
}

#define GRID_SAMPLE(name)                                                   \
  name, QC_OP_GENERIC, infer_grid_sample, run_grid_sample, QC_INPUTS(2, 2), \
      .upgrade = upgrade_grid_sample, .link = link_grid_sample, .layout = qc_layout_channels_first

const QcOp qc_grid_sample_ops[] = {
    {"AffineGrid", QC_OP_GENERIC, infer_affine_grid, run_affine_grid, QC_INPUTS(2, 2)},
    {GRID_SAMPLE("GridSample")},
    {GRID_SAMPLE("com.microsoft.GridSample")},
    {0},
};
