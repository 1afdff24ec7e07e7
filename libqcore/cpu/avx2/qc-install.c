#include "cpu/avx2/qc-vector.h"

#include "cpu/kernels/qc-copies.h"
#include "cpu/kernels/qc-maps.h"
#include "cpu/kernels/qc-pools.h"
#include "cpu/kernels/qc-resize.h"

void
qc_cpu_install_avx2(QcCpuKernels *kernels)
{
  install_copies(kernels);
  install_maps(kernels);
  install_pools(kernels);
  install_resize(kernels);
  qc_cpu_install_transformer_avx2(kernels);
}
