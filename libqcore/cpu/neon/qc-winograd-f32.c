#include "cpu/neon/qc-dot-lane-f32.h"

#include "cpu/kernels/qc-dot-f32.h"

#define SMALL_TILES TRUE

#include "cpu/kernels/qc-winograd.h"

const QcWinogradKernels qc_cpu_winograd_f32_neon = WINOGRAD_KERNELS("f32-neon");
