#include "cpu/qc-cpu-kernels.h"

#include <string.h>

#ifdef __linux__
#include <sys/auxv.h>
#endif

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

#elif defined(__aarch64__)

static gboolean
has_dot_product(void)
{
#ifdef __linux__
  return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#else
  return FALSE;
#endif
}

static void
install(QcCpuKernels *self, gboolean (*is_usable)(QcIsa isa))
{
  if (is_usable(QC_ISA_NEON)) {
    self->isa = QC_ISA_NEON;
    self->conv[0] = has_dot_product() ? &qc_cpu_conv_u8_neondot : &qc_cpu_conv_u8_neon;
    self->conv[1] = &qc_cpu_conv_f32_neon;
    qc_cpu_install_neon(self);
    qc_cpu_install_table_neon(self);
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
  *self = (QcCpuKernels){0};
  memcpy(self->maps, qc_cpu_strided_maps, sizeof self->maps);
  install(self, is_usable);
}
