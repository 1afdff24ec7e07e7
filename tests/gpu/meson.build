# These programs are run by the Python tests beside them, which choose the driver.
executable('conformance', 'suite/frames.c', 'suite/main.c', 'suite/models.c', 'suite/scans.c', 'suite/steps.c', '../cpu/cases.c',
  dependencies: [qcore_dep, m_dep],
)

executable('host-cost', 'host-cost.c', dependencies: qcore_dep)

test('gpu-schedule', executable('test-schedule', 'test-schedule.c', '../cpu/cases.c', dependencies: [gpu_dep, m_dep]), protocol: 'tap')

if build_vulkan
  shared_module('vulkan-faults', 'vulkan-faults.c',
    dependencies: vulkan_dep.partial_dependency(compile_args: true, includes: true),
    override_options: ['b_sanitize=none'],
  )
endif

if build_cuda
  custom_target(
    input: 'check-cuda-api.c',
    output: 'check-cuda-api.o',
    depend_files: cuda_api,
    command: [nvcc, '-c', '-include', cuda_api, '-o', '@OUTPUT@', '@INPUT@'],
    build_by_default: true,
  )
endif

subdir('shim')
