#include "cpu/neon/qc-dot-lane-f32.h"

#include "cpu/kernels/qc-conv-f32.h"

const QcConvKernels qc_cpu_conv_f32_neon = CONV_KERNELS("f32-neon", 0, 0);
