#include "results/qc-results-private.h"

#include <math.h>

/**
 * QcResults:
 *
 * All that a model says of one image, best first; or all that its labels do.
 */
G_DEFINE_BOXED_TYPE(QcResults, qc_results, qc_results_ref, qc_results_unref)

QcResults *
qc_results_new_for_decoding(const QcImageMapping *mapping, double threshold, double iou_threshold,
                            guint max_results)
{
  QcResults *self = g_atomic_rc_box_new0(QcResults);

  self->items = g_ptr_array_new_with_free_func((GDestroyNotify)qc_result_unref);
  self->mapping = *mapping;
  self->threshold = threshold;
  self->iou_threshold = iou_threshold;
  self->max_results = max_results;
  return self;
}

/**
 * qc_results_new:
 * @width: of an image
 * @height: of that image
 *
 * Returns: (transfer full): empty results, to fill with the image's ground truth
 */
QcResults *
qc_results_new(int width, int height)
{
  g_return_val_if_fail(width > 0 && height > 0, NULL);

  g_autoptr(QcImageMapping) identity = qc_image_mapping_new_identity(width, height);
  return qc_results_new_for_decoding(identity, 0, 1, G_MAXUINT);
}

/**
 * qc_results_ref:
 * @self: results
 *
 * Returns: (transfer full): @self
 */
QcResults *
qc_results_ref(QcResults *self)
{
  return g_atomic_rc_box_acquire(self);
}

static void
clear_results(gpointer data)
{
  g_ptr_array_unref(((QcResults *)data)->items);
}

void
qc_results_unref(QcResults *self)
{
  g_atomic_rc_box_release_full(self, clear_results);
}

guint
qc_results_get_length(const QcResults *self)
{
  return self->items->len;
}

/**
 * qc_results_get:
 * @self: results
 * @index: which one
 *
 * Returns: (transfer none) (nullable): it; %NULL past the last
 */
QcResult *
qc_results_get(const QcResults *self, guint index)
{
  return index < self->items->len ? self->items->pdata[index] : NULL;
}

/**
 * qc_results_get_size:
 * @self: results
 * @width: (out): in pixels
 * @height: (out): in pixels
 *
 * The size of what their positions refer to: the image or, while a decoder is adding them, the
 * model's input.
 */
void
qc_results_get_size(const QcResults *self, int *width, int *height)
{
  const QcImageMapping *mapping = &self->mapping;

  *width = self->mapped ? mapping->x.image_size : qc_image_mapping_get_input_width(mapping);
  *height = self->mapped ? mapping->y.image_size : qc_image_mapping_get_input_height(mapping);
}

/**
 * qc_results_get_threshold:
 * @self: results
 *
 * Returns: the least score of a box that is kept. A decoder saves time by not adding others.
 */
double
qc_results_get_threshold(const QcResults *self)
{
  return self->threshold;
}

/**
 * qc_results_add:
 * @self: results
 * @class_id: a class, or %QC_NO_CLASS
 * @score: from 0 to 1
 *
 * Returns: (transfer none): the new result, to give it a box and the like
 */
QcResult *
qc_results_add(QcResults *self, int class_id, double score)
{
  QcResult *result = g_atomic_rc_box_new0(QcResult);

  result->class_id = MAX(class_id, QC_NO_CLASS);
  result->score = score;
  result->mapping = self->mapping;
  g_ptr_array_add(self->items, result);
  return result;
}

static gboolean
is_usable(const QcResults *self, const QcResult *result)
{
  double sum =
      result->score + result->x + result->y + result->width + result->height + result->angle;

  return isfinite(sum) && (!result->has_box || result->score >= self->threshold);
}

static int
best_first(gconstpointer a, gconstpointer b)
{
  double first = (*(QcResult *const *)a)->score, second = (*(QcResult *const *)b)->score;

  return (first < second) - (first > second);
}

/* Gives the results' array to the caller, and leaves an empty one. */
static GPtrArray *
take_items(QcResults *self)
{
  GPtrArray *items = self->items;

  self->items = g_ptr_array_new_with_free_func((GDestroyNotify)qc_result_unref);
  return items;
}

void
qc_results_sort(QcResults *self)
{
  g_autoptr(GPtrArray) all = take_items(self);

  for (guint i = 0; i < all->len; i++)
    if (is_usable(self, all->pdata[i]))
      g_ptr_array_add(self->items, qc_result_ref(all->pdata[i]));
  g_ptr_array_sort(self->items, best_first);
}

void
qc_results_finish(QcResults *self)
{
  qc_results_sort(self);

  g_autoptr(GPtrArray) all = take_items(self);
  for (guint i = 0; i < all->len && self->items->len < self->max_results; i++)
    if (qc_result_map_to_image(all->pdata[i]))
      g_ptr_array_add(self->items, qc_result_ref(all->pdata[i]));
  self->mapped = TRUE;
}
