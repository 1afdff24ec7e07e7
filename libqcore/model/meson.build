core_gir_headers += [
  'model/qc-batcher.h',
  'model/qc-calibrator.h',
  'model/qc-exporter.h',
  'model/qc-importer.h',
  'model/qc-model.h',
  'model/qc-quantizer.h',
  'model/qc-session.h',
]
core_module_headers += ['model/qc-model-graph.h']
core_gir_sources += files(
  'qc-batcher.c',
  'qc-benchmark.c',
  'qc-calibrator.c',
  'qc-describe.c',
  'qc-exporter.c',
  'qc-importer.c',
  'qc-input-shapes.c',
  'qc-model.c',
  'qc-model-outputs.c',
  'qc-quantizer.c',
  'qc-session.c',
  'qc-succession.c',
)
core_sources += files(
  'qc-builtins.c',
  'qc-fingerprint.c',
  'qc-json.c',
  'qc-model-name.c',
)

subdir('formats')
core_gir_headers += ['model/qc-model-metadata.h']
core_gir_sources += files('qc-model-metadata.c')
core_sources += files('qc-quantized-input.c')
core_sources += files('qc-model-ports.c')
