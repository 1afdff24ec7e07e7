core_sources += files(
  'qc-row-order.c',
)
