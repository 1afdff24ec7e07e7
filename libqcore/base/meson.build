core_gir_headers += ['base/qc-api.h', 'base/qc-error.h', 'base/qc-registry.h', 'base/qc-rounding.h', 'base/qc-tensor.h', 'base/qc-tensor-info.h']
core_module_headers += ['base/qc-file.h', 'base/qc-limits.h', 'base/qc-module.h', 'base/qc-quant-params.h', 'base/qc-shape.h']
core_gir_sources += files('qc-error.c', 'qc-registry.c', 'qc-tensor.c', 'qc-tensor-info.c')
core_sources += files('qc-data-error.c', 'qc-text-lines.c')
core_sources += files('qc-file.c', 'qc-file-read.c', 'qc-gemm.c', 'qc-hash.c', 'qc-isa.c', 'qc-module.c', 'qc-param-spec.c', 'qc-properties.c', 'qc-python.c', 'qc-quant-params.c', 'qc-shape.c', 'qc-text.c')
core_deps += [dependency('gmodule-no-export-2.0', include_type: 'system'), dependency('dl')]

# The Paddle module compiles these too.
file_parse_sources = files('qc-file-parse.c')
file_parse_deps = [json_dep, dependency('yaml-0.1', include_type: 'system')]
core_sources += file_parse_sources
core_deps += file_parse_deps
