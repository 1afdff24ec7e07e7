vulkan_dep = dependency('vulkan', version: '>= 1.3', method: 'pkg-config', required: get_option('vulkan'))
glslc = find_program('glslc', required: get_option('vulkan'))
build_vulkan = vulkan_dep.found() and glslc.found()
if not build_vulkan
  subdir_done()
endif

shaders = []
foreach name, packed_dot : {'plain': 0, 'dot': 1}
  shaders += custom_target(
    input: 'kernels.comp',
    output: 'kernels-@0@.inc'.format(name),
    depfile: 'kernels-@0@.d'.format(name),
    command: [glslc, '--target-env=vulkan1.2', '-Werror', '-mfmt=c', '-I', gpu_dir,
      '-DPACKED_DOT=@0@'.format(packed_dot), '-MD', '-MF', '@DEPFILE@', '-o', '@OUTPUT@', '@INPUT@'],
  )
endforeach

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
