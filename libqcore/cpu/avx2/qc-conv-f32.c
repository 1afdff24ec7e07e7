#include "cpu/avx2/qc-vector.h"

#include "cpu/kernels/qc-conv-f32.h"

const QcConvKernels qc_cpu_conv_f32_avx2 = CONV_KERNELS("f32-avx2", 0, 0);
