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

# The caches of GLib and glibc would count as memory in use.
measured_env = tree_env
measured_env.set('G_SLICE', 'always-malloc')
measured_env.set('GLIBC_TUNABLES', 'glibc.malloc.tcache_count=0')

foreach name : ['video', 'switch', 'live', 'stop', 'endurance']
  test(name,
    executable('test-' + name, 'test-@0@.c'.format(name), 'rig.c',
      c_args: '-DDEMO_MODEL="@0@"'.format(meson.project_source_root() / 'demo' / 'fashion_mnist.onnx'),
      dependencies: [qcore_gst_dep, gst_video_dep, gst_check_dep, analytics_dep],
    ),
    depends: gst_plugin,
    env: name == 'endurance' ? measured_env : traced_env,
    protocol: 'tap',
    suite: name == 'endurance' ? name : 'elements',
    timeout: 300,
  )
endforeach
