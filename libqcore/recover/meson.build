core_sources += files(
  'qc-budget.c',
  'qc-equalize.c',
  'qc-fit.c',
  'qc-flips.c',
  'qc-matrix.c',
  'qc-patches.c',
  'qc-recover.c',
  'qc-refit.c',
  'qc-rounding.c',
  'qc-sensitivity.c',
)
