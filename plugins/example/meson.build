# A project of its own: copy this folder anywhere, and build it against an installed qcore.
project('qcore-example', 'c', meson_version: '>= 1.0.0')

qcore = dependency('qcore-1.0')

shared_module('qcore-example', 'example-exporter.c', 'example-module.c', 'example-platform.c',
  dependencies: qcore,
  gnu_symbol_visibility: 'hidden',
  install: true,
  install_dir: qcore.get_variable('moduledir'),
)
