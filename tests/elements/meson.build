test('streams',
  executable('test-streams', 'test-streams.c',
    dependencies: [qcore_gst_dep, gst_video_dep, dependency('gstreamer-check-1.0', include_type: 'system')],
    link_with: gst_plugin,
  ),
  protocol: 'tap',
)
