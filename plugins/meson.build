# A folder with a module for libqcore adds it to this list.
qcore_modules = []

subdir('gstreamer')
subdir('flatbuffers')
subdir('paddle')
subdir('tflite')
subdir('gpu')
subdir('vulkan')
subdir('cuda')

# Neither installed nor copied: it loads where QCORE_PLUGIN_PATH has this folder of the build tree.
shared_module('qcore-example',
  'example/example-exporter.c',
  'example/example-module.c',
  'example/example-platform.c',
  dependencies: qcore_dep,
  gnu_symbol_visibility: 'hidden',
)

# The library looks for modules beside itself, in the build tree as after installation.
foreach module : qcore_modules
  custom_target(module.name() + '-in-tree',
    input: module,
    output: module.name() + '.stamp',
    capture: true,
    command: ['install', '-D', '-t', fs.parent(libqcore.full_path()) / module_folder, '@INPUT@'],
    build_by_default: true,
  )
endforeach
