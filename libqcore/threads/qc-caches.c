#include "threads/qc-caches.h"

#define MAX_CACHES 4

/* In KiB. A larger second level is shared by a cluster of cores. */
#define LEAST_FIRST_LEVEL 16
#define MOST_FIRST_LEVEL 128
#define LEAST_SECOND_LEVEL 128
#define MOST_SECOND_LEVEL 2048

/* Empty if the file is missing. */
static char *
read_attribute(const char *folder, int cache, const char *name)
{
  g_autofree char *path = g_strdup_printf("%s/index%d/%s", folder, cache, name);
  char *text;

  return g_file_get_contents(path, &text, NULL, NULL) ? g_strstrip(text) : g_strdup("");
}

QcCacheSizes
qc_cache_sizes_read(const char *folder)
{
  QcCacheSizes sizes = QC_USUAL_CACHE_SIZES;

  for (int cache = 0; cache < MAX_CACHES; cache++) {
    g_autofree char *level = read_attribute(folder, cache, "level");
    g_autofree char *type = read_attribute(folder, cache, "type");
    g_autofree char *size = read_attribute(folder, cache, "size");
    gint64 kibibytes = g_ascii_strtoll(size, NULL, 10);

    if (kibibytes <= 0 || g_str_equal(type, "Instruction"))
      continue;
    if (g_str_equal(level, "1"))
      sizes.first_level = CLAMP(kibibytes, LEAST_FIRST_LEVEL, MOST_FIRST_LEVEL) << 10;
    else if (g_str_equal(level, "2"))
      sizes.second_level = CLAMP(kibibytes, LEAST_SECOND_LEVEL, MOST_SECOND_LEVEL) << 10;
  }
  return sizes;
}

QcCacheSizes
qc_cache_sizes_get(void)
{
  static QcCacheSizes sizes;
  static gsize is_known;

  if (g_once_init_enter(&is_known)) {
    sizes = qc_cache_sizes_read("/sys/devices/system/cpu/cpu0/cache");
    g_once_init_leave(&is_known, TRUE);
  }
  return sizes;
}
