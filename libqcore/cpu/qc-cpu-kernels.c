#include "cpu/qc-cpu-kernels.h"

#include <string.h>

void
qc_cpu_kernels_init(QcCpuKernels *self, gboolean (*is_usable)(QcIsa isa))
{
  *self = (QcCpuKernels){.quantize_planes = qc_cpu_strided_maps[QC_MAP_QUANTIZE]};
  memcpy(self->maps, qc_cpu_strided_maps, sizeof self->maps);
}
