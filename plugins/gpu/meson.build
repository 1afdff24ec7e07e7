# What the Vulkan and CUDA modules share: the kernels, and all that does not touch the device.
gpu_dir = meson.current_source_dir()
gpu_args = ['-DG_LOG_DOMAIN="QCore"']
gpu_dep = declare_dependency(
  compile_args: gpu_args,
  include_directories: '.',
  dependencies: qcore_dep,
  link_with: static_library('qcore-gpu',
    'qc-gpu-backend.c',
    'qc-gpu-convolution.c',
    'qc-gpu-executor.c',
    'qc-gpu-frames.c',
    'qc-gpu-host.c',
    'qc-gpu-launch.c',
    'qc-gpu-map.c',
    'qc-gpu-placement.c',
    'qc-gpu-program.c',
    'qc-gpu-schedule.c',
    'qc-gpu-transformer.c',
    'qc-gpu-tuning.c',
    'qc-gpu-variants.c',
    c_args: gpu_args,
    dependencies: [qcore_dep, m_dep],
    gnu_symbol_visibility: 'hidden',
    build_by_default: false,
  ),
)
