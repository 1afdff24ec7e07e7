#include "cpu/qc-cpu-kernels.h"

#include <string.h>

#if defined(__x86_64__)

static void
install(QcCpuKernels *self, gboolean (*is_usable)(QcIsa isa))
{
  if (is_usable(QC_ISA_AVX2)) {
    self->isa = QC_ISA_AVX2;
    self->conv[0] = &qc_cpu_conv_u8_avx2;
    self->conv[1] = &qc_cpu_conv_f32_avx2;
    qc_cpu_install_avx2(self);
    qc_cpu_install_table_avx2(self);
  }
  if (is_usable(QC_ISA_AVXVNNI)) {
    self->isa = QC_ISA_AVXVNNI;
    self->conv[0] = &qc_cpu_conv_u8_avxvnni;
  }
  if (is_usable(QC_ISA_AVX512VNNI)) {
    self->isa = QC_ISA_AVX512VNNI;
    self->conv[0] = &qc_cpu_conv_u8_avx512vnni;
    self->conv[1] = &qc_cpu_conv_f32_avx512;
    qc_cpu_install_avx512(self);
    if (__builtin_cpu_supports("avx512vbmi"))
      qc_cpu_install_table_avx512vbmi(self);
  }
}

#else

static void
install(QcCpuKernels *self, gboolean (*is_usable)(QcIsa isa))
{
}

#endif

void
qc_cpu_kernels_init(QcCpuKernels *self, gboolean (*is_usable)(QcIsa isa))
{
  *self = (QcCpuKernels){.quantize_planes = qc_cpu_strided_maps[QC_MAP_QUANTIZE]};
  memcpy(self->maps, qc_cpu_strided_maps, sizeof self->maps);
  install(self, is_usable);
}
