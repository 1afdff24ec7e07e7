#include "cpu/qc-cpu-kernels.h"

#include "cpu/qc-cpu-winograd.h"

#include <string.h>

/* AMD's cores fetch more from memory in a cycle than Intel's servers, and Zen 4 takes twice as long
 * over a 512-bit instruction. */
#define USUAL_STREAMING_RATE 2
#define AMD_AVX512_STREAMING_RATE 6

void
qc_cpu_kernels_init(QcCpuKernels *self, gboolean (*is_usable)(QcIsa isa))
{
  *self = (QcCpuKernels){.caches = QC_USUAL_CACHE_SIZES, .streaming_rate = USUAL_STREAMING_RATE};
  memcpy(self->maps, qc_cpu_strided_maps, sizeof self->maps);
#if defined(__x86_64__)
  if (is_usable(QC_ISA_AVX2)) {
    self->isa = QC_ISA_AVX2;
    self->conv[QC_CPU_UINT8] = &qc_cpu_conv_u8_avx2;
    self->conv[QC_CPU_FLOAT] = &qc_cpu_conv_f32_avx2;
    self->faster_gemm = &qc_cpu_gemm_u8_avx2_pairs;
    self->winograd[QC_CPU_UINT8] = &qc_cpu_winograd_u8_avx2;
    self->winograd[QC_CPU_FLOAT] = &qc_cpu_winograd_f32_avx2;
    qc_cpu_install_avx2(self);
    qc_cpu_install_table_avx2(self);
  }
  if (is_usable(QC_ISA_AVXVNNI)) {
    self->isa = QC_ISA_AVXVNNI;
    self->conv[QC_CPU_UINT8] = &qc_cpu_conv_u8_avxvnni;
    self->faster_gemm = NULL;
    self->winograd[QC_CPU_UINT8] = &qc_cpu_winograd_u8_avxvnni;
  }
  if (is_usable(QC_ISA_AVX512VNNI)) {
    self->isa = QC_ISA_AVX512VNNI;
    self->conv[QC_CPU_UINT8] = &qc_cpu_conv_u8_avx512vnni;
    self->conv[QC_CPU_FLOAT] = &qc_cpu_conv_f32_avx512;
    self->faster_gemm = NULL;
    self->winograd[QC_CPU_UINT8] = &qc_cpu_winograd_u8_avx512vnni;
    self->winograd[QC_CPU_FLOAT] = &qc_cpu_winograd_f32_avx512;
    if (__builtin_cpu_is("amd"))
      self->streaming_rate = AMD_AVX512_STREAMING_RATE;
    qc_cpu_install_avx512(self);
    if (is_usable(QC_ISA_VBMI))
      qc_cpu_install_table_avx512vbmi(self);
  }
#elif defined(__aarch64__)
  if (is_usable(QC_ISA_NEON)) {
    self->isa = QC_ISA_NEON;
    self->conv[QC_CPU_UINT8] =
        is_usable(QC_ISA_DOT_PRODUCT) ? &qc_cpu_conv_u8_neondot : &qc_cpu_conv_u8_neon;
    self->conv[QC_CPU_FLOAT] = &qc_cpu_conv_f32_neon;
    self->faster_gemm = is_usable(QC_ISA_I8MM) ? &qc_cpu_gemm_u8_i8mm : NULL;
    self->winograd[QC_CPU_UINT8] = &qc_cpu_winograd_u8_neon;
    self->winograd[QC_CPU_FLOAT] = &qc_cpu_winograd_f32_neon;
    qc_cpu_install_neon(self);
    qc_cpu_install_table_neon(self);
  }
#endif
}
