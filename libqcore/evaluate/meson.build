core_gir_headers += ['evaluate/qc-check.h', 'evaluate/qc-evaluator.h']
core_gir_sources += files('qc-check.c', 'qc-evaluator.c', 'qc-measures.c')
core_sources += files('qc-average-precision.c', 'qc-similarity.c', 'qc-tally.c')
