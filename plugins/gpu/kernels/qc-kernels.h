/* The kernels, in what GLSL and CUDA C++ have in common. Whoever includes this provides:
 *
 *   p                                  the QcGpuParameters
 *   block_index(), thread_index(), barrier()
 *   scratch[QC_GPU_SCRATCH]            ivec4, shared by the block
 *   counters[QC_GPU_COUNTERS]          uint, shared by the block; with counter_add(), counter_max()
 *   load_byte/word/words(), store_byte/word/words(), atomic_add(), atomic_max(): working memory
 *   constant_byte/word/words(), and constant_vector() for one of an array of ivec4
 *   exact_add(), exact_mul()           float operations that are never fused
 *   at_least(), at_most()              a float within a bound, which a NaN becomes too
 *   round_to_bytes()                   a word, from four floats that are not negative; it saturates
 *   high_product()                     the high half of the product of two uint
 *   dot4()                             a sum, plus the products of four pairs of signed bytes
 *   unsigned_dot4()                    likewise for unsigned ones
 *   QC_FUNCTION, QC_UNROLL, QC_ROLLED, and GLSL's ivec4, uint and built-in functions
 *
 * Floats travel in words and ivec4 as their bits. The arithmetic is that of runtime/qc-plan.h. */
#include "qc-quads.h"

#include "qc-endings.h"
#include "qc-functions.h"

#include "qc-attention.h"
#include "qc-depthwise.h"
#include "qc-frames.h"
#include "qc-images.h"
#include "qc-maps.h"
#include "qc-product.h"
#include "qc-rows.h"
#include "qc-scans.h"

/* Where each kernel starts. `ending` is known at compile time. */
#define QC_BLOCK_KERNEL(name, call) \
  QC_FUNCTION void name(int ending) \
  {                                 \
    call;                           \
  }
/* For those with no barriers, whose last block may have threads to spare. */
#define QC_ITEM_KERNEL(name, call) QC_BLOCK_KERNEL(name, if (item_index() < p.n_items) call)

QC_BLOCK_KERNEL(run_gemm, gemm(ending))
QC_BLOCK_KERNEL(run_gemm_f32, gemm(QC_GPU_END_FLOATS))
QC_ITEM_KERNEL(run_widen, widen())
QC_ITEM_KERNEL(run_join, join())
QC_ITEM_KERNEL(run_depthwise, depthwise(QC_GPU_END_ANY))
QC_ITEM_KERNEL(run_depthwise_f32, depthwise(QC_GPU_END_FLOATS))
QC_ITEM_KERNEL(run_strip_1, depthwise_strip(ending, 1))
QC_ITEM_KERNEL(run_strip_2, depthwise_strip(ending, 2))
QC_ITEM_KERNEL(run_pool, pool())
QC_BLOCK_KERNEL(run_wide_pool, wide_pool())
QC_ITEM_KERNEL(run_resize, resize())
QC_ITEM_KERNEL(run_map, map())
QC_BLOCK_KERNEL(run_norm, norm())
QC_BLOCK_KERNEL(run_quantize_rows, quantize_rows())
QC_BLOCK_KERNEL(run_attention, attention(false))
QC_BLOCK_KERNEL(run_attention_f32, attention(true))
QC_ITEM_KERNEL(run_frames, frames())
QC_ITEM_KERNEL(run_clear, clear())
QC_BLOCK_KERNEL(run_extremes, extremes())
QC_BLOCK_KERNEL(run_histogram, histogram())
