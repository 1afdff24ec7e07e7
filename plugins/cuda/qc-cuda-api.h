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
typedef struct CUevent_st *QcCudaEvent;
typedef struct CUgraphNode_st *QcCudaNode;
typedef struct CUgraph_st *QcCudaGraph;
typedef struct CUgraphExec_st *QcCudaGraphExec;

enum {
  QC_CUDA_OUT_OF_MEMORY = 2,
  QC_CUDA_STREAM_NON_BLOCKING = 1,
  QC_CUDA_CAPTURE_RELAXED = 2,
  QC_CUDA_EVENT_BLOCKING_SYNC = 1,
  QC_CUDA_EVENT_DISABLE_TIMING = 2,
  QC_CUDA_MEMORY_HOST = 1,
  QC_CUDA_MEMORY_DEVICE = 2,
  QC_CUDA_CAPABILITY_MAJOR = 75,
  QC_CUDA_CAPABILITY_MINOR = 76,
};

/* The driver's CUDA_KERNEL_NODE_PARAMS_v1. */
struct CUDA_KERNEL_NODE_PARAMS_st;
typedef struct {
  QcCudaFunction function;
  unsigned grid[3], block[3], shared_bytes;
  void **arguments, **extra;
} QcCudaLaunch;

typedef struct {
  size_t x, y, z, level;
  unsigned memory_type;
  void *host;
  QcCudaAddress device;
  void *array, *reserved;
  size_t pitch, height;
} QcCudaCopyEnd;

/* The driver's CUDA_MEMCPY3D. */
struct CUDA_MEMCPY3D_st;
typedef struct {
  QcCudaCopyEnd from, to;
  size_t width, height, depth;
} QcCudaCopy;

#define QC_CUDA_FUNCTIONS(X)                                                         \
  X(cuGetErrorString, QcCudaResult, const char **)                                   \
  X(cuDriverGetVersion, int *)                                                       \
  X(cuInit, unsigned)                                                                \
  X(cuDeviceGetCount, int *)                                                         \
  X(cuDeviceGet, int *, int)                                                         \
  X(cuDeviceGetName, char *, int, int)                                               \
  X(cuDeviceGetAttribute, int *, unsigned, int)                                      \
  X(cuDevicePrimaryCtxRetain, QcCudaContext *, int)                                  \
  X(cuDevicePrimaryCtxRelease_v2, int)                                               \
  X(cuCtxPushCurrent_v2, QcCudaContext)                                              \
  X(cuCtxPopCurrent_v2, QcCudaContext *)                                             \
  X(cuModuleLoadData, QcCudaModule *, const void *)                                  \
  X(cuModuleGetFunction, QcCudaFunction *, QcCudaModule, const char *)               \
  X(cuModuleUnload, QcCudaModule)                                                    \
  X(cuMemAlloc_v2, QcCudaAddress *, size_t)                                          \
  X(cuMemFree_v2, QcCudaAddress)                                                     \
  X(cuMemHostAlloc, void **, size_t, unsigned)                                       \
  X(cuMemFreeHost, void *)                                                           \
  X(cuStreamCreate, QcCudaStream *, unsigned)                                        \
  X(cuStreamDestroy_v2, QcCudaStream)                                                \
  X(cuThreadExchangeStreamCaptureMode, unsigned *)                                   \
  X(cuEventCreate, QcCudaEvent *, unsigned)                                          \
  X(cuEventRecord, QcCudaEvent, QcCudaStream)                                        \
  X(cuEventSynchronize, QcCudaEvent)                                                 \
  X(cuEventDestroy_v2, QcCudaEvent)                                                  \
  X(cuGraphCreate, QcCudaGraph *, unsigned)                                          \
  X(cuGraphAddKernelNode, QcCudaNode *, QcCudaGraph, const QcCudaNode *, size_t,     \
    const struct CUDA_KERNEL_NODE_PARAMS_st *)                                       \
  X(cuGraphAddMemcpyNode, QcCudaNode *, QcCudaGraph, const QcCudaNode *, size_t,     \
    const struct CUDA_MEMCPY3D_st *, QcCudaContext)                                  \
  X(cuGraphInstantiateWithFlags, QcCudaGraphExec *, QcCudaGraph, unsigned long long) \
  X(cuGraphDestroy, QcCudaGraph)                                                     \
  X(cuGraphLaunch, QcCudaGraphExec, QcCudaStream)                                    \
  X(cuGraphExecDestroy, QcCudaGraphExec)
