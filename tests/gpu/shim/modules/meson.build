shared_module('qcore-cuda', cuda_sources, 'no-image.c', dependencies: cuda_deps, gnu_symbol_visibility: 'hidden')
