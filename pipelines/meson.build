subdir('command')

# The installed command finds its libraries relative to itself, so any prefix works.
to_prefix = '$ORIGIN'
foreach part : get_option('bindir').split('/')
  to_prefix = to_prefix / '..'
endforeach

core_elements = gst_dep.get_variable(pkgconfig: 'pluginsdir') / 'libgstcoreelements.so'

qcore_command = executable('qcore', command_sources,
  c_args: '-DQC_CORE_ELEMENTS="@0@"'.format(core_elements),
  dependencies: [qcore_gst_dep, json_dep, m_dep],
  link_with: gst_plugin,
  install: true,
  install_rpath: ':'.join([to_prefix / get_option('libdir'), to_prefix / gst_plugin_dir]),
)

install_data('command/completion.bash', rename: 'qcore', install_dir: get_option('datadir') / 'bash-completion' / 'completions')
if meson.can_run_host_binaries()
  custom_target(
    output: 'qcore.1',
    command: [find_program('python3'), files('command/make-man-page.py'), qcore_command],
    capture: true,
    install: true,
    install_dir: get_option('mandir') / 'man1',
  )
endif
