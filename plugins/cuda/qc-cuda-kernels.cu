/* The shared kernels for CUDA, and the matrix product on the tensor cores. */
#include "qc-cuda-kernels.h"

#include <mma.h>

#define QC_FUNCTION __device__ __forceinline__
#define QC_UNROLL _Pragma("unroll")

namespace
{

namespace wmma = nvcuda::wmma;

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

/* The side of a tensor core's matrices. */
constexpr int SIDE = 16;
/* Padded, so that rows start in different banks. */
constexpr int PRODUCT_ROW = QC_GPU_TILE + 8;

/* wmma needs each matrix aligned to 32 bytes. */
__shared__ __align__(32) ivec4 scratch[QC_GPU_SCRATCH];
__shared__ __align__(32) int products[QC_GPU_TILE * PRODUCT_ROW];
static_assert(QC_GPU_SLICE % 2 == 0, "a slice must start on 32 bytes");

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
  QC_FUNCTION int dot4(int a, int b, int sum)
  {
    return __dp4a(a, b, sum);
  }

#include "kernels/qc-kernels.h"

  template <typename Use, typename Layout>
  QC_FUNCTION wmma::fragment<Use, SIDE, SIDE, SIDE, signed char, Layout> load_matrix(int first_row)
  {
    wmma::fragment<Use, SIDE, SIDE, SIDE, signed char, Layout> matrix;

    wmma::load_matrix_sync(matrix, reinterpret_cast<const signed char *>(&scratch[first_row]),
                           SIDE);
    return matrix;
  }

  /* Stages and finishes as gemm() does. Each of the 8 warps makes 16 pixels by 32 channels. */
  QC_FUNCTION void gemm_wmma()
  {
    Tile tile = find_tile();
    int warp = thread_index() / 32, pixel_row = warp / 2 * SIDE, weight_row = warp % 2 * 2 * SIDE;
    ivec4 next_pixels = fetch_pixels(tile, 0), next_weights = fetch_weights(tile, 0);
    wmma::fragment<wmma::accumulator, SIDE, SIDE, SIDE, int> sums[2];

    wmma::fill_fragment(sums[0], 0);
    wmma::fill_fragment(sums[1], 0);
    for (int chunk = 1; chunk <= p.n_chunks; chunk++) {
      stage_chunk(next_pixels, next_weights);
      if (chunk < p.n_chunks) {
        next_pixels = fetch_pixels(tile, chunk);
        next_weights = fetch_weights(tile, chunk);
      }
      QC_UNROLL
      for (int slice = 0; slice < 4; slice++) {
        auto pixels = load_matrix<wmma::matrix_a, wmma::row_major>(pixel_slice(slice) + pixel_row);
        QC_UNROLL
        for (int j = 0; j < 2; j++) {
          auto weights = load_matrix<wmma::matrix_b, wmma::col_major>(weight_slice(slice) +
                                                                      weight_row + j * SIDE);
          wmma::mma_sync(sums[j], pixels, weights, sums[j]);
        }
      }
    }

    /* Which thread holds which sum is not specified, so they pass through shared memory. */
    QC_UNROLL
    for (int j = 0; j < 2; j++)
      wmma::store_matrix_sync(&products[pixel_row * PRODUCT_ROW + weight_row + j * SIDE], sums[j],
                              PRODUCT_ROW, wmma::mem_row_major);
    barrier();
    QC_UNROLL
    for (int i = 0; i < 4; i++) {
      const int *row = &products[own_pixel_row(i) * PRODUCT_ROW];
      finish_row(false, tile, i,
                 ivec4(row[own_weight_row(0)], row[own_weight_row(1)], row[own_weight_row(2)],
                       row[own_weight_row(3)]));
    }
  }

  QC_FUNCTION void run(int kernel)
  {
    if (kernel == QC_CUDA_GEMM_WMMA)
      gemm_wmma();
    else
      run_kernel(kernel);
  }
};

} // namespace

#define DEFINE_ENTRY(name, kernel)                                           \
  extern "C" __global__ void __launch_bounds__(QC_GPU_BLOCK)                 \
      name(const __grid_constant__ QcGpuParameters p, unsigned char *memory, \
           const unsigned char *constants)                                   \
  {                                                                          \
    Thread{p, memory, constants}.run(kernel);                                \
  }

QC_CUDA_KERNELS(DEFINE_ENTRY)
