gst_plugin_dir = get_option('libdir') / 'gstreamer-1.0'

# GStreamer has its analytics meta from 1.24 on.
analytics_dep = dependency('gstreamer-analytics-1.0', required: get_option('analytics'), include_type: 'system')
if analytics_dep.found()
  analytics_dep = declare_dependency(compile_args: ['-DQC_HAVE_ANALYTICS', '-DGST_USE_UNSTABLE_API'], dependencies: analytics_dep)
endif

# A library rather than a module, because the command links it.
gst_plugin = shared_library('gstqcore', 'qc-plugin.c', element_sources,
  c_args: '-DG_LOG_DOMAIN="QCoreGst"',
  include_directories: elements_include,
  dependencies: [qcore_gst_dep, gst_base_dep, gst_video_dep, analytics_dep, json_dep, m_dep, dependency('gdk-pixbuf-2.0', include_type: 'system')],
  gnu_symbol_visibility: 'hidden',
  install: true,
  install_dir: gst_plugin_dir,
  install_rpath: '$ORIGIN/..',
)

pango_dep = dependency('pangocairo', required: get_option('overlay'), include_type: 'system')
if pango_dep.found()
  overlay_plugin = shared_module('gstqcoreoverlay', overlay_sources,
    c_args: '-DG_LOG_DOMAIN="QCoreGst"',
    include_directories: elements_include,
    dependencies: [qcore_gst_dep, gst_base_dep, gst_video_dep, analytics_dep, pango_dep, m_dep],
    gnu_symbol_visibility: 'hidden',
    install: true,
    install_dir: gst_plugin_dir,
    install_rpath: '$ORIGIN/..',
  )
endif
