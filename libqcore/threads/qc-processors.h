/* How many threads this process can keep running at once. */
#pragma once

#include "base/qc-api.h"

/* What a `threads` option comes to. 0 stands for every processor that affinity and CPU quotas
 * allow. A larger number is cut to that, since more threads would only take turns. */
QC_PRIVATE_API guint qc_resolve_threads(guint threads);

/* The tightest CPU quota, rounded up to whole processors, or G_MAXUINT if there is none.
 * `membership` is the text of /proc/self/cgroup, and `mount` is normally /sys/fs/cgroup. */
guint qc_cgroup_read_cpu_limit(const char *membership, const char *mount);
