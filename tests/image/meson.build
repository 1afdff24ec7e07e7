foreach name : ['line-kernels', 'yuv-kernels']
  test(name,
    executable('test-' + name, 'test-@0@.c'.format(name), dependencies: qcore_internal_dep),
    protocol: 'tap',
  )
endforeach

# Driven by test_npy.py.
executable('copy-npy', 'copy-npy.c', dependencies: qcore_dep)
