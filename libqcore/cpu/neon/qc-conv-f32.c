#include "cpu/neon/qc-vector.h"

#include "cpu/kernels/qc-conv-f32.h"

const QcConvKernels qc_cpu_conv_f32_neon = CONV_KERNELS("f32-neon", 0, 0);
