/* The entry points in qc-cuda-kernels.cu. Each takes the QcGpuParameters, the address of working
 * memory and that of the constants. */
#pragma once

#include "kernels/qc-parameters.h"

#define QC_CUDA_GEMM_WMMA QC_GPU_N_KERNELS
#define QC_CUDA_N_KERNELS (QC_GPU_N_KERNELS + 1)

#define QC_CUDA_KERNELS(X)                  \
  X(qc_gemm_dp4a, QC_GPU_GEMM)              \
  X(qc_gemm_wmma, QC_CUDA_GEMM_WMMA)        \
  X(qc_gemm_f32, QC_GPU_GEMM_F32)           \
  X(qc_depthwise, QC_GPU_DEPTHWISE)         \
  X(qc_depthwise_f32, QC_GPU_DEPTHWISE_F32) \
  X(qc_pool, QC_GPU_POOL)                   \
  X(qc_wide_pool, QC_GPU_WIDE_POOL)         \
  X(qc_resize, QC_GPU_RESIZE)               \
  X(qc_map, QC_GPU_MAP)                     \
  X(qc_clear, QC_GPU_CLEAR)                 \
  X(qc_extremes, QC_GPU_EXTREMES)           \
  X(qc_histogram, QC_GPU_HISTOGRAM)
