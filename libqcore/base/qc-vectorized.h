#pragma once

#include <glib.h>

/* Also builds a function for AVX2. Nothing is fused or reordered, so the results are the same. */
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && \
    !defined(__SANITIZE_THREAD__)
#define QC_VECTORIZED __attribute__((target_clones("avx2", "default")))
#else
#define QC_VECTORIZED
#endif
