core_sources += files('qc-channel-map.c', 'qc-depthwise-inputs.c', 'qc-equalization.c', 'qc-gain-search.c', 'qc-gains.c', 'qc-noise-model.c', 'qc-token-scales.c')
