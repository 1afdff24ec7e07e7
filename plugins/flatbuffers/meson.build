# No module itself: the Paddle and LiteRT modules link it.
flatbuffers_dep = declare_dependency(
  link_with: static_library('qcore-flatbuffers', 'qc-flatbuffer.c',
    dependencies: qcore_dep,
    gnu_symbol_visibility: 'hidden',
  ),
  include_directories: '.',
)
