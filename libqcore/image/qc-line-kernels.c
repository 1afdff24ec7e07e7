#include "image/qc-line-kernels.h"

#include "base/qc-isa.h"

static void
blend_block(const guint8 *source, gsize step, const QcWindow *window, guint8 *target)
{
  gint32 sums[QC_LINE_BLOCK];

  for (int x = 0; x < QC_LINE_BLOCK; x++)
    sums[x] = 1 << (QC_WEIGHT_BITS - 1);
  for (int tap = 0; tap < 2 * window->n_pairs; tap++) {
    const QcWeightPair *pair = &window->pairs[tap / 2];
    gint32 weight = pair->high[tap % 2] * (1 << QC_WEIGHT_LOW_BITS) + pair->low[tap % 2];

    for (int x = 0; x < QC_LINE_BLOCK; x++)
      sums[x] += weight * source[tap * step + x];
  }
  for (int x = 0; x < QC_LINE_BLOCK; x++)
    target[x] = CLAMP(sums[x] >> QC_WEIGHT_BITS, 0, 255);
}

static void
blend(QcLines source, const QcWindow *windows, int count, int width, QcLines target)
{
  for (int i = 0; i < count; i++)
    for (int x = 0; x < width; x += QC_LINE_BLOCK)
      blend_block(source.data + windows[i].line * source.step + x, source.step, &windows[i],
                  target.data + i * target.step + x);
}

static void
transpose(QcLines source, int count, int width, QcLines target)
{
  for (int x = 0; x < width; x++)
    for (int y = 0; y < count; y++)
      target.data[x * target.step + y] = source.data[y * source.step + x];
}

const QcLineKernels qc_line_kernels_portable = {blend, transpose};

const QcLineKernels *
qc_line_kernels_best(void)
{
#ifdef __x86_64__
  if (qc_isa_usable(QC_ISA_AVX2))
    return &qc_line_kernels_avx2;
#endif
  return &qc_line_kernels_portable;
}
