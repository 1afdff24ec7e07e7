core_module_headers += ['results/qc-prediction.h', 'results/qc-predictor.h']
core_sources += files('qc-decoders.c', 'qc-prediction.c', 'qc-predictor.c', 'qc-quantized-input.c')
