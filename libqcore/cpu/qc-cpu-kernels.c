#include "cpu/qc-cpu-kernels.h"

#include <string.h>

void
qc_cpu_kernels_init(QcCpuKernels *self, gboolean (*is_usable)(QcIsa isa))
{
  *self = (QcCpuKernels){0};
  memcpy(self->maps, qc_cpu_strided_maps, sizeof self->maps);
#if defined(__x86_64__)
  if (is_usable(QC_ISA_AVX2)) {
    self->isa = QC_ISA_AVX2;
    self->conv[QC_CPU_UINT8] = &qc_cpu_conv_u8_avx2;
    self->conv[QC_CPU_FLOAT] = &qc_cpu_conv_f32_avx2;
    qc_cpu_install_avx2(self);
    qc_cpu_install_table_avx2(self);
  }
  if (is_usable(QC_ISA_AVXVNNI)) {
    self->isa = QC_ISA_AVXVNNI;
    self->conv[QC_CPU_UINT8] = &qc_cpu_conv_u8_avxvnni;
  }
  if (is_usable(QC_ISA_AVX512VNNI)) {
    self->isa = QC_ISA_AVX512VNNI;
    self->conv[QC_CPU_UINT8] = &qc_cpu_conv_u8_avx512vnni;
    self->conv[QC_CPU_FLOAT] = &qc_cpu_conv_f32_avx512;
    qc_cpu_install_avx512(self);
    if (qc_isa_has_extension(QC_ISA_VBMI))
      qc_cpu_install_table_avx512vbmi(self);
  }
#elif defined(__aarch64__)
  if (is_usable(QC_ISA_NEON)) {
    self->isa = QC_ISA_NEON;
    self->conv[QC_CPU_UINT8] =
        qc_isa_has_extension(QC_ISA_DOT_PRODUCT) ? &qc_cpu_conv_u8_neondot : &qc_cpu_conv_u8_neon;
    self->conv[QC_CPU_FLOAT] = &qc_cpu_conv_f32_neon;
    qc_cpu_install_neon(self);
    qc_cpu_install_table_neon(self);
  }
#endif
}
