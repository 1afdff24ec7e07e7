core_gir_headers += ['analyze/qc-analyzer.h', 'analyze/qc-dumps.h', 'analyze/qc-report.h']
core_gir_sources += files('qc-analyzer.c', 'qc-dumps.c', 'qc-report.c')
core_sources += files(
  'qc-causes.c',
  'qc-charts.c',
  'qc-comparison.c',
  'qc-diagnosis.c',
  'qc-dump-reader.c',
  'qc-dump-writer.c',
  'qc-findings.c',
  'qc-layer-effects.c',
  'qc-layer-error.c',
  'qc-pairing.c',
  'qc-remedies.c',
  'qc-report-html.c',
  'qc-report-json.c',
  'qc-report-samples.c',
  'qc-task-error.c',
  'qc-thumbnail.c',
)

report_resources = gnome.compile_resources('qc-report-resources', 'report.gresource.xml',
  c_name: 'qc_report',
  extra_args: '--internal',
)
core_sources += report_resources[0]
core_generated += report_resources[1]
