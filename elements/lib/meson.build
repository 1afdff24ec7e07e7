gst_lib_headers = files(
  'qc-gst-meta.h',
  'qc-gst-params.h',
  'qc-gst-query.h',
  'qc-gst-tensors.h',
  'qc-gst-text.h',
)
gst_lib_sources = files(
  'qc-gst-deprecated.c',
  'qc-gst-meta.c',
  'qc-gst-params.c',
  'qc-gst-query.c',
  'qc-gst-tensors.c',
  'qc-gst-text.c',
)
gst_lib_include = include_directories('.')
install_headers('qcore-gst.h', gst_lib_headers, subdir: header_dir)
