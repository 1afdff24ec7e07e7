/* The sizes of a core's data caches, by which kernels cut up their work. */
#pragma once

#include <glib.h>

typedef struct {
  gint64 first_level, second_level; /* bytes */
} QcCacheSizes;

#define QC_USUAL_CACHE_SIZES ((QcCacheSizes){32 << 10, 1 << 20})

/* From a processor's `cache` folder in sysfs. What that does not tell has its usual size. */
QcCacheSizes qc_cache_sizes_read(const char *folder);

/* Those of this machine's first processor. */
QcCacheSizes qc_cache_sizes_get(void);
