if not add_languages('cpp', native: false, required: false)
  subdir_done()
endif

shared_library('cuda', 'blocks.cpp', 'driver.cpp', 'ptx-on-host.cpp',
  # A misaligned load is a fault on a GPU too.
  cpp_args: ['-ffp-contract=off', '-fno-strict-aliasing', '-fwrapv', '-Wno-unknown-pragmas', '-Wno-unused-parameter',
    '-fsanitize=alignment', '-fsanitize-undefined-trap-on-error'],
  include_directories: cuda_include,
  dependencies: gpu_dep.partial_dependency(includes: true),
  override_options: ['cpp_std=c++17', 'b_sanitize=none'],
  gnu_symbol_visibility: 'hidden',
  soversion: '1',
)

if not build_cuda
  subdir('modules')
endif
