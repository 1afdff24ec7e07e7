vulkan_dep = dependency('vulkan', version: '>= 1.3', method: 'pkg-config', required: get_option('vulkan'))
glslc = find_program('glslc', required: get_option('vulkan'))
build_vulkan = vulkan_dep.found() and glslc.found()
if not build_vulkan
  subdir_done()
endif

# Each is a module of its own, since a driver works through all of a module for every pipeline.
kernels_with_dot = ['gemm', 'strip_1', 'strip_2', 'attention']
kernels = kernels_with_dot + ['gemm_f32', 'widen', 'join', 'depthwise', 'depthwise_f32', 'pool',
  'wide_pool', 'resize', 'map', 'norm', 'quantize_rows', 'attention_f32', 'frames',
  'clear', 'extremes', 'histogram']
shaders = []
arrays = ''
entries = ''
foreach kernel : kernels
  foreach packed_dot : kernel in kernels_with_dot ? [0, 1] : [0]
    name = kernel + ['_plain', '_dot'][packed_dot]
    number = 'QC_GPU_' + kernel.to_upper()
    arrays += 'static const guint32 @0@[] =\n#include "@0@.inc"\n;\n'.format(name)
    entries += '[@0@][@1@] = {@2@, sizeof @2@},\n'.format(number, packed_dot, name)
    shaders += custom_target(
      input: 'kernels.comp',
      output: name + '.inc',
      depfile: name + '.d',
      command: [glslc, '--target-env=vulkan1.2', '-Werror', '-mfmt=c', '-I', gpu_dir,
        '-DKERNEL=' + number, '-DRUN=run_' + kernel, '-DPACKED_DOT=@0@'.format(packed_dot),
        '-MD', '-MF', '@DEPFILE@', '-o', '@OUTPUT@', '@INPUT@'],
    )
  endforeach
endforeach
configure_file(input: 'shaders.h.in', output: 'shaders.h', configuration: {'ARRAYS': arrays, 'ENTRIES': entries})

qcore_modules += shared_module('qcore-vulkan',
  'qc-vulkan-backend.c',
  'qc-vulkan-device.c',
  'qc-vulkan-workspace.c',
  'qc-vulkan-pipelines.c',
  shaders,
  dependencies: [gpu_dep, vulkan_dep],
  gnu_symbol_visibility: 'hidden',
  install: true,
  install_dir: module_dir,
)
