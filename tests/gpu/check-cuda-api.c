/* Compiles only if plugins/cuda/qc-cuda-api.h, which the build includes, agrees with cuda.h. */
#include <cuda.h>

/* From CUDA 12 on, the header maps this name to a second version. Every driver has the first. */
#undef cuGraphAddKernelNode

#define DECLARE(name, ...) QcCudaResult name(__VA_ARGS__);
QC_CUDA_FUNCTIONS(DECLARE)

#define AGREE(ours, theirs) _Static_assert((int)(ours) == (int)(theirs), #ours)
AGREE(QC_CUDA_OUT_OF_MEMORY, CUDA_ERROR_OUT_OF_MEMORY);
AGREE(QC_CUDA_STREAM_NON_BLOCKING, CU_STREAM_NON_BLOCKING);
AGREE(QC_CUDA_CAPTURE_RELAXED, CU_STREAM_CAPTURE_MODE_RELAXED);
AGREE(QC_CUDA_EVENT_BLOCKING_SYNC, CU_EVENT_BLOCKING_SYNC);
AGREE(QC_CUDA_EVENT_DISABLE_TIMING, CU_EVENT_DISABLE_TIMING);
AGREE(QC_CUDA_MEMORY_HOST, CU_MEMORYTYPE_HOST);
AGREE(QC_CUDA_MEMORY_DEVICE, CU_MEMORYTYPE_DEVICE);
AGREE(QC_CUDA_CAPABILITY_MAJOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
AGREE(QC_CUDA_CAPABILITY_MINOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);

#define LAUNCH_HAS(ours, theirs) \
  AGREE(offsetof(QcCudaLaunch, ours), offsetof(CUDA_KERNEL_NODE_PARAMS_v1, theirs))
AGREE(sizeof(QcCudaLaunch), sizeof(CUDA_KERNEL_NODE_PARAMS_v1));
LAUNCH_HAS(grid, gridDimX);
LAUNCH_HAS(block, blockDimX);
LAUNCH_HAS(arguments, kernelParams);

#define COPY_HAS(ours, theirs) AGREE(offsetof(QcCudaCopy, ours), offsetof(CUDA_MEMCPY3D, theirs))
AGREE(sizeof(QcCudaCopy), sizeof(CUDA_MEMCPY3D));
COPY_HAS(from.memory_type, srcMemoryType);
COPY_HAS(from.host, srcHost);
COPY_HAS(to.device, dstDevice);
COPY_HAS(to.pitch, dstPitch);
COPY_HAS(width, WidthInBytes);
COPY_HAS(depth, Depth);
