core_sources += files(
  'drivers/qc-elementwise.c',
  'qc-cpu-backend.c',
  'qc-cpu-executor.c',
  'qc-cpu-kernels.c',
  'qc-cpu-pool.c',
  'qc-cpu-task.c',
  'reference/qc-images.c',
  'reference/qc-maps.c',
)
