cuda_include = include_directories('.')
cuda_api = files('qc-cuda-api.h')
# The tests link these too, where there is no compiler for the kernels.
cuda_sources = files('qc-cuda-backend.c', 'qc-cuda-driver.c', 'qc-cuda-workspace.c')

nvcc = find_program('nvcc', required: get_option('cuda'))
nvcc_version = nvcc.found() ? run_command(nvcc, '--version', check: false).stdout().split('release ')[-1].split(',')[0].strip() : 'none'
cuda_deps = [
  gpu_dep,
  dependency('gmodule-no-export-2.0', include_type: 'system'),
  declare_dependency(compile_args: '-DQC_NVCC_VERSION="@0@"'.format(nvcc_version)),
]
bin2c = find_program('bin2c', required: get_option('cuda'))
# The driver compiles the PTX for any GPU but these three generations.
nvcc_args = ['-fatbin', '-std=c++17', '-fmad=false', '-gencode', 'arch=compute_75,code=sm_75',
  '-gencode', 'arch=compute_80,code=[sm_80,sm_90,compute_80]']
# An nvcc that is too old, or that refuses the system's C++ compiler, must not stop the build.
build_cuda = nvcc.found() and bin2c.found() and run_command(nvcc, nvcc_args,
  '-x', 'cu', '/dev/null', '-o', meson.project_build_root() / 'meson-private' / 'empty.fatbin',
  check: get_option('cuda').enabled(),
).returncode() == 0
if not build_cuda
  subdir_done()
endif

fatbin = custom_target(
  input: 'qc-cuda-kernels.cu',
  output: 'kernels.fatbin',
  depfile: 'kernels.d',
  command: [nvcc, nvcc_args, get_option('werror') ? ['-Werror', 'all-warnings'] : [], '-I', gpu_dir,
    '-MD', '-MF', '@DEPFILE@', '-o', '@OUTPUT@', '@INPUT@'],
)
image = custom_target(
  input: fatbin,
  output: 'kernels-image.c',
  capture: true,
  command: [bin2c, '--const', '--type', 'longlong', '--name', 'qc_cuda_image', '@INPUT@'],
)

qcore_modules += shared_module('qcore-cuda', cuda_sources, image,
  dependencies: cuda_deps,
  gnu_symbol_visibility: 'hidden',
  install: true,
  install_dir: module_dir,
)
