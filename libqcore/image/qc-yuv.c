#define QC_NO_DEPRECATION_WARNINGS
#include "image/qc-yuv.h"

#include "base/qc-isa.h"

static inline guint32
to_level(float value)
{
  int level = (int)(value + 0.5F);

  return CLAMP(level, 0, 255);
}

static QC_MULTIVERSION(void, convert, (const QcYuvCoding *coding, guint32 *pixels, gsize count),
                       (coding, pixels, count))
{
  double red = coding->red_weight, blue = coding->blue_weight, green = 1 - red - blue;
  double chroma_gain = coding->full_range ? 1 : 255.0 / 224;
  float luma_gain = coding->full_range ? 1 : 255.0F / 219;
  int black = coding->full_range ? 0 : 16;
  float red_v = chroma_gain * (2 - 2 * red), blue_u = chroma_gain * (2 - 2 * blue);
  float green_u = blue_u * blue / green, green_v = red_v * red / green;

  for (gsize i = 0; i < count; i++) {
    float y = luma_gain * (float)((int)(pixels[i] >> 8 & 255) - black);
    float u = (float)((int)(pixels[i] >> 16 & 255) - 128),
          v = (float)((int)(pixels[i] >> 24) - 128);

    pixels[i] = to_level(y + red_v * v) | to_level(y - green_u * u - green_v * v) << 8 |
                to_level(y + blue_u * u) << 16;
  }
}

void
qc_yuv_to_rgbx(const QcYuvCoding *coding, guint32 *pixels, gsize count)
{
  convert(coding, pixels, count);
}
