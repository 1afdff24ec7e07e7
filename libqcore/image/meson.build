core_gir_headers += [
  'image/qc-image-mapping.h',
  'image/qc-image.h',
  'image/qc-preprocess.h',
  'image/qc-preprocessor.h',
]
core_module_headers += ['image/qc-dataset.h', 'image/qc-npy.h', 'image/qc-scores.h', 'image/qc-yuv.h']
core_gir_sources += files(
  'qc-decode.c',
  'qc-image-mapping.c',
  'qc-image.c',
  'qc-preprocess-resolve.c',
  'qc-preprocess.c',
  'qc-preprocessor.c',
)
core_sources += files(
  'qc-decode-jpeg.c',
  'qc-decode-pixbuf.c',
  'qc-line-kernels.c',
  'qc-lines.c',
  'qc-pending-sample.c',
  'qc-placement.c',
  'qc-preprocess-options.c',
  'qc-resampler.c',
  'qc-sample-pool.c',
  'qc-taps.c',
  'qc-tensor-picture.c',
  'qc-video-image.c',
  'qc-yuv-kernels.c',
  'qc-yuv-plan.c',
  'qc-yuv-scaler.c',
  'qc-yuv.c',
)
core_avx2_sources += files('qc-line-kernels-avx2.c', 'qc-yuv-kernels-avx2.c')
core_avx512vnni_sources += files('qc-yuv-kernels-avx512.c')
core_deps += [
  dependency('libjpeg', include_type: 'system'),
  dependency('libexif', include_type: 'system'),
  dependency('gdk-pixbuf-2.0', include_type: 'system'),
]
