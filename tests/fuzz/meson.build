# These link the shared library, as the modules that they load do.
fuzz_targets = static_library('fuzz-targets', 'models.c', 'targets.c', '../../libqcore/base/qc-hash.c',
  dependencies: qcore_dep,
)
executable('replay', 'replay.c', link_with: fuzz_targets, dependencies: qcore_dep)

fuzzer_sources = files('fuzzer.c', 'mutate.c')
if '-fsanitize=fuzzer-no-link' in get_option('c_args')
  executable('fuzzer', fuzzer_sources, link_with: fuzz_targets, dependencies: qcore_dep, link_args: '-fsanitize=fuzzer')
else
  # So that it keeps compiling, and is linted.
  static_library('fuzzer', fuzzer_sources, dependencies: qcore_dep)
endif
