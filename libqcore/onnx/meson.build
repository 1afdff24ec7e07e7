onnx_messages = custom_target('onnx-messages',
  input: 'qc-onnx.proto',
  output: ['qc-onnx.pb-c.c', 'qc-onnx.pb-c.h'],
  command: [find_program('protoc-c', 'protoc'), '--proto_path=@CURRENT_SOURCE_DIR@', '--c_out=@OUTDIR@', '@INPUT@'],
)

core_generated += onnx_messages[1]
core_sources += onnx_messages[0]
core_sources += files(
  'qc-onnx-graph.c',
  'qc-onnx-limits.c',
  'qc-onnx-nested.c',
  'qc-onnx-operators.c',
  'qc-onnx-read.c',
  'qc-onnx-tensor.c',
  'qc-onnx-write.c',
)
core_deps += dependency('libprotobuf-c', include_type: 'system')
