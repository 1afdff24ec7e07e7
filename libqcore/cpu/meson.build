core_sources += files(
  'drivers/qc-conv-pack.c',
  'drivers/qc-conv.c',
  'drivers/qc-depthwise.c',
  'drivers/qc-direct-depthwise.c',
  'drivers/qc-elementwise.c',
  'drivers/qc-gemm.c',
  'drivers/qc-pool.c',
  'drivers/qc-resize.c',
  'drivers/qc-winograd-choice.c',
  'drivers/qc-winograd-pack.c',
  'drivers/qc-winograd.c',
  'qc-cpu-backend.c',
  'qc-cpu-executor.c',
  'qc-cpu-kernels.c',
  'qc-cpu-memory.c',
  'qc-cpu-task.c',
  'qc-cpu-weights.c',
  'reference/qc-images.c',
  'reference/qc-maps.c',
)
core_avx2_sources += files(
  'avx2/qc-conv-f32.c',
  'avx2/qc-conv-u8.c',
  'avx2/qc-gemm-u8-pairs.c',
  'avx2/qc-install.c',
  'avx2/qc-table.c',
  'avx2/qc-winograd-f32.c',
  'avx2/qc-winograd-u8.c',
  'avxvnni/qc-conv-u8.c',
  'avxvnni/qc-winograd-u8.c',
)
core_avx512vnni_sources += files(
  'avx512/qc-conv-f32.c',
  'avx512/qc-conv-u8.c',
  'avx512/qc-install.c',
  'avx512/qc-table.c',
  'avx512/qc-winograd-f32.c',
  'avx512/qc-winograd-u8.c',
)
if host_machine.cpu_family() == 'aarch64'
  core_sources += files(
    'neon/qc-conv-f32.c',
    'neon/qc-conv-u8-dot.c',
    'neon/qc-conv-u8.c',
    'neon/qc-gemm-u8-i8mm.c',
    'neon/qc-install.c',
    'neon/qc-table.c',
    'neon/qc-winograd-f32.c',
    'neon/qc-winograd-u8.c',
  )
endif
