#include "cpu/avx2/qc-dot-shorts.h"

#define SMALL_TILES TRUE

#include "cpu/kernels/qc-winograd.h"

const QcWinogradKernels qc_cpu_winograd_u8_avx2 = WINOGRAD_KERNELS("avx2");
