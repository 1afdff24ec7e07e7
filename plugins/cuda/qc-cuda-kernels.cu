/* The shared kernels for CUDA, and the matrix product on the tensor cores. */
#include "qc-cuda-kernels.h"

#ifdef __CUDACC__
#include "qc-cuda-ptx.h"
#endif

#define QC_FUNCTION __device__ __forceinline__
#define QC_UNROLL _Pragma("unroll")
#define QC_ROLLED _Pragma("unroll 1")

namespace
{

struct alignas(16) ivec4 {
  int items[4];

  ivec4() = default;
  QC_FUNCTION ivec4(int x, int y, int z, int w) : items{x, y, z, w}
  {
  }
  QC_FUNCTION int &operator[](int i)
  {
    return items[i];
  }
};

__shared__ ivec4 scratch[QC_GPU_SCRATCH];
__shared__ unsigned counters[QC_GPU_COUNTERS];

struct Thread {
  const QcGpuParameters &p;
  unsigned char *memory;
  const unsigned char *constants;

  using uint = unsigned;

  QC_FUNCTION int block_index()
  {
    return blockIdx.x;
  }
  QC_FUNCTION int thread_index()
  {
    return threadIdx.x;
  }
  QC_FUNCTION void barrier()
  {
    __syncthreads();
  }

  /* Through int4, which is what makes one 16-byte access. */
  QC_FUNCTION ivec4 widen(int4 words)
  {
    return ivec4(words.x, words.y, words.z, words.w);
  }
  template <typename T> QC_FUNCTION T &at(int address)
  {
    return *reinterpret_cast<T *>(memory + address);
  }
  template <typename T> QC_FUNCTION T constant(int address)
  {
    return __ldg(reinterpret_cast<const T *>(constants + address));
  }

  QC_FUNCTION int load_byte(int address)
  {
    return memory[address];
  }
  QC_FUNCTION int load_word(int address)
  {
    return at<int>(address);
  }
  QC_FUNCTION ivec4 load_words(int address)
  {
    return widen(at<int4>(address));
  }
  QC_FUNCTION void store_byte(int address, int value)
  {
    memory[address] = value;
  }
  QC_FUNCTION void store_word(int address, int value)
  {
    at<int>(address) = value;
  }
  QC_FUNCTION void store_words(int address, ivec4 v)
  {
    at<int4>(address) = int4{v[0], v[1], v[2], v[3]};
  }
  QC_FUNCTION uint atomic_add(int address, uint value)
  {
    return atomicAdd(&at<uint>(address), value);
  }
  QC_FUNCTION void atomic_max(int address, uint value)
  {
    atomicMax(&at<uint>(address), value);
  }
  QC_FUNCTION void counter_add(int index, uint value)
  {
    atomicAdd(&counters[index], value);
  }
  QC_FUNCTION void counter_max(int index, uint value)
  {
    atomicMax(&counters[index], value);
  }
  QC_FUNCTION int constant_byte(int address)
  {
    return constant<unsigned char>(address);
  }
  QC_FUNCTION int constant_word(int address)
  {
    return constant<int>(address);
  }
  QC_FUNCTION ivec4 constant_words(int address)
  {
    return widen(constant<int4>(address));
  }
  QC_FUNCTION ivec4 constant_vector(int address, int index)
  {
    return widen(__ldg(reinterpret_cast<const int4 *>(constants + address) + index));
  }

  QC_FUNCTION int floatBitsToInt(float x)
  {
    return __float_as_int(x);
  }
  QC_FUNCTION float intBitsToFloat(int x)
  {
    return __int_as_float(x);
  }
  QC_FUNCTION float roundEven(float x)
  {
    return rintf(x);
  }
  QC_FUNCTION float exact_add(float a, float b)
  {
    return __fadd_rn(a, b);
  }
  QC_FUNCTION float exact_mul(float a, float b)
  {
    return __fmul_rn(a, b);
  }
  QC_FUNCTION float at_least(float x, float bound)
  {
    return fmaxf(x, bound);
  }
  QC_FUNCTION float at_most(float x, float bound)
  {
    return fminf(x, bound);
  }
  QC_FUNCTION uint high_product(uint a, uint b)
  {
    return __umulhi(a, b);
  }
  QC_FUNCTION int dot4(int a, int b, int sum)
  {
    return __dp4a(a, b, sum);
  }
  QC_FUNCTION int unsigned_dot4(int a, int b, int sum)
  {
    return __dp4a(uint(a), uint(b), uint(sum));
  }

#include "kernels/qc-kernels.h"
#include "qc-cuda-mma.h"
};

} // namespace

/* Left to choose how many blocks a multiprocessor holds, the assembler spills to fit more. */
#define LEAST_BLOCKS(kernel) (QC_CUDA_THREADS(kernel) == QC_GPU_BLOCK ? 2 : 3)

#define DEFINE_ENTRY(name, kernel, run, ending)                                               \
  extern "C" __global__ void __launch_bounds__(QC_CUDA_THREADS(kernel), LEAST_BLOCKS(kernel)) \
      name(const __grid_constant__ QcGpuParameters p, unsigned char *memory,                  \
           const unsigned char *constants)                                                    \
  {                                                                                           \
    Thread{p, memory, constants}.run(ending);                                                 \
  }

QC_CUDA_KERNELS(DEFINE_ENTRY)
