core_sources += files('qc-caches.c', 'qc-job-queue.c', 'qc-parallel.c', 'qc-processors.c', 'qc-workers.c')
core_deps += dependency('threads')
