/* The part of the CUDA driver's binary interface that the backend uses. The driver is loaded at run
 * time, so the module needs no library of NVIDIA's to load. tests/gpu/check-cuda-api.c holds these
 * declarations to cuda.h. */
#pragma once

#include <stddef.h>

typedef unsigned QcCudaResult;
typedef unsigned long long QcCudaAddress;
typedef struct CUctx_st *QcCudaContext;
typedef struct CUmod_st *QcCudaModule;
typedef struct CUfunc_st *QcCudaFunction;
typedef struct CUstream_st *QcCudaStream;
typedef struct CUgraph_st *QcCudaGraph;
typedef struct CUgraphExec_st *QcCudaGraphExec;

enum {
  QC_CUDA_OUT_OF_MEMORY = 2,
  QC_CUDA_STREAM_NON_BLOCKING = 1,
  QC_CUDA_CAPTURE_THREAD_LOCAL = 1,
  QC_CUDA_CAPABILITY_MAJOR = 75,
  QC_CUDA_CAPABILITY_MINOR = 76,
};

#define QC_CUDA_FUNCTIONS(X)                                                                    \
  X(cuGetErrorString, QcCudaResult, const char **)                                              \
  X(cuInit, unsigned)                                                                           \
  X(cuDeviceGet, int *, int)                                                                    \
  X(cuDeviceGetName, char *, int, int)                                                          \
  X(cuDeviceGetAttribute, int *, unsigned, int)                                                 \
  X(cuDevicePrimaryCtxRetain, QcCudaContext *, int)                                             \
  X(cuDevicePrimaryCtxRelease_v2, int)                                                          \
  X(cuCtxPushCurrent_v2, QcCudaContext)                                                         \
  X(cuCtxPopCurrent_v2, QcCudaContext *)                                                        \
  X(cuModuleLoadData, QcCudaModule *, const void *)                                             \
  X(cuModuleGetFunction, QcCudaFunction *, QcCudaModule, const char *)                          \
  X(cuModuleUnload, QcCudaModule)                                                               \
  X(cuMemAlloc_v2, QcCudaAddress *, size_t)                                                     \
  X(cuMemFree_v2, QcCudaAddress)                                                                \
  X(cuMemHostAlloc, void **, size_t, unsigned)                                                  \
  X(cuMemFreeHost, void *)                                                                      \
  X(cuStreamCreate, QcCudaStream *, unsigned)                                                   \
  X(cuStreamSynchronize, QcCudaStream)                                                          \
  X(cuStreamDestroy_v2, QcCudaStream)                                                           \
  X(cuStreamBeginCapture_v2, QcCudaStream, unsigned)                                            \
  X(cuStreamEndCapture, QcCudaStream, QcCudaGraph *)                                            \
  X(cuMemcpyHtoDAsync_v2, QcCudaAddress, const void *, size_t, QcCudaStream)                    \
  X(cuMemcpyDtoHAsync_v2, void *, QcCudaAddress, size_t, QcCudaStream)                          \
  X(cuLaunchKernel, QcCudaFunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, \
    unsigned, QcCudaStream, void **, void **)                                                   \
  X(cuGraphInstantiateWithFlags, QcCudaGraphExec *, QcCudaGraph, unsigned long long)            \
  X(cuGraphDestroy, QcCudaGraph)                                                                \
  X(cuGraphLaunch, QcCudaGraphExec, QcCudaStream)                                               \
  X(cuGraphExecDestroy, QcCudaGraphExec)
