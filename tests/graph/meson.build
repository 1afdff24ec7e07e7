# Driven by the Python tests.
executable('graph-tool', 'graph-tool.c', dependencies: qcore_internal_dep)
