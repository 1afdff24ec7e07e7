mnn_messages = custom_target('mnn-messages',
  input: 'qc-mnn.proto',
  output: ['qc-mnn.pb-c.c', 'qc-mnn.pb-c.h'],
  command: [find_program('protoc-c', 'protoc'), '--proto_path=@CURRENT_SOURCE_DIR@', '--c_out=@OUTDIR@', '@INPUT@'],
)

core_generated += mnn_messages[1]
core_sources += mnn_messages[0]
core_sources += files(
  'qc-centring.c',
  'qc-mnn-compression-format.c',
  'qc-mnn-scales-format.c',
  'qc-modelinfo.c',
  'qc-ncnn-format.c',
  'qc-ncnn-param.c',
  'qc-onnx-format.c',
  'qc-ppq-format.c',
  'qc-qcal-format.c',
  'qc-scales-exporter.c',
  'qc-tensorrt-format.c',
)
