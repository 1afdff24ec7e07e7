if not add_languages('cpp', native: false, required: false)
  subdir_done()
endif

shared_library('cuda', 'blocks.cpp', 'driver.cpp',
  # A misaligned load is a fault on a GPU too.
  cpp_args: ['-ffp-contract=off', '-fno-strict-aliasing', '-Wno-unknown-pragmas',
    '-fsanitize=alignment', '-fsanitize-undefined-trap-on-error'],
  include_directories: cuda_include,
  dependencies: gpu_dep.partial_dependency(includes: true),
  override_options: ['cpp_std=c++17', 'b_sanitize=none'],
  soversion: '1',
)

if not build_cuda
  subdir('modules')
endif
