test('line-kernels',
  executable('test-line-kernels', 'test-line-kernels.c', dependencies: qcore_internal_dep),
  protocol: 'tap',
)

# Driven by test_npy.py.
executable('copy-npy', 'copy-npy.c', dependencies: qcore_dep)
