#include "image/qc-yuv-kernels.h"

#include "base/qc-isa.h"

static inline gint16
read_sample(const QcSampleLines *source, QcSampleKind kind, const guint8 *line, int x)
{
  guint16 word;

  if (kind == QC_SAMPLES_BYTES)
    return (gint16)(line[x] << (QC_YUV_SAMPLE_BITS - 8));
  memcpy(&word, line + 2 * x, sizeof word);
  if (kind == QC_SAMPLES_WORDS)
    word = (guint16)(word << source->unused_high_bits) >> (16 - QC_YUV_SAMPLE_BITS);
  return (gint16)word;
}

static inline __attribute__((always_inline)) void
blend_block(const QcSampleLines *source, QcSampleKind kind, const QcYuvWindow *window, int left,
            int width, gint16 *target)
{
  gint32 sums[QC_LINE_BLOCK];

  for (int x = 0; x < width; x++)
    sums[x] = 1 << (QC_YUV_WEIGHT_BITS - 1);
  for (int tap = 0; tap < window->count; tap++) {
    const guint8 *line = qc_lines_skip(source->lines, window->first + tap).data;

    for (int x = 0; x < width; x++)
      sums[x] += window->weights[tap] * read_sample(source, kind, line, left + x);
  }
  for (int x = 0; x < width; x++)
    target[left + x] = (gint16)CLAMP(sums[x] >> QC_YUV_WEIGHT_BITS, G_MININT16, G_MAXINT16);
}

static void
blend(const QcSampleLines *source, const QcYuvWindow *windows, int count, QcLines target)
{
  for (int i = 0; i < count; i++) {
    gint16 *line = (gpointer)qc_lines_skip(target, i).data;
    int x = 0;

    /* With a fixed width and kind, the compiler vectorises the loops. */
    for (; x + QC_LINE_BLOCK <= source->width; x += QC_LINE_BLOCK)
      if (source->kind == QC_SAMPLES_BYTES)
        blend_block(source, QC_SAMPLES_BYTES, &windows[i], x, QC_LINE_BLOCK, line);
      else if (source->kind == QC_SAMPLES_WORDS)
        blend_block(source, QC_SAMPLES_WORDS, &windows[i], x, QC_LINE_BLOCK, line);
      else
        blend_block(source, QC_SAMPLES_SCALED, &windows[i], x, QC_LINE_BLOCK, line);
    if (x < source->width)
      blend_block(source, source->kind, &windows[i], x, source->width - x, line);
  }
}

static void
transpose(QcLines source, int width, gint16 *target)
{
  for (int x = 0; x < width; x++)
    for (int y = 0; y < QC_LINE_BLOCK; y++)
      *target++ = ((const gint16 *)(gpointer)qc_lines_skip(source, y).data)[x];
}

static void
convert(const QcYuvChannel *channel, const gint16 *const yuv[3], gsize count,
        guint8 *restrict levels)
{
  const gint16 *y = yuv[0], *u = yuv[1], *v = yuv[2], *gains = channel->gains;

  for (gsize i = 0; i < count; i++) {
    gint32 sum = gains[0] * y[i] + gains[1] * u[i] + gains[2] * v[i] + channel->bias;

    levels[i] = CLAMP(sum >> QC_YUV_LEVEL_SHIFT, 0, 255);
  }
}

const QcYuvKernels qc_yuv_kernels_portable = {blend, transpose, convert};

const QcYuvKernels *
qc_yuv_kernels_best(void)
{
#ifdef __x86_64__
  if (qc_isa_usable(QC_ISA_AVX512VNNI))
    return &qc_yuv_kernels_avx512;
  if (qc_isa_usable(QC_ISA_AVX2))
    return &qc_yuv_kernels_avx2;
#endif
  return &qc_yuv_kernels_portable;
}
