paddle_messages = custom_target('paddle-messages',
  input: 'qc-paddle.proto',
  output: ['qc-paddle.pb-c.c', 'qc-paddle.pb-c.h'],
  command: [find_program('protoc-c', 'protoc'), '--proto_path=@CURRENT_SOURCE_DIR@', '--c_out=@OUTDIR@', '@INPUT@'],
)
