/* What the kernels use of CUDA C++, for the host's compiler. */
#pragma once

#include "blocks.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>

#define __device__
#define __global__
#define __grid_constant__
#define __launch_bounds__(threads)
#define __forceinline__ inline
#define __align__(bytes) __attribute__((aligned(bytes)))
/* One block runs at a time. */
#define __shared__

using std::floor, std::fma, std::max, std::min;

struct alignas(16) int4 {
  int x, y, z, w;
};

template <typename T>
T
__ldg(const T *address)
{
  return *address;
}

inline int
__float_as_int(float x)
{
  return __builtin_bit_cast(int, x);
}

inline float
__int_as_float(int x)
{
  return __builtin_bit_cast(float, x);
}

inline float
__fadd_rn(float a, float b)
{
  return a + b;
}

inline float
__fmul_rn(float a, float b)
{
  return a * b;
}

inline int
__dp4a(int a, int b, int sum)
{
  for (int bit = 0; bit < 32; bit += 8)
    sum += int8_t(a >> bit) * int8_t(b >> bit);
  return sum;
}

inline unsigned
atomicAdd(unsigned *address, unsigned value)
{
  return (*address += value) - value;
}

inline void
atomicMax(unsigned *address, unsigned value)
{
  *address = max(*address, value);
}

/* Each lane makes half a row of the 16 by 16 product, and keeps the operands that this needs. */
namespace nvcuda::wmma
{

struct matrix_a;
struct matrix_b;
struct accumulator;
struct row_major;
struct col_major;
enum layout_t {
  mem_row_major
};

template <typename Use, int M, int N, int K, typename T, typename Layout = void> struct fragment;

template <> struct fragment<matrix_a, 16, 16, 16, signed char, row_major> {
  signed char lines[1][16];
};

template <> struct fragment<matrix_b, 16, 16, 16, signed char, col_major> {
  signed char lines[8][16];
};

template <> struct fragment<accumulator, 16, 16, 16, int> {
  int sums[8];
};

using Sums = fragment<accumulator, 16, 16, 16, int>;

inline unsigned
own_row()
{
  return threadIdx.x % 32 / 2;
}

inline unsigned
own_column()
{
  return threadIdx.x % 2 * 8;
}

template <typename T>
void
check_matrix(const T *matrix, unsigned stride)
{
  require(uintptr_t(matrix) % 32 == 0 && stride * sizeof(T) % 16 == 0, "a matrix is misaligned");
}

template <typename Use, typename Layout>
void
load_matrix_sync(fragment<Use, 16, 16, 16, signed char, Layout> &to, const signed char *matrix,
                 unsigned stride)
{
  unsigned line = std::is_same_v<Use, matrix_a> ? own_row() : own_column();

  check_matrix(matrix, stride);
  for (auto &values : to.lines)
    memcpy(values, matrix + line++ * stride, sizeof values);
}

inline void
fill_fragment(Sums &to, int value)
{
  std::fill_n(to.sums, 8, value);
}

template <typename A, typename B>
void
mma_sync(Sums &to, const A &a, const B &b, const Sums &from)
{
  for (int column = 0; column < 8; column++) {
    int sum = from.sums[column];
    for (int k = 0; k < 16; k++)
      sum += a.lines[0][k] * b.lines[column][k];
    to.sums[column] = sum;
  }
}

inline void
store_matrix_sync(int *matrix, const Sums &from, unsigned stride, layout_t)
{
  check_matrix(matrix, stride);
  std::copy_n(from.sums, 8, matrix + own_row() * stride + own_column());
}

} // namespace nvcuda::wmma
