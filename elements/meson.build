subdir('lib')

libqcore_gst = shared_library('qcore-gst-' + api_version, gst_lib_sources,
  c_args: '-DG_LOG_DOMAIN="QCoreGst"',
  dependencies: [qcore_dep, gst_dep],
  gnu_symbol_visibility: 'hidden',
  version: meson.project_version(),
  install: true,
  install_rpath: '$ORIGIN',
)
qcore_gst_dep = declare_dependency(
  link_with: libqcore_gst,
  include_directories: gst_lib_include,
  dependencies: [qcore_dep, gst_dep],
)
meson.override_dependency('qcore-gst-' + api_version, qcore_gst_dep)

gst_lib_description = 'The metas, caps and queries of the qcore GStreamer elements'
pkgconfig.generate(libqcore_gst,
  name: 'qcore-gst',
  filebase: 'qcore-gst-' + api_version,
  description: gst_lib_description,
  requires: [libqcore, 'gstreamer-1.0'],
  subdirs: header_dir,
)

if build_gir
  qcore_gst_gir = gnome.generate_gir(libqcore_gst,
    sources: [gst_lib_headers, gst_lib_sources],
    namespace: 'QCoreGst',
    nsversion: api_version,
    identifier_prefix: 'QcGst',
    symbol_prefix: 'qc_gst',
    header: 'qcore-gst.h',
    export_packages: 'qcore-gst-' + api_version,
    includes: [qcore_gir[0], 'Gst-1.0'],
    dependencies: qcore_dep,
    fatal_warnings: true,
    install: true,
  )
endif

# plugins/gstreamer makes the plugin of these.
elements_include = include_directories('.')
element_sources = files(
  'common/qc-analytics.c',
  'common/qc-bus-backlog.c',
  'common/qc-decoder-support.c',
  'common/qc-element.c',
  'common/qc-failure.c',
  'common/qc-frame-picker.c',
  'common/qc-frame-reader.c',
  'common/qc-inference.c',
  'common/qc-model-filter.c',
  'common/qc-model-instance.c',
  'common/qc-model-support.c',
  'common/qc-preprocess-support.c',
  'common/qc-regions.c',
  'common/qc-result-meta.c',
  'common/qc-results-message.c',
  'common/qc-shared-predictor.c',
  'common/qc-sink.c',
  'common/qc-source.c',
  'common/qc-stream-orientation.c',
  'common/qc-task-thread.c',
  'common/qc-tensor-meta.c',
  'common/qc-transform.c',
  'qanalyze.c',
  'qeval.c',
  'qexec.c',
  'qexport.c',
  'qimagedec.c',
  'qimagesink.c',
  'qimagesrc.c',
  'qinfer.c',
  'qmodelsrc.c',
  'qobserve.c',
  'qpreprocess.c',
  'qquantize.c',
  'qresultsink.c',
  'qtensorsink.c',
  'qtensorsrc.c',
  'qtensorvideo.c',
)
overlay_sources = files(
  'common/qc-analytics.c',
  'common/qc-drawing.c',
  'common/qc-element.c',
  'common/qc-regions.c',
  'qoverlay.c',
)
