/* A result's mask, scaled from the model's map to the image's pixels. */
#include "results/qc-results-private.h"

#include "base/qc-error.h"
#include "graph/ops/qc-array.h"

#include <math.h>

/* The two cells of the map that a pixel lies between, along one axis. */
typedef struct {
  int low, high, nearest;
  float weight; /* of the high one */
} Neighbours;

typedef struct {
  int start, end;
  Neighbours *cells; /* for each pixel from `start` */
} Axis;

/* A model's map, along the axes of the image as it is stored. */
typedef struct {
  const float *values;
  int channels, width, height;
  gssize channel_step;
  QcPixelSteps steps;
} Map;

gboolean
qc_result_has_mask(const QcResult *self)
{
  return self->mask.tensor != NULL;
}

/**
 * qc_result_set_mask:
 * @self: a result
 * @map: a map of any size that covers the model's input: HxW integers that are classes, CxHxW
 *   floats that are their scores, or HxW floats that are above 0 in the foreground
 * @error: set when @map is none of these
 *
 * Returns: whether it was set
 */
gboolean
qc_result_set_mask(QcResult *self, QcTensor *map, GError **error)
{
  const QcShape *shape = qc_tensor_shape(map);
  gboolean floats = qc_dtype_is_float(qc_tensor_get_dtype(map));
  gboolean scores = floats && shape->rank == 3 && shape->dims[0] <= QC_MASK_VOID;
  gint64 count = qc_shape_count(shape);

  if ((shape->rank != 2 && !scores) || count < 1 || count > G_MAXINT)
    return qc_fail(error, QC_ERROR_INVALID_DATA,
                   "a mask is HxW, or CxHxW floats for at most %d classes", QC_MASK_VOID);

  QcMask mask = {
      .kind = floats ? QC_MASK_FOREGROUND : QC_MASK_CLASSES,
      .tensor = qc_tensor_as_floats(map, error),
      .channels = 1,
      .height = shape->dims[shape->rank - 2],
      .width = shape->dims[shape->rank - 1],
  };
  if (!mask.tensor)
    return FALSE;
  if (scores) {
    mask.kind = QC_MASK_SCORES;
    mask.channels = shape->dims[0];
  }
  g_clear_pointer(&self->mask.tensor, qc_tensor_unref);
  g_free(self->mask.weights);
  self->mask = mask;
  return TRUE;
}

/* The pixels from `first` up to `last` whose centres the model saw. */
static Axis
locate(const QcAxisMapping *mapping, int n_cells, double first, double last)
{
  double seen_end = mapping->offset + mapping->input_size * mapping->scale;
  Axis axis = {
      .start = CLAMP(ceil(fmax(first, mapping->offset - 0.5)), mapping->start, mapping->end),
      .end = CLAMP(ceil(fmin(last, seen_end - 0.5)), mapping->start, mapping->end),
  };

  axis.end = MAX(axis.end, axis.start);
  axis.cells = g_new0(Neighbours, axis.end - axis.start + 1);
  for (int pixel = axis.start; pixel < axis.end; pixel++) {
    double input = (pixel + 0.5 - mapping->offset) / mapping->scale;
    double cell = CLAMP(input * n_cells / mapping->input_size - 0.5, 0, n_cells - 1);

    axis.cells[pixel - axis.start] = (Neighbours){
        .low = (int)cell,
        .high = MIN((int)cell + 1, n_cells - 1),
        .nearest = (int)(cell + 0.5),
        .weight = (float)(cell - floor(cell)),
    };
  }
  return axis;
}

static Map
view_map(const QcMask *mask, QcOrientation orientation)
{
  Map map = {
      .values = qc_tensor_array(mask->tensor).data,
      .channels = mask->channels,
      .width = orientation.transpose ? mask->height : mask->width,
      .height = orientation.transpose ? mask->width : mask->height,
      .channel_step = mask->channels_last ? 1 : (gssize)mask->height * mask->width,
  };

  map.steps = qc_orientation_find_steps(orientation, map.width, map.height,
                                        mask->channels_last ? mask->channels : 1);
  return map;
}

static float
value_at(const Map *map, int channel, int y, int x)
{
  const QcPixelSteps *steps = &map->steps;

  return map
      ->values[steps->origin + channel * map->channel_step + y * steps->y_step + x * steps->x_step];
}

static float
interpolate(const Map *map, int channel, Neighbours y, Neighbours x)
{
  float upper = value_at(map, channel, y.low, x.low) * (1 - x.weight) +
                value_at(map, channel, y.low, x.high) * x.weight;
  float lower = value_at(map, channel, y.high, x.low) * (1 - x.weight) +
                value_at(map, channel, y.high, x.high) * x.weight;

  return upper * (1 - y.weight) + lower * y.weight;
}

static guint8
best_class(const Map *map, Neighbours y, Neighbours x)
{
  float best_score = -INFINITY;
  int best = 0;

  for (int channel = 0; channel < map->channels; channel++) {
    float score = interpolate(map, channel, y, x);

    if (score > best_score) {
      best_score = score;
      best = channel;
    }
  }
  return best;
}

/* One value for each cell under the pixels: its class, or the sum that meets the threshold. */
static void
reduce_channels(const QcMask *mask, const Map *map, const Axis *y, const Axis *x, float *plane)
{
  int last_row = y->cells[y->end - y->start - 1].high;
  int last_column = x->cells[x->end - x->start - 1].high;

  for (int row = y->cells[0].low; row <= last_row; row++)
    for (int column = x->cells[0].low; column <= last_column; column++) {
      float best = value_at(map, 0, row, column);
      float reduced = mask->weights ? best * mask->weights[0] : best;

      if (mask->kind == QC_MASK_SCORES)
        reduced = 0;
      for (int channel = 1; channel < mask->channels; channel++) {
        float value = value_at(map, channel, row, column);

        if (mask->weights) {
          reduced += value * mask->weights[channel];
        } else if (value > best) {
          best = value;
          reduced = (float)channel;
        }
      }
      plane[(gsize)row * map->width + column] = reduced;
    }
}

static guint8
sample(const QcMask *mask, const Map *map, const Map *plane, Neighbours y, Neighbours x)
{
  float nearest = value_at(plane, 0, y.nearest, x.nearest);

  if (mask->kind == QC_MASK_FOREGROUND)
    return interpolate(plane, 0, y, x) > mask->threshold;
  if (mask->kind == QC_MASK_CLASSES)
    return nearest >= 0 && nearest < QC_MASK_VOID ? (guint8)nearest : QC_MASK_VOID;

  /* A class that is best in all four cells is best everywhere between them. */
  gboolean unanimous =
      value_at(plane, 0, y.low, x.low) == nearest && value_at(plane, 0, y.low, x.high) == nearest &&
      value_at(plane, 0, y.high, x.low) == nearest && value_at(plane, 0, y.high, x.high) == nearest;
  return unanimous ? (guint8)nearest : best_class(map, y, x);
}

/**
 * qc_result_get_mask:
 * @self: a result
 * @error: set when it has no mask, or memory runs out
 *
 * Computes a mask of the image's size. An object's is 1 inside the object and 0 elsewhere. That of
 * a result with %QC_NO_CLASS holds each pixel's class, or %QC_MASK_VOID.
 *
 * Returns: (transfer full): HxW uint8
 */
QcTensor *
qc_result_get_mask(const QcResult *self, GError **error)
{
  const QcMask *mask = &self->mask;
  QcShape image = {2, {self->mapping.y.image_size, self->mapping.x.image_size}};

  if (!mask->tensor) {
    g_set_error_literal(error, QC_ERROR, QC_ERROR_UNSUPPORTED, "the result has no mask");
    return NULL;
  }

  QcShape cells = {2, {mask->height, mask->width}};
  g_autoptr(QcTensor) plane = qc_tensor_alloc(QC_DTYPE_FLOAT32, &cells, error);
  QcTensor *scaled = plane ? qc_tensor_alloc(QC_DTYPE_UINT8, &image, error) : NULL;
  if (!scaled)
    return NULL;

  gboolean cropped = self->has_box && !self->has_angle;
  Map map = view_map(mask, self->mapping.orientation);
  Axis x = locate(&self->mapping.x, map.width, cropped ? self->x : 0,
                  cropped ? self->x + self->width : INFINITY);
  Axis y = locate(&self->mapping.y, map.height, cropped ? self->y : 0,
                  cropped ? self->y + self->height : INFINITY);
  float *reduced = qc_tensor_array(plane).data;
  Map flat = {.values = reduced, .steps = {.x_step = 1, .y_step = map.width}};
  guint8 *pixels = qc_tensor_array(scaled).data;

  if (self->class_id == QC_NO_CLASS)
    memset(pixels, QC_MASK_VOID, qc_shape_count(&image));
  if (x.end > x.start && y.end > y.start)
    reduce_channels(mask, &map, &y, &x, reduced);
  for (int row = y.start; row < y.end; row++)
    for (int column = x.start; column < x.end; column++)
      pixels[row * image.dims[1] + column] =
          sample(mask, &map, &flat, y.cells[row - y.start], x.cells[column - x.start]);
  g_free(x.cells);
  g_free(y.cells);
  return scaled;
}
