#include "results/qc-results-private.h"

#include "graph/ops/qc-array.h"

#include <math.h>

#define SCALE_ROUNDING 0.02

/**
 * QcResult:
 *
 * One thing that a model says of an image, or that labels do: a class, an object, a map of classes
 * or an embedding. Positions are in the image's own pixels.
 */
G_DEFINE_BOXED_TYPE(QcResult, qc_result, qc_result_ref, qc_result_unref)

/**
 * qc_result_ref:
 * @self: a result
 *
 * Returns: (transfer full): @self
 */
QcResult *
qc_result_ref(QcResult *self)
{
  return g_atomic_rc_box_acquire(self);
}

static void
clear_result(gpointer data)
{
  QcResult *self = data;

  g_free(self->label);
  g_free(self->keypoints);
  g_free(self->mask.weights);
  g_clear_pointer(&self->mask.tensor, qc_tensor_unref);
  g_clear_pointer(&self->embedding, qc_tensor_unref);
}

void
qc_result_unref(QcResult *self)
{
  g_atomic_rc_box_release_full(self, clear_result);
}

int
qc_result_get_class_id(const QcResult *self)
{
  return self->class_id;
}

/**
 * qc_result_get_label:
 * @self: a result
 *
 * Returns: (nullable): the name of its class
 */
const char *
qc_result_get_label(const QcResult *self)
{
  return self->label;
}

/**
 * qc_result_set_label:
 * @self: a result
 * @label: (nullable): the name of its class
 */
void
qc_result_set_label(QcResult *self, const char *label)
{
  char *copy = g_strdup(label);

  g_free(self->label);
  self->label = copy;
}

double
qc_result_get_score(const QcResult *self)
{
  return self->score;
}

/**
 * qc_result_get_box:
 * @self: a result
 * @x: (out): the left edge
 * @y: (out): the top edge
 * @width: (out): the width
 * @height: (out): the height
 *
 * A box lies inside the image, unless it has an angle. It is then given before it is turned.
 *
 * Returns: whether it has a box
 */
gboolean
qc_result_get_box(const QcResult *self, double *x, double *y, double *width, double *height)
{
  *x = self->x;
  *y = self->y;
  *width = self->width;
  *height = self->height;
  return self->has_box;
}

/**
 * qc_result_get_bounds:
 * @self: a result
 * @bounds: (out caller-allocates): the upright box around its box, inside the image; left as it is
 *   if there is none
 *
 * Returns: whether it has a box
 */
gboolean
qc_result_get_bounds(const QcResult *self, QcBox *bounds)
{
  if (!self->has_box)
    return FALSE;
  *bounds = (QcBox){self->x, self->y, self->x + self->width, self->y + self->height};
  if (!self->has_angle)
    return TRUE;

  const QcAxisMapping *x = &self->mapping.x, *y = &self->mapping.y;
  double cosine = fabs(cos(self->angle)), sine = fabs(sin(self->angle));
  double wider = (self->width * cosine + self->height * sine - self->width) / 2;
  double higher = (self->width * sine + self->height * cosine - self->height) / 2;
  *bounds = (QcBox){CLAMP(bounds->left - wider, x->start, x->end),
                    CLAMP(bounds->top - higher, y->start, y->end),
                    CLAMP(bounds->right + wider, x->start, x->end),
                    CLAMP(bounds->bottom + higher, y->start, y->end)};
  return TRUE;
}

void
qc_result_set_box(QcResult *self, double x, double y, double width, double height)
{
  self->has_box = TRUE;
  self->x = x;
  self->y = y;
  self->width = width;
  self->height = height;
}

/**
 * qc_result_get_angle:
 * @self: a result
 * @angle: (out): how far its box is turned about its centre, clockwise, in radians
 *
 * Returns: whether it has an angle
 */
gboolean
qc_result_get_angle(const QcResult *self, double *angle)
{
  *angle = self->angle;
  return self->has_angle;
}

void
qc_result_set_angle(QcResult *self, double angle)
{
  self->has_angle = TRUE;
  self->angle = angle;
}

/**
 * qc_result_get_keypoints:
 * @self: a result
 * @n_values: (out): three times the number of keypoints
 *
 * Returns: (array length=n_values) (transfer none): x, y and a score for each
 */
const double *
qc_result_get_keypoints(const QcResult *self, gsize *n_values)
{
  *n_values = self->n_keypoint_values;
  return self->keypoints;
}

/**
 * qc_result_set_keypoints:
 * @self: a result
 * @values: (array length=n_values): x, y and a score for each keypoint
 * @n_values: a multiple of three
 */
void
qc_result_set_keypoints(QcResult *self, const double *values, gsize n_values)
{
  g_return_if_fail(n_values % 3 == 0);

  double *copy = g_memdup2(values, n_values * sizeof *values);
  g_free(self->keypoints);
  self->keypoints = copy;
  self->n_keypoint_values = n_values;
}

/**
 * qc_result_get_embedding:
 * @self: a result
 *
 * Returns: (transfer none) (nullable): its embedding
 */
QcTensor *
qc_result_get_embedding(const QcResult *self)
{
  return self->embedding;
}

void
qc_result_set_embedding(QcResult *self, QcTensor *embedding)
{
  qc_tensor_ref(embedding);
  g_clear_pointer(&self->embedding, qc_tensor_unref);
  self->embedding = embedding;
}

/**
 * qc_result_is_crowd:
 * @self: a result
 *
 * Returns: whether it is ground truth for a group of objects, inside which detections do not count
 */
gboolean
qc_result_is_crowd(const QcResult *self)
{
  return self->crowd;
}

void
qc_result_set_crowd(QcResult *self, gboolean crowd)
{
  self->crowd = crowd;
}

QcTensor *
qc_tensor_as_floats(QcTensor *tensor, GError **error)
{
  QcArray array = qc_tensor_array(tensor);

  if (array.dtype == QC_DTYPE_FLOAT32)
    return qc_tensor_ref(tensor);
  return qc_array_convert(&array, QC_DTYPE_FLOAT32, error);
}

static double
map_position(const QcAxisMapping *axis, double position)
{
  return position * axis->scale + axis->offset;
}

static double
map_inside(const QcAxisMapping *axis, double position)
{
  return fmin(fmax(map_position(axis, position), axis->start), axis->end);
}

/* Under unequal scales a turned box becomes a parallelogram. This keeps its sides' lengths. A
 * letterbox's scales differ only by rounding, and the box then keeps its angle, as in Ultralytics.
 */
static void
map_turned_box(QcResult *self)
{
  const QcAxisMapping *x = &self->mapping.x, *y = &self->mapping.y;
  double width = self->width * x->scale, height = self->height * y->scale;

  if (fabs(x->scale / y->scale - 1) > SCALE_ROUNDING) {
    double cosine = cos(self->angle), sine = sin(self->angle);

    width = self->width * hypot(cosine * x->scale, sine * y->scale);
    height = self->height * hypot(sine * x->scale, cosine * y->scale);
    self->angle += remainder(atan2(sine * y->scale, cosine * x->scale) - self->angle, 2 * G_PI);
  }
  qc_result_set_box(self, map_position(x, self->x + self->width / 2) - width / 2,
                    map_position(y, self->y + self->height / 2) - height / 2, width, height);
}

static void
swap(double *a, double *b)
{
  double first = *a;

  *a = *b;
  *b = first;
}

/* From the upright input to the input as it would be stored, like the image. */
static void
turn_point_back(const QcImageMapping *mapping, double *x, double *y)
{
  if (mapping->orientation.transpose)
    swap(x, y);
  if (mapping->orientation.mirror_x)
    *x = mapping->x.input_size - *x;
  if (mapping->orientation.mirror_y)
    *y = mapping->y.input_size - *y;
}

static void
turn_back(QcResult *self)
{
  QcOrientation orientation = self->mapping.orientation;

  for (gsize i = 0; i < self->n_keypoint_values; i += 3)
    turn_point_back(&self->mapping, &self->keypoints[i], &self->keypoints[i + 1]);
  turn_point_back(&self->mapping, &self->x, &self->y);
  if (orientation.transpose)
    swap(&self->width, &self->height);
  if (orientation.mirror_x)
    self->x -= self->width;
  if (orientation.mirror_y)
    self->y -= self->height;
  /* Each of the three is a reflection, which reverses an angle. */
  if (orientation.transpose ^ orientation.mirror_x ^ orientation.mirror_y)
    self->angle = -self->angle;
}

gboolean
qc_result_map_to_image(QcResult *self)
{
  const QcAxisMapping *x = &self->mapping.x, *y = &self->mapping.y;

  turn_back(self);
  for (gsize i = 0; i < self->n_keypoint_values; i += 3) {
    self->keypoints[i] = map_inside(x, self->keypoints[i]);
    self->keypoints[i + 1] = map_inside(y, self->keypoints[i + 1]);
  }
  if (!self->has_box)
    return TRUE;
  if (self->has_angle) {
    map_turned_box(self);
  } else {
    double left = map_inside(x, self->x), top = map_inside(y, self->y);

    qc_result_set_box(self, left, top, map_inside(x, self->x + self->width) - left,
                      map_inside(y, self->y + self->height) - top);
  }
  return self->width > 0 && self->height > 0;
}
