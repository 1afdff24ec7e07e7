/* The instructions that CUDA C++ has no functions for. tests/gpu/shim emulates them.
 * Turing lacks two of them, and gets the same effect from others. */
#pragma once

static __device__ __forceinline__ unsigned
shared_address(const void *pointer)
{
  return __cvta_generic_to_shared(pointer);
}

/* Where the GPU can, the assembler makes one instruction of each pair's rounding and packing. */
static __device__ __forceinline__ int
round_to_bytes(float a, float b, float c, float d)
{
  int word;

  asm("{ .reg .b32 high;"
      "cvt.pack.sat.u8.s32.b32 high, %4, %3, 0;"
      "cvt.pack.sat.u8.s32.b32 %0, %2, %1, high; }"
      : "=r"(word)
      : "r"(__float2int_rn(a)), "r"(__float2int_rn(b)), "r"(__float2int_rn(c)),
        "r"(__float2int_rn(d)));
  return word;
}

/* Starts a copy of an int or an int4 from global to shared memory. */
template <typename T>
__device__ __forceinline__ void
start_copy(T *to, const T *from)
{
#if __CUDA_ARCH__ >= 800
  if (sizeof(T) == 16)
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared_address(to)),
                 "l"(__cvta_generic_to_global(from))
                 : "memory");
  else
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(shared_address(to)),
                 "l"(__cvta_generic_to_global(from))
                 : "memory");
#else
  *to = *from;
#endif
}

/* Makes one group of the copies that this thread has started since the last. */
static __device__ __forceinline__ void
commit_copies()
{
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

/* Waits for all of this thread's groups but the latest `PENDING`. */
template <int PENDING>
__device__ __forceinline__ void
wait_for_copies()
{
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
#endif
}

/* Lanes 8i to 8i + 7 each name a row of 16 bytes of matrix i. Of each matrix, a lane gets word
 * lane % 4 of row lane / 4. */
static __device__ __forceinline__ void
load_matrices(int (&words)[4], const void *row)
{
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(shared_address(row))
               : "memory");
}

/* Adds the products of 16 rows of unsigned and 8 rows of signed bytes, 32 deep. Operands are
 * matrices as load_matrices() gives them: `a` has the upper and lower rows of the first half of the
 * depth, and then those of the second. A lane has the sums of rows lane / 4 and 8 more, each with
 * columns 2 * (lane % 4) and the next. */
static __device__ __forceinline__ void
multiply_matrices(int (&sums)[4], const int (&a)[4], int b_first, int b_second)
{
#if __CUDA_ARCH__ >= 800
  asm volatile("mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32 {%0, %1, %2, %3}, "
               "{%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
               : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b_first), "r"(b_second));
#else
#pragma unroll
  for (int i = 0; i < 4; i++)
    asm volatile("mma.sync.aligned.m8n8k16.row.col.s32.u8.s8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
                 : "+r"(sums[i % 2 * 2]), "+r"(sums[i % 2 * 2 + 1])
                 : "r"(a[i]), "r"(i < 2 ? b_first : b_second));
#endif
}
