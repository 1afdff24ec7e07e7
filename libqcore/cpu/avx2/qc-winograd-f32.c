#include "cpu/avx2/qc-vector.h"

#include "cpu/kernels/qc-dot-f32.h"

#define SMALL_TILES TRUE

#include "cpu/kernels/qc-winograd.h"

const QcWinogradKernels qc_cpu_winograd_f32_avx2 = WINOGRAD_KERNELS("f32-avx2");
