core_gir_headers += ['image/qc-preprocess.h']
core_module_headers += ['image/qc-npy.h']
core_gir_sources += files('qc-preprocess.c', 'qc-preprocess-resolve.c')
