core_gir_headers += ['calibrate/qc-distribution.h', 'calibrate/qc-observer.h', 'calibrate/qc-statistics.h']
core_gir_sources += files('qc-distribution.c', 'qc-observer.c', 'qc-statistics-file.c', 'qc-statistics.c')
core_sources += files(
  'methods/qc-kl.c',
  'methods/qc-mse.c',
  'methods/qc-percentile.c',
  'qc-drift.c',
  'qc-recorder.c',
  'qc-reservoir.c',
  'qc-scan-kernels.c',
  'qc-scanner.c',
  'qc-tail.c',
  'qc-observed.c',
  'qc-variety.c',
  'qc-window.c',
)
core_avx2_sources += files('qc-scan-kernels-avx2.c')
core_avx512vnni_sources += files('qc-scan-kernels-avx512.c')
