subdir('native')
if not get_option('wheel')
  subdir_done()
endif

# What a wheel holds: the module, and in its folder `lib` copies of the libraries and the command.
python = import('python').find_installation(pure: false)
package_dir = python.get_install_dir() / 'qcore_int8'
patchelf = find_program('patchelf')

install_subdir('qcore_int8',
  install_dir: python.get_install_dir(),
  install_tag: 'wheel',
  exclude_directories: '__pycache__',
)

# Each is a target, the name of its copy, and the folder of that.
binaries = [
  [libqcore, 'libqcore-@0@.so.0'.format(api_version), ''],
  [libqcore_gst, 'libqcore-gst-@0@.so.0'.format(api_version), ''],
  [python_library, 'libqcore-python.so', ''],
  [gst_plugin, 'libgstqcore.so', ''],
  [qcore_command, 'qcore', ''],
]
if is_variable('overlay_plugin')
  binaries += [[overlay_plugin, 'libgstqcoreoverlay.so', '']]
endif
foreach module : qcore_modules
  binaries += [[module, fs.name(module.full_path()), module_folder]]
endforeach

# An RPATH comes ahead of LD_LIBRARY_PATH, which may lead to another installation.
copies = []
foreach binary : binaries
  copies += custom_target(
    input: binary[0],
    output: binary[1],
    command: [patchelf, '--force-rpath', '--set-rpath', binary[2] == '' ? '$ORIGIN' : '$ORIGIN/..',
      '--output', '@OUTPUT@', '@INPUT@'],
    install: true,
    install_dir: package_dir / 'lib' / binary[2],
    install_tag: 'wheel',
  )
endforeach
alias_target('wheel', copies)
