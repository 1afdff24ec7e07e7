evex_kernels = []
if is_x86_64
  evex_kernels = static_library('avxvnni-as-evex', 'avxvnni-as-evex.c', 'avxvnni-winograd-as-evex.c',
    c_args: avx2_args,
    include_directories: core_include,
    dependencies: gio_dep,
  )
endif

test('cpu-kernels',
  executable('test-kernels', 'test-kernels.c', 'cases.c', 'layers.c', link_with: evex_kernels, dependencies: qcore_internal_dep),
  protocol: 'tap',
  timeout: 600,
)

foreach name : ['activation', 'backends']
  test(name, executable('test-' + name, 'test-@0@.c'.format(name), dependencies: qcore_internal_dep), protocol: 'tap')
endforeach
test('workers',
  executable('test-workers', 'test-workers.c', dependencies: qcore_internal_dep),
  protocol: 'tap',
  suite: 'threads',
)

foreach name : ['extremes', 'machines']
  test('cpu-' + name,
    executable('test-' + name, 'test-@0@.c'.format(name), 'layers.c', dependencies: qcore_internal_dep),
    protocol: 'tap',
  )
endforeach
executable('bench-kernels', 'bench-kernels.c', 'layers.c', dependencies: qcore_internal_dep)

# Run by tests/bench/latency.py.
executable('peak', 'peak.c', dependencies: qcore_internal_dep)
