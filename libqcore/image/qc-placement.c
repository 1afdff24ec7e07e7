#include "image/qc-placement.h"

#include "base/qc-error.h"
#include "image/qc-image-private.h"

#include <math.h>

/* Centres `scaled` pixels on `size`. torchvision rounds a crop's odd excess to even. */
static QcPlacement
centre(int source, gint64 scaled, int size)
{
  return (QcPlacement){
      .axis = {.source = source,
               .scaled = scaled,
               .first = llrint(fmax(scaled - size, 0) / 2),
               .count = MIN(scaled, size)},
      .margin = MAX(size - scaled, 0) / 2,
      .size = size,
  };
}

static void
scale_for_crop(const QcFitting *self, gint64 *width, gint64 *height)
{
  gint64 w = *width, h = *height;

  *width = self->crop_from * w / MIN(w, h);
  *height = self->crop_from * h / MIN(w, h);
  /* An oblong input can be longer than that. Growing further beats inventing a border. */
  if (*width < self->width) {
    *width = self->width;
    *height = self->width * h / w;
  }
  if (*height < self->height) {
    *height = self->height;
    *width = MAX(self->height * w / h, self->width);
  }
}

static gboolean
place_upright(const QcFitting *self, int width, int height, double pixel_aspect, QcPlacement *x,
              QcPlacement *y, GError **error)
{
  int sample_width = self->width ? self->width : width;
  int sample_height = self->height ? self->height : height;
  gint64 scaled_width = width, scaled_height = height;
  double shown_width = CLAMP(width * pixel_aspect, 1, G_MAXINT);

  if (!qc_image_check_size(width, height, error))
    return FALSE;
  if (MAX(sample_width, sample_height) > QC_MAX_SAMPLE_SIDE)
    return qc_fail(error, QC_ERROR_LIMIT,
                   "the preprocessed image would be %d by %d pixels; the limit is %d on a side",
                   sample_width, sample_height, QC_MAX_SAMPLE_SIDE);
  if (self->fit == QC_FIT_STRETCH) {
    scaled_width = sample_width;
    scaled_height = sample_height;
  } else if (self->fit == QC_FIT_CROP) {
    scaled_width = llrint(shown_width);
    scale_for_crop(self, &scaled_width, &scaled_height);
  } else if (self->fit == QC_FIT_LETTERBOX || self->fit == QC_FIT_LETTERBOX_TOP_LEFT) {
    /* Ultralytics rounds the scaled size, and YOLOX truncates it. */
    double (*to_whole)(double) = self->fit == QC_FIT_LETTERBOX ? rint : trunc;
    double scale = fmin(sample_width / shown_width, (double)sample_height / height);
    scaled_width = MAX((gint64)to_whole(shown_width * scale), 1);
    scaled_height = MAX((gint64)to_whole(height * scale), 1);
  } else if (width != sample_width || height != sample_height) {
    return qc_fail(error, QC_ERROR_MISMATCH,
                   "resize is none, but the image is %d wide and %d high, not %d and %d", width,
                   height, sample_width, sample_height);
  }
  *x = centre(width, scaled_width, sample_width);
  *y = centre(height, scaled_height, sample_height);
  if (self->fit == QC_FIT_LETTERBOX_TOP_LEFT)
    x->margin = y->margin = 0;
  return TRUE;
}

static void
mirror(QcPlacement *placement)
{
  QcResizeAxis *axis = &placement->axis;

  axis->first = axis->scaled - axis->count - axis->first;
  placement->margin = placement->size - axis->count - placement->margin;
}

gboolean
qc_fitting_place(const QcFitting *self, int width, int height, QcPlacement *x, QcPlacement *y,
                 GError **error)
{
  gboolean placed = self->orientation.transpose
                        ? place_upright(self, height, width, 1 / self->pixel_aspect, y, x, error)
                        : place_upright(self, width, height, self->pixel_aspect, x, y, error);

  if (placed && self->orientation.mirror_x)
    mirror(x);
  if (placed && self->orientation.mirror_y)
    mirror(y);
  return placed;
}
