/* The kernels, in what GLSL and CUDA C++ have in common. Whoever includes this provides:
 *
 *   p                                  the QcGpuParameters
 *   block_index(), thread_index(), barrier(), scratch[QC_GPU_SCRATCH] (ivec4, shared by the block)
 *   load_byte/word/words(), store_byte/word/words(), atomic_add(), atomic_max(): working memory
 *   constant_byte/word/words()
 *   exact_add(), exact_mul()           float operations that are never fused
 *   dot4()                             a sum, plus the products of four pairs of signed bytes
 *   QC_FUNCTION, QC_UNROLL, and GLSL's ivec4, uint and built-in functions
 *
 * Floats travel in words and ivec4 as their bits. The arithmetic is that of runtime/qc-plan.h. */
#include "qc-quads.h"

#include "qc-convolution.h"
#include "qc-images.h"
#include "qc-maps.h"
#include "qc-scans.h"

/* `kernel` is known at compile time. */
QC_FUNCTION void
run_kernel(int kernel)
{
  if (kernel == QC_GPU_GEMM || kernel == QC_GPU_GEMM_F32)
    gemm(kernel == QC_GPU_GEMM_F32);
  else if (kernel == QC_GPU_WIDE_POOL)
    wide_pool();
  else if (item_index() >= p.n_items)
    return;
  else if (kernel == QC_GPU_DEPTHWISE || kernel == QC_GPU_DEPTHWISE_F32)
    depthwise(kernel == QC_GPU_DEPTHWISE_F32);
  else if (kernel == QC_GPU_POOL)
    pool();
  else if (kernel == QC_GPU_RESIZE)
    resize();
  else if (kernel == QC_GPU_MAP)
    map();
  else if (kernel == QC_GPU_CLEAR)
    clear();
  else if (kernel == QC_GPU_EXTREMES)
    extremes();
  else
    histogram();
}
