core_gir_headers += ['quantize/qc-platform.h', 'quantize/qc-port-config.h']
core_gir_sources += files('qc-platform.c', 'qc-port-config.c')
core_sources += files(
  'qc-advice.c',
  'qc-apply.c',
  'qc-build.c',
  'qc-bias-correction.c',
  'qc-data-advice.c',
  'qc-given.c',
  'qc-grid.c',
  'qc-input-hint.c',
  'qc-key-file-platform.c',
  'qc-linking.c',
  'qc-narrowing.c',
  'qc-pairs.c',
  'qc-parameters.c',
  'qc-placement.c',
  'qc-ranges.c',
  'qc-rules.c',
  'qc-scheme-read.c',
  'qc-scheme.c',
  'qc-sharing.c',
  'qc-uneven-concat.c',
  'qc-weights-only.c',
  'qc-overrides.c',
)

builtin_platforms = gnome.compile_resources('qc-builtin-platforms', 'platforms/platforms.gresource.xml',
  source_dir: 'platforms',
  c_name: 'qc_builtin_platforms',
  extra_args: '--manual-register',
)
core_sources += builtin_platforms[0]
core_generated += builtin_platforms[1]
