/* The entry points in qc-cuda-kernels.cu, each with its kernel, the function that it runs and its
 * ending. They take the QcGpuParameters, the address of working memory and that of the constants.
 */
#pragma once

#include "kernels/qc-parameters.h"

#define QC_CUDA_THREADS(kernel) \
  ((kernel) == QC_GPU_MMA_SMALL || (kernel) == QC_GPU_MMA_TALL ? QC_GPU_BLOCK / 2 : QC_GPU_BLOCK)

#define QC_CUDA_DEPTHWISE(X, name, kernel, run)  \
  X(name, kernel, run, QC_GPU_END_ANY)           \
  X(name##_bytes, kernel, run, QC_GPU_END_BYTES) \
  X(name##_gate, kernel, run, QC_GPU_END_GATE)

#define QC_CUDA_PRODUCT(X, name, kernel, run) \
  QC_CUDA_DEPTHWISE(X, name, kernel, run)     \
  X(name##_residual, kernel, run, QC_GPU_END_RESIDUAL)

#define QC_CUDA_KERNELS(X)                                                     \
  QC_CUDA_PRODUCT(X, qc_gemm_dp4a, QC_GPU_GEMM, run_gemm)                      \
  QC_CUDA_PRODUCT(X, qc_gemm_mma_64x64, QC_GPU_MMA_SMALL, run_mma_small)       \
  QC_CUDA_PRODUCT(X, qc_gemm_mma_128x64, QC_GPU_MMA_TALL, run_mma_tall)        \
  QC_CUDA_PRODUCT(X, qc_gemm_mma_128x128, QC_GPU_MMA_LARGE, run_mma_large)     \
  QC_CUDA_DEPTHWISE(X, qc_depthwise_s1, QC_GPU_STRIP_1, run_strip_1)           \
  QC_CUDA_DEPTHWISE(X, qc_depthwise_s2, QC_GPU_STRIP_2, run_strip_2)           \
  X(qc_widen, QC_GPU_WIDEN, run_widen, QC_GPU_END_ANY)                         \
  X(qc_join, QC_GPU_JOIN, run_join, QC_GPU_END_ANY)                            \
  X(qc_gemm_f32, QC_GPU_GEMM_F32, run_gemm_f32, QC_GPU_END_ANY)                \
  X(qc_depthwise, QC_GPU_DEPTHWISE, run_depthwise, QC_GPU_END_ANY)             \
  X(qc_depthwise_f32, QC_GPU_DEPTHWISE_F32, run_depthwise_f32, QC_GPU_END_ANY) \
  X(qc_pool, QC_GPU_POOL, run_pool, QC_GPU_END_ANY)                            \
  X(qc_wide_pool, QC_GPU_WIDE_POOL, run_wide_pool, QC_GPU_END_ANY)             \
  X(qc_resize, QC_GPU_RESIZE, run_resize, QC_GPU_END_ANY)                      \
  X(qc_map, QC_GPU_MAP, run_map, QC_GPU_END_ANY)                               \
  X(qc_norm, QC_GPU_NORM, run_norm, QC_GPU_END_ANY)                            \
  X(qc_quantize_rows, QC_GPU_QUANTIZE_ROWS, run_quantize_rows, QC_GPU_END_ANY) \
  X(qc_attention, QC_GPU_ATTENTION, run_attention, QC_GPU_END_ANY)             \
  X(qc_attention_f32, QC_GPU_ATTENTION_F32, run_attention_f32, QC_GPU_END_ANY) \
  X(qc_frames, QC_GPU_FRAMES, run_frames, QC_GPU_END_ANY)                      \
  X(qc_clear, QC_GPU_CLEAR, run_clear, QC_GPU_END_ANY)                         \
  X(qc_extremes, QC_GPU_EXTREMES, run_extremes, QC_GPU_END_ANY)                \
  X(qc_histogram, QC_GPU_HISTOGRAM, run_histogram, QC_GPU_END_ANY)
