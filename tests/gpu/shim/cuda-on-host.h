/* What the kernels use of CUDA C++, for the host's compiler. */
#pragma once

#include "blocks.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>

#define __device__
#define __global__
#define __grid_constant__
#define __launch_bounds__(threads, blocks)
#define __forceinline__ inline
#define __align__(bytes) __attribute__((aligned(bytes)))
/* One block runs at a time. */
#define __shared__ static

using std::floor, std::fma, std::max, std::min;

struct alignas(8) int2 {
  int x, y;
};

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

inline unsigned
__umulhi(unsigned a, unsigned b)
{
  return uint64_t(a) * b >> 32;
}

inline int
__dp4a(int a, int b, int sum)
{
  for (int bit = 0; bit < 32; bit += 8)
    sum += int8_t(a >> bit) * int8_t(b >> bit);
  return sum;
}

inline unsigned
__dp4a(unsigned a, unsigned b, unsigned sum)
{
  for (int bit = 0; bit < 32; bit += 8)
    sum += uint8_t(a >> bit) * uint8_t(b >> bit);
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

/* In place of plugins/cuda/qc-cuda-ptx.h. */

inline int
round_to_bytes(float a, float b, float c, float d)
{
  auto round = [](float x) { return unsigned(std::clamp(rintf(x), 0.F, 255.F)); };

  return int(round(a) | round(b) << 8 | round(c) << 16 | round(d) << 24);
}

void start_copy_of(void *to, const void *from, size_t size);
void commit_copies();
void finish_copies(int n_pending_groups);
void check_no_copies();
void load_matrices(int (&words)[4], const void *row);
void multiply_matrices(int (&sums)[4], const int (&a)[4], int b_first, int b_second);

template <typename T>
void
start_copy(T *to, const T *from)
{
  start_copy_of(to, from, sizeof(T));
}

template <int PENDING>
void
wait_for_copies()
{
  finish_copies(PENDING);
}
