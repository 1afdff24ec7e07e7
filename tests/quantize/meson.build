if is_x86_64
  test('scanner', executable('test-scanner', 'test-scanner.c', dependencies: qcore_internal_dep), protocol: 'tap')
endif
