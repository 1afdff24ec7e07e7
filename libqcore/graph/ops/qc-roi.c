/* RoiAlign and MaxRoiPool, which pool each region of interest to one size. */
#include "graph/ops/qc-sampling.h"

/* Along each axis of a bin. A region far larger than its image is sampled more coarsely. */
#define MAX_SAMPLES 1024
#define GRID "coordinate_transformation_mode"

enum {
  IMAGES,
  REGIONS,
  IMAGE_INDICES,
};

static gboolean
infer_pooled(QcNode *node, gint64 numbers_per_region, gint64 height, gint64 width, GError **error)
{
  const QcShape *images = &node->inputs[IMAGES]->shape, *regions = &node->inputs[REGIONS]->shape;

  for (guint i = IMAGES; i <= REGIONS; i++)
    if (!qc_check_dtype(node, i, QC_DTYPE_FLOAT32, error))
      return FALSE;
  if (!qc_check_rank(node, IMAGES, 4, 4, error) || !qc_check_rank(node, REGIONS, 2, 2, error))
    return FALSE;
  if (height < 1 || width < 1)
    return qc_invalid(error, "its output must have a size of at least 1");
  if (regions->rank == 2 && !qc_sizes_agree(regions->dims[1], numbers_per_region))
    return qc_fail_shapes(node, IMAGES, REGIONS, error);
  node->outputs[0]->shape =
      (QcShape){4,
                {regions->rank == 2 ? regions->dims[0] : QC_DYNAMIC,
                 images->rank == 4 ? images->dims[1] : QC_DYNAMIC, height, width}};
  return images->rank < 0 || qc_check_can_sample(images, error);
}

static gboolean
infer_align(QcNode *node, GError **error)
{
  return infer_pooled(node, 4, qc_node_get_int(node, "output_height", 1),
                      qc_node_get_int(node, "output_width", 1), error) &&
         qc_check_indices(node, IMAGE_INDICES, error) &&
         qc_check_vector(node, IMAGE_INDICES, node->outputs[0]->shape.dims[0], error);
}

/* The first channel of image number `index`, or NULL. */
static const float *
find_image(const QcArray *images, double index, GError **error)
{
  if (index >= 0 && index < images->shape.dims[0])
    return qc_array_at(images, (gint64)index * qc_shape_product(&images->shape, 1, 4));
  g_set_error(error, QC_ERROR, QC_ERROR_INVALID_DATA, "a region's image, %g, does not exist",
              index);
  return NULL;
}

/* A region along one axis, in the image's pixels. */
typedef struct {
  float start, bin_size;
  gint64 size, n_bins, samples_per_bin;
} Extent;

static Extent
measure_extent(const QcNode *node, const float *corners, gint64 size, gint64 n_bins)
{
  gboolean shifts =
      node->opset >= 16 && g_str_equal(qc_node_get_string(node, GRID, "half_pixel"), "half_pixel");
  float scale = qc_node_get_float(node, "spatial_scale", 1), shift = shifts ? 0.5f : 0;
  float start = corners[0] * scale - shift, length = corners[2] * scale - shift - start;
  float bin_size = (shifts ? length : MAX(length, 1)) / n_bins;
  gint64 ratio = qc_node_get_int(node, "sampling_ratio", 0);
  float samples = ratio > 0 ? ratio : ceilf(bin_size);

  return (Extent){.start = start,
                  .bin_size = bin_size,
                  .size = size,
                  .n_bins = n_bins,
                  .samples_per_bin = samples > 0 ? (gint64)MIN(samples, MAX_SAMPLES) : 0};
}

/* A sample within a pixel of the image takes its edge. One further out is left there, and is 0. */
static float
locate(const Extent *extent, gint64 bin, gint64 sample)
{
  float x = extent->start + bin * extent->bin_size +
            (sample + 0.5f) * extent->bin_size / extent->samples_per_bin;

  return x < -1 || x > extent->size ? x : CLAMP(x, 0, extent->size - 1);
}

static void
find_taps(const Extent *rows, const Extent *columns, float weight, QcSampleTap *taps)
{
  for (gint64 bin = 0; bin < rows->n_bins * columns->n_bins; bin++)
    for (gint64 i = 0; i < rows->samples_per_bin; i++)
      for (gint64 j = 0; j < columns->samples_per_bin; j++, taps += 4)
        qc_bilinear_taps(taps, locate(rows, bin / columns->n_bins, i),
                         locate(columns, bin % columns->n_bins, j), rows->size, columns->size,
                         weight);
}

/* The specification's maximum is over the weighted taps, not over the samples. */
static void
take_largest_taps(float *to, const float *plane, const QcSampleTap *taps, gint64 count,
                  gint64 n_taps)
{
  for (gint64 i = 0; i < count; i++, taps += n_taps) {
    to[i] = n_taps > 0 ? -INFINITY : 0;
    for (gint64 tap = 0; tap < n_taps; tap++)
      to[i] = MAX(to[i], taps[tap].weight * plane[taps[tap].offset]);
  }
}

static gboolean
run_align(const QcNode *node, const QcArray *inputs, const QcArray *outputs, GError **error)
{
  const gint64 *from = inputs[IMAGES].shape.dims, *to = outputs->shape.dims;
  gboolean takes_max = g_str_equal(qc_node_get_string(node, "mode", "avg"), "max");
  gint64 n_bins = to[2] * to[3];

  for (gint64 region = 0; region < to[0]; region++) {
    const float *corners = qc_array_at(&inputs[REGIONS], 4 * region);
    const float *image = find_image(inputs, qc_array_get(&inputs[IMAGE_INDICES], region), error);
    Extent rows = measure_extent(node, corners + 1, from[2], to[2]);
    Extent columns = measure_extent(node, corners, from[3], to[3]);
    gint64 n_samples = rows.samples_per_bin * columns.samples_per_bin;
    g_autofree QcSampleTap *taps =
        image ? qc_scratch_new(QcSampleTap, n_bins * n_samples * 4, error) : NULL;

    if (!taps)
      return FALSE;
    find_taps(&rows, &columns, takes_max ? 1 : 1.0f / MAX(n_samples, 1), taps);
    for (gint64 channel = 0; channel < to[1]; channel++) {
      float *y = qc_array_at(outputs, (region * to[1] + channel) * n_bins);
      const float *plane = image + channel * from[2] * from[3];
      if (takes_max)
        take_largest_taps(y, plane, taps, n_bins, 4 * n_samples);
      else
        qc_sample_plane(y, plane, taps, n_bins, 4 * n_samples);
    }
  }
  return TRUE;
}

/* Opset 16 added the shift by half a pixel, and made it the default. */
static gboolean
upgrade_align(QcGraph *graph, QcNode *node, int opset, GError **error)
{
  if (node->opset < 16 && opset >= 16)
    qc_node_set_string(node, GRID, "output_half_pixel");
  return TRUE;
}

static gboolean
infer_max_pool(QcNode *node, GError **error)
{
  gsize count;
  const gint64 *sizes = qc_node_get_ints(node, "pooled_shape", &count);

  if (count != 2)
    return qc_invalid(error, "pooled_shape must have 2 values");
  return infer_pooled(node, 5, sizes[0], sizes[1], error);
}

/* The pixels of a bin along one axis, from `first` up to, not including, `end`. */
static void
find_bin(const float *corners, float scale, gint64 bin, gint64 n_bins, gint64 size, gint64 *first,
         gint64 *end)
{
  float start = roundf(corners[0] * scale);
  float bin_size = MAX(roundf(corners[2] * scale) - start + 1, 1) / n_bins;
  double low = floorf(bin * bin_size) + start, high = ceilf((bin + 1) * bin_size) + start;

  *first = low > 0 ? (gint64)MIN(low, size) : 0;
  *end = high > 0 ? (gint64)MIN(high, size) : 0;
}

static gboolean
run_max_pool(const QcNode *node, const QcArray *inputs, const QcArray *outputs, GError **error)
{
  const gint64 *from = inputs[IMAGES].shape.dims, *to = outputs->shape.dims;
  float scale = qc_node_get_float(node, "spatial_scale", 1);
  gint64 n_bins = to[2] * to[3], top, bottom, left, right;

  for (gint64 region = 0; region < to[0]; region++) {
    const float *numbers = qc_array_at(&inputs[REGIONS], 5 * region);
    const float *image = find_image(inputs, numbers[0], error);
    float *y = qc_array_at(outputs, region * to[1] * n_bins);

    if (!image)
      return FALSE;
    for (gint64 bin = 0; bin < n_bins; bin++) {
      find_bin(numbers + 2, scale, bin / to[3], to[2], from[2], &top, &bottom);
      find_bin(numbers + 1, scale, bin % to[3], to[3], from[3], &left, &right);
      for (gint64 channel = 0; channel < to[1]; channel++) {
        float largest = top < bottom && left < right ? -INFINITY : 0;
        for (gint64 row = channel * from[2] + top; row < channel * from[2] + bottom; row++)
          for (gint64 column = left; column < right; column++)
            largest = MAX(largest, image[row * from[3] + column]);
        y[channel * n_bins + bin] = largest;
      }
    }
  }
  return TRUE;
}

const QcOp qc_roi_ops[] = {
    {"MaxRoiPool", QC_OP_GENERIC, infer_max_pool, run_max_pool, QC_INPUTS(2, 2), .any_rank = TRUE,
     .layout = qc_layout_channels_first},
    {"RoiAlign", QC_OP_GENERIC, infer_align, run_align, QC_INPUTS(3, 3), .any_rank = TRUE,
     .upgrade = upgrade_align, .layout = qc_layout_channels_first},
    {0},
};
