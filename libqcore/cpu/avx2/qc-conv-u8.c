/* For any weights. AVX2's multiply-add of bytes saturates, so both operands are widened to int16.
 */
#include "cpu/avx2/qc-dot-shorts.h"

#include "cpu/kernels/qc-conv.h"

const QcConvKernels qc_cpu_conv_u8_avx2 = CONV_KERNELS("avx2", -255, 255);
