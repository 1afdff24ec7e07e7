core_sources += files(
  'qc-effects.c',
  'qc-experiment.c',
  'qc-metrics.c',
  'qc-output-error.c',
  'qc-row-order.c',
  'qc-segment.c',
  'qc-task.c',
)
