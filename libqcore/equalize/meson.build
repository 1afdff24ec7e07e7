core_sources += files('qc-channel-map.c', 'qc-equalization.c', 'qc-gain-search.c', 'qc-gains.c', 'qc-noise-model.c')
