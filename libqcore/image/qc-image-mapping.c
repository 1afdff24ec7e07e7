#include "image/qc-model-input.h"

/**
 * QcImageMapping:
 *
 * Where an image lies in the input that was made from it. Results are mapped back through it.
 */
G_DEFINE_BOXED_TYPE(QcImageMapping, qc_image_mapping, qc_image_mapping_copy, qc_image_mapping_free)

/**
 * qc_image_mapping_new:
 * @preprocessor: what makes the input
 * @width: of the image
 * @height: of the image
 * @error: set when @preprocessor cannot take such an image
 *
 * Returns: (transfer full): a mapping
 */
QcImageMapping *
qc_image_mapping_new(QcPreprocessor *preprocessor, int width, int height, GError **error)
{
  QcImageMapping mapping;

  if (!qc_preprocessor_map(preprocessor, width, height, &mapping, error))
    return NULL;
  return qc_image_mapping_copy(&mapping);
}

/**
 * qc_image_mapping_new_identity:
 * @width: of the input
 * @height: of the input
 *
 * Returns: (transfer full): a mapping that leaves results in the input's pixels
 */
QcImageMapping *
qc_image_mapping_new_identity(int width, int height)
{
  g_return_val_if_fail(width > 0 && height > 0, NULL);

  QcImageMapping mapping = {
      .x = {.input_size = width, .image_size = width, .scale = 1, .end = width},
      .y = {.input_size = height, .image_size = height, .scale = 1, .end = height},
  };
  return qc_image_mapping_copy(&mapping);
}

int
qc_find_height_axis(const gint64 *dims, int rank, const char *layout)
{
  const char *named = layout ? strstr(layout, "HW") : NULL;

  if (named && named - layout + 2 <= rank)
    return named - layout;
  if (rank < 2)
    return -1;

  gboolean channels_last = rank >= 3 && dims[rank - 1] > 0 && dims[rank - 1] <= 4;
  return rank - 2 - channels_last;
}

/**
 * qc_image_mapping_new_for_tensor:
 * @input: a model's first input
 * @sample: a tensor for it that came from no known image
 *
 * Returns: (transfer full): a mapping that leaves results in the pixels of @sample
 */
QcImageMapping *
qc_image_mapping_new_for_tensor(const QcTensorInfo *input, const QcTensor *sample)
{
  gsize rank;
  const gint64 *dims = qc_tensor_get_dims(sample, &rank);
  int axis = qc_find_height_axis(dims, rank, qc_tensor_info_get_layout(input));

  if (axis < 0)
    return qc_image_mapping_new_identity(1, 1);
  return qc_image_mapping_new_identity(CLAMP(dims[axis + 1], 1, G_MAXINT),
                                       CLAMP(dims[axis], 1, G_MAXINT));
}

/**
 * qc_image_mapping_copy:
 * @self: a mapping
 *
 * Returns: (transfer full): a copy
 */
QcImageMapping *
qc_image_mapping_copy(const QcImageMapping *self)
{
  return g_memdup2(self, sizeof *self);
}

void
qc_image_mapping_free(QcImageMapping *self)
{
  g_free(self);
}

/**
 * qc_image_mapping_get_image_size:
 * @self: a mapping
 * @width: (out): of the image
 * @height: (out): of the image
 */
void
qc_image_mapping_get_image_size(const QcImageMapping *self, int *width, int *height)
{
  *width = self->x.image_size;
  *height = self->y.image_size;
}
