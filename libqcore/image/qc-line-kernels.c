#include "image/qc-line-kernels.h"

#include "base/qc-isa.h"

static inline void
blend_block(const guint8 *source, gsize stride, const QcTapWindow *window, int width,
            guint8 *target)
{
  gint32 sums[QC_LINE_BLOCK];

  for (int x = 0; x < width; x++)
    sums[x] = 1 << (QC_WEIGHT_BITS - 1);
  for (int line = 0; line < window->n_lines; line++) {
    const QcWeightPair *pair = &window->pairs[line / 2];
    gint32 weight = pair->high[line % 2] * (1 << QC_WEIGHT_LOW_BITS) + pair->low[line % 2];

    for (int x = 0; x < width; x++)
      sums[x] += weight * source[line * stride + x];
  }
  for (int x = 0; x < width; x++)
    target[x] = CLAMP(sums[x] >> QC_WEIGHT_BITS, 0, 255);
}

static void
blend(QcLines source, const QcTapWindow *windows, int count, int width, QcLines target)
{
  for (int i = 0; i < count; i++) {
    const guint8 *first = source.data + windows[i].line * source.stride;
    guint8 *line = target.data + i * target.stride;
    int x = 0;

    for (; x + QC_LINE_BLOCK <= width; x += QC_LINE_BLOCK) /* a fixed width, which vectorises */
      blend_block(first + x, source.stride, &windows[i], QC_LINE_BLOCK, line + x);
    if (x < width)
      blend_block(first + x, source.stride, &windows[i], width - x, line + x);
  }
}

static void
transpose(QcLines source, int count, int width, QcLines target)
{
  for (int x = 0; x < width; x++)
    for (int y = 0; y < count; y++)
      target.data[x * target.stride + y] = source.data[y * source.stride + x];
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
