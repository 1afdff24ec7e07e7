#include "data/qc-dataset-private.h"

#include "base/qc-data-error.h"
#include "data/qc-annotations.h"

#include <glib/gstdio.h>

typedef struct {
  GArray *entries;
  GHashTable *classes;
  GHashTable *visited; /* folders, by device and inode */
} Scan;

/* What systems leave in folders, some of it thumbnails or deleted photos. */
static gboolean
is_hidden(const char *name)
{
  static const char *const names[] = {
      "__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found", NULL};

  return name[0] == '.' || g_strv_contains(names, name);
}

/* FALSE if the folder was seen before, under any name. */
static gboolean
visit(Scan *self, const char *folder)
{
  GStatBuf status;

  return g_stat(folder, &status) == 0 &&
         g_hash_table_add(self->visited,
                          g_strdup_printf("%" G_GUINT64_FORMAT ":%" G_GUINT64_FORMAT,
                                          (guint64)status.st_dev, (guint64)status.st_ino));
}

static int
compare_names(gconstpointer a, gconstpointer b)
{
  return strcmp(*(char *const *)a, *(char *const *)b);
}

static GPtrArray *
list_names(const char *folder, GError **error)
{
  g_autoptr(GDir) dir = g_dir_open(folder, 0, error);
  if (!dir)
    return NULL;

  GPtrArray *names = g_ptr_array_new_with_free_func(g_free);
  for (const char *name; (name = g_dir_read_name(dir));)
    if (!is_hidden(name))
      g_ptr_array_add(names, g_strdup(name));
  g_ptr_array_sort(names, compare_names);
  return names;
}

/* `label` is the name of the class folder that this one is in; NULL at the top. */
static gboolean
scan_folder(Scan *self, const char *folder, const char *label, GError **error)
{
  g_autoptr(GPtrArray) names = list_names(folder, error);

  for (guint i = 0; names && i < names->len; i++) {
    g_autofree char *path = g_build_filename(folder, names->pdata[i], NULL);

    if (g_file_test(path, G_FILE_TEST_IS_DIR)) {
      /* Of val/images and val/masks, only the first holds photos. */
      g_autofree char *images = qc_dataset_find_image_folder(path);
      if (!visit(self, path) || (images && !visit(self, images)))
        continue;
      g_autofree char *class = label ? g_strdup(label) : g_utf8_make_valid(names->pdata[i], -1);
      g_hash_table_add(self->classes, g_strdup(class));
      if (!scan_folder(self, images ? images : path, class, error))
        return FALSE;
    } else if (qc_data_is_image(path)) {
      QcDatasetEntry entry = {.path = g_steal_pointer(&path), .label_name = g_strdup(label)};
      g_array_append_val(self->entries, entry);
    }
  }
  return names != NULL;
}

gboolean
qc_dataset_scan_folder(const char *folder, GArray *entries, GHashTable *classes, GError **error)
{
  g_autoptr(GHashTable) visited = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
  g_autoptr(GString) ancestor = g_string_new(folder);
  Scan scan = {entries, classes, visited};
  guint before = entries->len;

  /* A link to a folder above this one is a loop too, and would bring in its neighbours. */
  while (visit(&scan, ancestor->str))
    g_string_append(ancestor, "/..");
  if (!scan_folder(&scan, folder, NULL, error))
    return FALSE;
  if (entries->len == before)
    return qc_data_invalid(folder, error,
                           "the folder has no images (JPEG, PNG, BMP, TIFF or WebP)");
  return TRUE;
}
