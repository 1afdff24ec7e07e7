/* Prints how many billion exact int8 multiply-adds one core can do in a second, with every operand
 * in a register; or 0 where that is not measured. */
#include "base/qc-isa.h"

#include <stdio.h>

#define TRIALS 20
#define ROUNDS 200000
#define N_SUMS 12

#ifdef __x86_64__

/* The microseconds that ROUNDS take. In `instructions`, \i is the number of a register of sums. */
#define DEFINE_TRIAL(name, instructions)                                                     \
  static gint64 name(void)                                                                   \
  {                                                                                          \
    gint64 start = g_get_monotonic_time();                                                   \
    for (int round = 0; round < ROUNDS; round++)                                             \
      __asm__ volatile(".irp i,0,1,2,3,4,5,6,7,8,9,10,11\n\t" instructions "\n\t.endr" ::    \
                           : "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", \
                             "xmm8", "xmm9", "xmm10", "xmm11", "xmm13");                     \
    __asm__ volatile("vzeroupper");                                                          \
    return g_get_monotonic_time() - start;                                                   \
  }

DEFINE_TRIAL(try_avx512vnni, "vpdpbusd %%zmm14, %%zmm15, %%zmm\\i")
DEFINE_TRIAL(try_avxvnni, "%{vex%} vpdpbusd %%ymm14, %%ymm15, %%ymm\\i")
DEFINE_TRIAL(try_avx2, "vpmaddwd %%ymm14, %%ymm15, %%ymm13\n\tvpaddd %%ymm13, %%ymm\\i, %%ymm\\i")

static double
measure(gint64 (*trial)(void), int products)
{
  gint64 fastest = G_MAXINT64;

  for (int i = 0; i < TRIALS; i++) {
    gint64 time = trial();
    fastest = MIN(fastest, time);
  }
  return 1e-3 * ROUNDS * N_SUMS * products / (double)fastest;
}

#endif

static double
find_peak(void)
{
#ifdef __x86_64__
  if (qc_isa_usable(QC_ISA_AVX512VNNI))
    return measure(try_avx512vnni, 64);
  if (qc_isa_usable(QC_ISA_AVXVNNI))
    return measure(try_avxvnni, 32);
  if (qc_isa_usable(QC_ISA_AVX2))
    return measure(try_avx2, 16);
#endif
  return 0;
}

int
main(void)
{
  printf("%.1f\n", find_peak());
  return 0;
}
