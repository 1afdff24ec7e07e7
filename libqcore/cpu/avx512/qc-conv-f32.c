#include "cpu/avx512/qc-vector.h"

#include "cpu/kernels/qc-conv-f32.h"

const QcConvKernels qc_cpu_conv_f32_avx512 = CONV_KERNELS("f32-avx512", 0, 0);
