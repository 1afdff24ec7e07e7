gst_plugin_dir = get_option('libdir') / 'gstreamer-1.0'

# A library rather than a module, because the command links it.
gst_plugin = shared_library('gstqcore', 'qc-plugin.c', element_sources,
  c_args: '-DG_LOG_DOMAIN="QCoreGst"',
  include_directories: elements_include,
  dependencies: [qcore_gst_dep, gst_base_dep, gst_video_dep],
  gnu_symbol_visibility: 'hidden',
  install: true,
  install_dir: gst_plugin_dir,
  install_rpath: '$ORIGIN/..',
)
