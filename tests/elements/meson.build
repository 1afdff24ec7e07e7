gst_check_dep = dependency('gstreamer-check-1.0', include_type: 'system')

test('streams',
  executable('test-streams', 'test-streams.c',
    dependencies: [qcore_gst_dep, gst_video_dep, gst_check_dep],
    link_with: gst_plugin,
  ),
  protocol: 'tap',
  suite: 'elements',
)

traced_env = tree_env
traced_env.set('GST_TRACERS', 'leaks')

foreach name : ['video', 'switch', 'live']
  test(name,
    executable('test-' + name, 'test-@0@.c'.format(name), 'rig.c',
      c_args: '-DDEMO_MODEL="@0@"'.format(meson.project_source_root() / 'demo' / 'fashion_mnist.onnx'),
      dependencies: [qcore_gst_dep, gst_video_dep, gst_check_dep, analytics_dep],
    ),
    depends: gst_plugin,
    env: traced_env,
    protocol: 'tap',
    suite: 'elements',
    timeout: 300,
  )
endforeach
