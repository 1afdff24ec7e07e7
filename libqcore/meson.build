# Each folder adds to these lists.
core_sources = []             # portable code
core_avx2_sources = []        # built with AVX2 and FMA, called after a run-time check
core_avx512vnni_sources = []  # likewise, with AVX-512 and VNNI
core_gir_sources = []         # the sources whose comments annotate core_gir_headers
core_gir_headers = []         # installed and introspected
core_module_headers = []      # installed for modules written in C
core_generated = []           # generated headers that the sources include
core_deps = [gio_dep, json_dep, m_dep]

foreach folder : ['base', 'threads', 'graph', 'onnx', 'qgraph', 'image', 'runtime', 'cpu', 'calibrate', 'quantize', 'equalize', 'experiment', 'recover', 'model', 'analyze', 'results', 'data', 'evaluate']
  subdir(folder)
endforeach

core_include = include_directories('.')
module_folder = 'qcore-' + api_version
module_dir = get_option('libdir') / module_folder
core_args = ['-DG_LOG_DOMAIN="QCore"', '-DQC_MODULE_FOLDER="@0@"'.format(module_folder)]
avx2_args = ['-mavx2', '-mfma']
avx512vnni_args = avx2_args + ['-mavx512f', '-mavx512bw', '-mavx512dq', '-mavx512vl', '-mavx512vnni']

core_parts = {'portable': [core_sources + core_gir_sources, []]}
if is_x86_64
  core_parts += {
    'avx2': [core_avx2_sources, avx2_args],
    'avx512vnni': [core_avx512vnni_sources, avx512vnni_args],
  }
endif

core_archives = []
foreach name, part : core_parts
  if part[0].length() > 0
    core_archives += static_library('qcore-' + name, part[0], core_generated,
      c_args: core_args + part[1],
      dependencies: core_deps,
      gnu_symbol_visibility: 'hidden',
    )
  endif
endforeach

libqcore = shared_library('qcore-' + api_version,
  link_whole: core_archives,
  dependencies: core_deps,
  version: meson.project_version(),
  install: true,
)
qcore_dep = declare_dependency(link_with: libqcore, include_directories: core_include, dependencies: gio_dep)
meson.override_dependency('qcore-' + api_version, qcore_dep)

# Unit tests link this instead, to reach functions that the library does not export.
qcore_internal_dep = declare_dependency(link_with: core_archives, include_directories: core_include, dependencies: core_deps)

header_dir = 'qcore-' + api_version
install_headers('qcore.h', core_gir_headers, core_module_headers, subdir: header_dir, preserve_path: true)

core_description = 'Post-training quantization and int8 execution of vision networks'
pkgconfig.generate(libqcore,
  name: 'qcore',
  filebase: 'qcore-' + api_version,
  description: core_description,
  requires: 'gio-2.0',
  subdirs: header_dir,
  variables: {'moduledir': '${libdir}' / module_folder},
)

if build_gir
  qcore_gir = gnome.generate_gir(libqcore,
    sources: [core_gir_headers, core_gir_sources],
    namespace: 'QCore',
    nsversion: api_version,
    identifier_prefix: 'Qc',
    symbol_prefix: 'qc',
    header: 'qcore.h',
    export_packages: 'qcore-' + api_version,
    includes: ['Gio-2.0'],
    include_directories: core_include,
    fatal_warnings: true,
    install: true,
  )
endif
