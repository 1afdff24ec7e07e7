#include "data/qc-dataset-private.h"

#include "base/qc-data-error.h"
#include "base/qc-error.h"
#include "base/qc-file.h"
#include "data/qc-annotations.h"

#include <errno.h>
#include <glib/gstdio.h>
#include <math.h>

/**
 * QcDataset:
 *
 * The paths of image files, each with its labels where it has any.
 */
struct _QcDataset {
  GObject parent;
  GArray *entries;
};

G_DEFINE_FINAL_TYPE(QcDataset, qc_dataset, G_TYPE_OBJECT)

static void
clear_schema(gpointer data)
{
  QcLabelSchema *schema = data;

  g_ptr_array_unref(schema->names);
  g_free(schema->mask_folder);
}

static void
clear_entry(gpointer data)
{
  QcDatasetEntry *entry = data;

  g_free(entry->path);
  g_free(entry->label_name);
  g_clear_pointer(&entry->boxes, g_array_unref);
  if (entry->schema)
    g_atomic_rc_box_release_full(entry->schema, clear_schema);
}

static void
qc_dataset_finalize(GObject *object)
{
  g_array_unref(QC_DATASET(object)->entries);
  G_OBJECT_CLASS(qc_dataset_parent_class)->finalize(object);
}

static void
qc_dataset_class_init(QcDatasetClass *class)
{
  G_OBJECT_CLASS(class)->finalize = qc_dataset_finalize;
}

static void
qc_dataset_init(QcDataset *self)
{
  self->entries = g_array_new(FALSE, FALSE, sizeof(QcDatasetEntry));
  g_array_set_clear_func(self->entries, clear_entry);
}

static QcDatasetEntry *
entry_at(QcDataset *self, guint index)
{
  return &g_array_index(self->entries, QcDatasetEntry, index);
}

static void
swap_entries(QcDataset *self, guint a, guint b)
{
  QcDatasetEntry first = *entry_at(self, a);

  *entry_at(self, a) = *entry_at(self, b);
  *entry_at(self, b) = first;
}

gboolean
qc_label_parse_number(const char *name, double *number)
{
  char *end;

  *number = g_ascii_strtod(name, &end);
  return end != name && !*end && strspn(name, "+-.0123456789eE") == strlen(name);
}

gboolean
qc_label_is_class_number(const char *name)
{
  double number;

  return qc_label_parse_number(name, &number) && number >= 0 && number <= G_MAXINT &&
         number == floor(number);
}

/* Numbers stand for themselves. Names are numbered in sorted order, as torchvision does. */
static void
number_labels(QcDataset *self, GHashTable *classes)
{
  gboolean numbers = TRUE;
  int count = 0;

  for (guint i = 0; i < self->entries->len; i++) {
    const char *name = entry_at(self, i)->label_name;
    if (name) {
      numbers = numbers && qc_label_is_class_number(name);
      g_hash_table_add(classes, g_strdup(name));
    }
  }

  g_autoptr(GList) names = g_list_sort(g_hash_table_get_keys(classes), (GCompareFunc)strcmp);
  g_autoptr(GHashTable) labels = g_hash_table_new(g_str_hash, g_str_equal);
  for (GList *name = names; name; name = name->next)
    g_hash_table_insert(labels, name->data,
                        GINT_TO_POINTER(numbers && qc_label_is_class_number(name->data)
                                            ? (int)g_ascii_strtod(name->data, NULL)
                                            : count++));
  for (guint i = 0; i < self->entries->len; i++) {
    QcDatasetEntry *entry = entry_at(self, i);
    entry->label = entry->label_name
                       ? GPOINTER_TO_INT(g_hash_table_lookup(labels, entry->label_name))
                       : QC_NO_LABEL;
  }
}

/* Subfolders that only split the data, such as images/val, are no classes. */
static void
forget_classes(GArray *entries)
{
  for (guint i = 0; i < entries->len; i++)
    g_clear_pointer(&g_array_index(entries, QcDatasetEntry, i).label_name, g_free);
}

static gboolean
read_folder(const char *folder, GArray *entries, GHashTable *classes, GError **error)
{
  g_autofree char *images = qc_dataset_find_image_folder(folder);

  if (!qc_dataset_scan_folder(images ? images : folder, entries, classes, error))
    return FALSE;
  if (images)
    forget_classes(entries);
  return TRUE;
}

static gboolean
read_description(const char *path, gboolean is_coco, const char *root, const char *split,
                 GArray *entries, GError **error)
{
  QcLabelSchema *schema = g_atomic_rc_box_new0(QcLabelSchema);

  schema->names = g_ptr_array_new_with_free_func(g_free);

  gboolean valid = is_coco ? qc_dataset_read_coco(path, root, entries, schema, error)
                           : qc_dataset_read_yaml(path, root, split, entries, schema, error);
  for (guint i = 0; i < entries->len; i++)
    g_array_index(entries, QcDatasetEntry, i).schema = g_atomic_rc_box_acquire(schema);
  g_atomic_rc_box_release_full(schema, clear_schema);
  forget_classes(entries);
  return valid;
}

static gboolean
find_entries(const char *location, const char *root, const char *split, GArray *entries,
             GHashTable *classes, GError **error)
{
  g_autofree char *name = g_ascii_strdown(location, -1);
  gboolean is_coco = g_str_has_suffix(name, ".json");
  GStatBuf status;

  if (g_stat(location, &status) != 0)
    return qc_data_unreadable(location, errno, error);
  if (S_ISDIR(status.st_mode))
    return read_folder(location, entries, classes, error);
  if (qc_data_is_image(location)) {
    QcDatasetEntry entry = {.path = g_strdup(location)};
    g_array_append_val(entries, entry);
    return TRUE;
  }
  if (is_coco || g_str_has_suffix(name, ".yaml") || g_str_has_suffix(name, ".yml"))
    return read_description(location, is_coco, root, split, entries, error);

  g_autofree char *beside = g_path_get_dirname(location);
  return qc_dataset_read_list(location, root ? root : beside, entries, error);
}

/**
 * qc_dataset_open_split:
 * @location: (type filename): a folder, a list file, one image, Ultralytics' data.yaml or COCO's
 * JSON
 * @root: (type filename) (nullable): where that file's relative paths start; by default, its folder
 * @split: (nullable): which part of a data.yaml, such as "val"; by default, "train"
 * @error: set when @location cannot be read, is ambiguous or has no image
 *
 * Returns: (transfer full): the images, in the list's order or sorted by path or id
 */
QcDataset *
qc_dataset_open_split(const char *location, const char *root, const char *split, GError **error)
{
  g_return_val_if_fail(location != NULL, NULL);

  g_autoptr(QcDataset) self = g_object_new(QC_TYPE_DATASET, NULL);
  g_autoptr(GHashTable) classes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
  if (!find_entries(location, root && *root ? root : NULL, split && *split ? split : "train",
                    self->entries, classes, error))
    return NULL;
  number_labels(self, classes);
  return g_steal_pointer(&self);
}

/**
 * qc_dataset_open:
 * @location: (type filename): as for qc_dataset_open_split()
 * @root: (type filename) (nullable): likewise
 * @error: likewise
 *
 * Returns: (transfer full): the images; of a data.yaml, those of "train"
 */
QcDataset *
qc_dataset_open(const char *location, const char *root, GError **error)
{
  return qc_dataset_open_split(location, root, NULL, error);
}

/**
 * qc_dataset_accepts:
 * @location: (type filename): a path
 *
 * Returns: %FALSE for a NumPy file, and for one that is neither an image nor text, such as a video
 */
gboolean
qc_dataset_accepts(const char *location)
{
  return qc_data_kind_detect(location) == QC_DATA_IMAGES;
}

/**
 * qc_dataset_append:
 * @self: a dataset
 * @other: another, whose images go after those of @self and keep their labels
 */
void
qc_dataset_append(QcDataset *self, QcDataset *other)
{
  for (guint i = 0, length = other->entries->len; i < length; i++) {
    QcDatasetEntry entry = *entry_at(other, i);

    entry.path = g_strdup(entry.path);
    entry.label_name = g_strdup(entry.label_name);
    if (entry.boxes)
      g_array_ref(entry.boxes);
    if (entry.schema)
      entry.schema = g_atomic_rc_box_acquire(entry.schema);
    g_array_append_val(self->entries, entry);
  }
}

/**
 * qc_dataset_shard:
 * @self: a dataset
 * @shard: which part of how many, "1/8" to "8/8"
 * @error: set when @shard is malformed or would be empty
 *
 * Deals the images out in turn, and keeps one part.
 *
 * Returns: whether it did
 */
gboolean
qc_dataset_shard(QcDataset *self, const char *shard, GError **error)
{
  g_auto(GStrv) numbers = g_strsplit(shard, "/", -1);
  guint64 part, parts;
  guint kept = 0;

  if (g_strv_length(numbers) != 2 ||
      !g_ascii_string_to_unsigned(g_strstrip(numbers[1]), 10, 1, G_MAXINT, &parts, NULL) ||
      !g_ascii_string_to_unsigned(g_strstrip(numbers[0]), 10, 1, parts, &part, NULL))
    return qc_fail(error, QC_ERROR_INVALID_OPTION,
                   "shard is '%s'; write a part and the number of parts, such as 1/8 to 8/8",
                   shard);
  if (part > self->entries->len)
    return qc_fail(error, QC_ERROR_INVALID_DATA, "shard %s is empty: there are only %u images",
                   shard, self->entries->len);
  for (guint64 i = part - 1; i < self->entries->len; i += parts)
    swap_entries(self, kept++, i);
  g_array_set_size(self->entries, kept);
  return TRUE;
}

/**
 * qc_dataset_shuffle:
 * @self: a dataset
 * @seed: the same seed gives the same order
 */
void
qc_dataset_shuffle(QcDataset *self, guint32 seed)
{
  g_autoptr(GRand) random = g_rand_new_with_seed(seed);

  for (guint left = self->entries->len; left > 1; left--)
    swap_entries(self, left - 1, g_rand_int_range(random, 0, left));
}

guint
qc_dataset_get_length(QcDataset *self)
{
  return self->entries->len;
}

/**
 * qc_dataset_get_path:
 * @self: a dataset
 * @index: an image
 *
 * Returns: (type filename): its path, which in a list may not exist
 */
const char *
qc_dataset_get_path(QcDataset *self, guint index)
{
  g_return_val_if_fail(index < self->entries->len, NULL);
  return entry_at(self, index)->path;
}

/**
 * qc_dataset_get_label:
 * @self: a dataset
 * @index: an image
 *
 * Returns: its class, or %QC_NO_LABEL. Classes that have names are numbered in sorted order.
 */
int
qc_dataset_get_label(QcDataset *self, guint index)
{
  g_return_val_if_fail(index < self->entries->len, QC_NO_LABEL);
  return entry_at(self, index)->label;
}

/**
 * qc_dataset_get_label_name:
 * @self: a dataset
 * @index: an image
 *
 * Returns: (nullable): its label as the list or the class folder spells it
 */
const char *
qc_dataset_get_label_name(QcDataset *self, guint index)
{
  g_return_val_if_fail(index < self->entries->len, NULL);
  return entry_at(self, index)->label_name;
}

/**
 * qc_dataset_get_class_names:
 * @self: a dataset
 *
 * Returns: (transfer full) (nullable): the names that its data.yaml or JSON states, from class 0
 */
GStrv
qc_dataset_get_class_names(QcDataset *self)
{
  const QcLabelSchema *schema = self->entries->len > 0 ? entry_at(self, 0)->schema : NULL;
  g_autoptr(GStrvBuilder) names = g_strv_builder_new();

  if (!schema || schema->names->len == 0)
    return NULL;
  for (guint i = 0; i < schema->names->len; i++)
    g_strv_builder_add(names, schema->names->pdata[i]);
  return g_strv_builder_end(names);
}

/**
 * qc_dataset_load_truth:
 * @self: a dataset
 * @index: an image
 * @task: which kind of labels: its class, its boxes or its mask
 * @width: of the image, as it was decoded
 * @height: likewise
 * @truth: (out) (transfer full) (nullable): the labels; %NULL if it has none of that kind
 * @error: set when a file of labels is faulty
 *
 * Returns: %FALSE on an error
 */
gboolean
qc_dataset_load_truth(QcDataset *self, guint index, QcTask task, int width, int height,
                      QcResults **truth, GError **error)
{
  g_return_val_if_fail(index < self->entries->len && width > 0 && height > 0, FALSE);

  return qc_dataset_entry_load_truth(entry_at(self, index), task, width, height, truth, error);
}

/**
 * qc_dataset_read:
 * @self: a dataset
 * @index: an image
 * @error: set when its file cannot be read
 *
 * Returns: (transfer full): the file's content
 */
GBytes *
qc_dataset_read(QcDataset *self, guint index, GError **error)
{
  g_return_val_if_fail(index < self->entries->len, NULL);

  const char *path = entry_at(self, index)->path;
  GStatBuf status;
  if (g_stat(path, &status) != 0)
    qc_data_unreadable(path, errno, error);
  else if (!S_ISREG(status.st_mode)) /* a pipe or a device might never end */
    qc_data_invalid(path, error, "is not a regular file");
  else
    return qc_file_read(path, error);
  return NULL;
}
