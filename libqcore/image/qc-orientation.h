/* The eight ways in which a picture can be stored. */
#pragma once

#include <glib.h>

/* What makes a stored picture upright: mirroring its own axes, and then exchanging them. */
typedef struct {
  gboolean mirror_x, mirror_y, transpose;
} QcOrientation;

/* Pixel (x, y) is at `origin + x * x_step + y * y_step`. */
typedef struct {
  gssize origin, x_step, y_step;
} QcPixelSteps;

/* Where each pixel of a stored picture of `width` by `height` lies in the upright one, whose
 * neighbouring pixels are `pixel_step` apart and whose rows have no padding. */
static inline QcPixelSteps
qc_orientation_find_steps(QcOrientation self, int width, int height, gssize pixel_step)
{
  gssize x_step = self.transpose ? height * pixel_step : pixel_step;
  gssize y_step = self.transpose ? pixel_step : width * pixel_step;

  return (QcPixelSteps){
      .origin =
          (self.mirror_x ? (width - 1) * x_step : 0) + (self.mirror_y ? (height - 1) * y_step : 0),
      .x_step = self.mirror_x ? -x_step : x_step,
      .y_step = self.mirror_y ? -y_step : y_step,
  };
}
