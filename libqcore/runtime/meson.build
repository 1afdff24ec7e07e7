core_module_headers += ['runtime/qc-backend.h', 'runtime/qc-plan.h']
core_sources += files('qc-backend.c', 'qc-plan.c')
