core_gir_headers += ['results/qc-class-names.h', 'results/qc-prediction.h', 'results/qc-predictor.h']
core_module_headers += ['results/qc-scores.h']
core_gir_sources += files('qc-class-names.c', 'qc-prediction.c', 'qc-predictor.c')
core_sources += files('qc-decoders.c', 'qc-head.c', 'qc-quantized-input.c', 'qc-scores.c')
