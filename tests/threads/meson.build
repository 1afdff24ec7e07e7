shared_module('glib-order', 'glib-order.c', dependencies: gst_dep, override_options: 'b_sanitize=none')
