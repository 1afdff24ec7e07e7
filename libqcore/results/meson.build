core_gir_headers += ['results/qc-prediction.h', 'results/qc-predictor.h']
core_gir_sources += files('qc-prediction.c', 'qc-predictor.c')
core_sources += files('qc-decoders.c', 'qc-head.c', 'qc-quantized-input.c')
