#include "image/qc-pending-sample.h"

#include "base/qc-shape.h"
#include "base/qc-tensor-attachment.h"

typedef struct {
  QcPreprocessor *preprocessor;
  QcImage *image;
  QcFrameRecipe recipe;
} Pending;

static void
free_pending(gpointer data)
{
  Pending *pending = data;

  g_object_unref(pending->preprocessor);
  qc_image_unref(pending->image);
  g_free(pending);
}

QcTensor *
qc_preprocessor_defer(QcPreprocessor *self, const QcImage *image, QcImageArea area,
                      QcImageMapping **mapping, GError **error)
{
  g_autoptr(QcImage) part = qc_image_crop(image, area);
  QcFrameRecipe recipe;

  if (!qc_preprocessor_find_recipe(self, part, &recipe))
    return qc_preprocessor_run_on_area(self, image, area, mapping, error);

  *mapping = qc_preprocessor_map_area(self, image, area, error);
  QcTensor *sample = *mapping ? qc_preprocessor_new_sample(self, part, error) : NULL;
  if (sample) {
    Pending pending = {g_object_ref(self), g_steal_pointer(&part), recipe};
    qc_tensor_attach(sample, g_memdup2(&pending, sizeof pending), free_pending);
  }
  return sample;
}

const QcFrameRecipe *
qc_sample_get_recipe(const QcTensor *sample)
{
  const Pending *pending = qc_tensor_get_attachment(sample);

  return pending ? &pending->recipe : NULL;
}

gboolean
qc_sample_finish(QcTensor *sample, GError **error)
{
  const Pending *pending = qc_tensor_get_attachment(sample);

  if (!pending)
    return TRUE;
  if (!qc_preprocessor_run_into(pending->preprocessor, pending->image, qc_tensor_array(sample).data,
                                g_bytes_get_size(qc_tensor_get_bytes(sample)), error))
    return FALSE;
  qc_tensor_attach(sample, NULL, NULL);
  return TRUE;
}
