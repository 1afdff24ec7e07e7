project('qcore', 'c',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>= 1.0.0',
  default_options: ['buildtype=release', 'c_std=gnu11', 'warning_level=2'],
)

api_version = '1.0'
cc = meson.get_compiler('c')
fs = import('fs')
gnome = import('gnome')
pkgconfig = import('pkgconfig')
is_x86_64 = host_machine.cpu_family() == 'x86_64'

if host_machine.endian() != 'little'
  error('qcore needs a little-endian processor')
endif

add_project_arguments(
  # Results must not depend on which multiplications the compiler fuses.
  '-ffp-contract=off',
  '-fno-math-errno',
  # Virtual methods and callbacks have fixed signatures.
  '-Wno-unused-parameter',
  '-Wmissing-prototypes',
  '-Wshadow',
  '-Wvla',
  '-DGLIB_VERSION_MIN_REQUIRED=GLIB_VERSION_2_74',
  '-DGLIB_VERSION_MAX_ALLOWED=GLIB_VERSION_2_74',
  '-DQC_VERSION="@0@"'.format(meson.project_version()),
  language: 'c',
)

m_dep = cc.find_library('m')
gio_dep = dependency('gio-2.0', version: '>= 2.74', include_type: 'system')
json_dep = dependency('json-glib-1.0', include_type: 'system')
gst_dep = dependency('gstreamer-1.0', version: '>= 1.22', include_type: 'system')
gst_base_dep = dependency('gstreamer-base-1.0', include_type: 'system')
gst_video_dep = dependency('gstreamer-video-1.0', include_type: 'system')
build_gir = find_program('g-ir-scanner', required: get_option('introspection')).found()

# The environment in which the build tree runs, for `meson devenv` and the tests.
tree_env = environment()
tree_env.prepend('GST_PLUGIN_PATH', meson.project_build_root() / 'plugins' / 'gstreamer')
tree_env.set('GST_REGISTRY', meson.project_build_root() / 'gstreamer-registry.bin')
meson.add_devenv(tree_env)

subdir('libqcore')
subdir('elements')
subdir('plugins')
subdir('pipelines')
subdir('python')
subdir('examples')
subdir('docs')
if get_option('tests')
  subdir('tests')
endif
