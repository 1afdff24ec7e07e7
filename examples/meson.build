executable('watch', 'watch.c', dependencies: gst_dep)
