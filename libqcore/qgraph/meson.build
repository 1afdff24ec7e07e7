core_module_headers += ['qgraph/qc-chain.h', 'qgraph/qc-fusion.h', 'qgraph/qc-layer.h', 'qgraph/qc-quantized-graph.h']
core_sources += files(
  'qc-attention.c',
  'qc-chain-function.c',
  'qc-chain.c',
  'qc-fusion.c',
  'qc-layer.c',
  'qc-norm.c',
  'qc-pattern.c',
  'qc-qdq-read.c',
  'qc-qdq-write.c',
  'qc-quantized-graph.c',
)
