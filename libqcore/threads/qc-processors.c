#define _GNU_SOURCE /* for sched_getaffinity() */

#include "threads/qc-processors.h"

#include <sched.h>

/* The largest number that Linux can be built for. It refuses a mask that is too short. */
#define MAX_PROCESSORS 8192

static guint
count_allowed_processors(void)
{
  cpu_set_t mask[MAX_PROCESSORS / CPU_SETSIZE];

  if (sched_getaffinity(0, sizeof mask, mask) != 0)
    return g_get_num_processors();
  return CPU_COUNT_S(sizeof mask, mask);
}

/* 0 if the file is missing, or the field is a word such as "max". */
static gint64
read_number(const char *folder, const char *name, guint field)
{
  g_autofree char *path = g_build_filename(folder, name, NULL);
  g_autofree char *text = NULL;

  if (!g_file_get_contents(path, &text, NULL, NULL))
    return 0;

  g_auto(GStrv) fields = g_strsplit(text, " ", -1);
  return field < g_strv_length(fields) ? g_ascii_strtoll(fields[field], NULL, 10) : 0;
}

static guint
read_quota(const char *folder, gboolean version_2)
{
  gint64 quota = read_number(folder, version_2 ? "cpu.max" : "cpu.cfs_quota_us", 0);
  gint64 period =
      version_2 ? read_number(folder, "cpu.max", 1) : read_number(folder, "cpu.cfs_period_us", 0);

  if (quota <= 0 || period <= 0)
    return G_MAXUINT;
  return MIN((quota - 1) / period + 1, G_MAXUINT);
}

/* An ancestor's quota binds a group too. In a container, the mount's root is often the group
 * itself, and the deeper folders do not exist. */
static guint
read_tightest_quota(const char *hierarchy, const char *group, gboolean version_2)
{
  g_autofree char *ancestor = g_strdup(group);
  guint limit = read_quota(hierarchy, version_2);

  for (char *slash; (slash = strrchr(ancestor, '/')); *slash = '\0') {
    g_autofree char *folder = g_build_filename(hierarchy, ancestor, NULL);
    guint quota = read_quota(folder, version_2);
    limit = MIN(limit, quota);
  }
  return limit;
}

guint
qc_cgroup_read_cpu_limit(const char *membership, const char *mount)
{
  g_auto(GStrv) lines = g_strsplit(membership, "\n", -1);
  guint limit = G_MAXUINT;

  /* A line is "id:controllers:group". Version 2 names no controllers. */
  for (char **line = lines; *line; line++) {
    g_auto(GStrv) fields = g_strsplit(*line, ":", 3);
    if (g_strv_length(fields) < 3)
      continue;

    g_auto(GStrv) controllers = g_strsplit(fields[1], ",", -1);
    gboolean version_2 = controllers[0] == NULL;
    if (!version_2 && !g_strv_contains((const char *const *)controllers, "cpu"))
      continue;

    g_autofree char *hierarchy = g_build_filename(mount, version_2 ? NULL : "cpu", NULL);
    guint quota = read_tightest_quota(hierarchy, fields[2], version_2);
    limit = MIN(limit, quota);
  }
  return limit;
}

guint
qc_resolve_threads(guint threads)
{
  static gsize quota;

  if (g_once_init_enter(&quota)) {
    g_autofree char *membership = NULL;
    g_file_get_contents("/proc/self/cgroup", &membership, NULL, NULL);
    g_once_init_leave(&quota,
                      qc_cgroup_read_cpu_limit(membership ? membership : "", "/sys/fs/cgroup"));
  }

  guint allowed = count_allowed_processors();
  guint available = MIN(allowed, quota);
  return threads == 0 ? available : MIN(threads, available);
}
