/* COCO's JSON of images, annotations and categories. */
#include "data/qc-annotations.h"

#include "base/qc-data-error.h"
#include "base/qc-file.h"
#include "base/qc-limits.h"
#include "data/qc-json-cursor.h"

#include <math.h>

/* Of images, of annotations and of categories. COCO's training set has 860,000 annotations. */
#define MAX_RECORDS QC_MAX_LINES
/* How many images are looked for in each folder that they may be in. */
#define SOUGHT_IMAGES 100

typedef struct {
  const char *path, *text;
} Reader;

/* An image or a category. */
typedef struct {
  const char *object;
  char *id;
  double number; /* the id, where it is one */
} Record;

static gboolean
refuse(const Reader *self, const char *place, const char *cause, GError **error)
{
  const char *line_start = self->text;
  gsize line = 1;

  for (const char *at = self->text; at < place; at++)
    if (*at == '\n') {
      line++;
      line_start = at + 1;
    }
  return qc_data_invalid(self->path, error, "line %zu, column %td: %s", line,
                         place - line_start + 1, cause);
}

/* Ids are numbers or, from some tools, strings. 7, 7.0 and "7" are the same. */
static char *
read_id(const char *object, const char *key)
{
  const char *value = qc_json_member(object, key);
  double number;

  if (!qc_json_read_number(value, &number))
    return qc_json_read_string(value);
  if (fabs(number) < 1e15)
    return g_ascii_dtostr(g_malloc(G_ASCII_DTOSTR_BUF_SIZE), G_ASCII_DTOSTR_BUF_SIZE, number);

  /* A hash that serves as an id has more digits than a double. */
  value += *value == '"';
  return g_strndup(value, strspn(value, "0123456789+-.eE"));
}

static void
clear_record(gpointer data)
{
  g_free(((Record *)data)->id);
}

static int
compare_records(gconstpointer a, gconstpointer b)
{
  const Record *first = a, *second = b;

  if (first->number != second->number)
    return first->number < second->number ? -1 : 1;
  return strcmp(first->id, second->id);
}

/* Sorts them by id, as pycocotools does. `places` then maps an id to its index. */
static GArray *
list_records(const Reader *self, const char *key, GHashTable *places, GError **error)
{
  g_autoptr(GArray) records = g_array_new(FALSE, FALSE, sizeof(Record));

  g_array_set_clear_func(records, clear_record);
  for (const char *item = qc_json_first_item(qc_json_member(self->text, key)); item;
       item = qc_json_next_item(item)) {
    Record record = {.object = item, .id = read_id(item, "id")};

    if (!qc_json_read_number(qc_json_member(item, "id"), &record.number))
      record.number = INFINITY;
    g_array_append_val(records, record);
    if (!record.id || records->len > MAX_RECORDS) {
      refuse(self, item, record.id ? "there are over 16,777,216 of these" : "this has no id",
             error);
      return NULL;
    }
  }
  g_array_sort(records, compare_records);
  for (guint i = 0; i < records->len; i++) {
    const Record *record = &g_array_index(records, Record, i);

    if (!g_hash_table_insert(places, g_strdup(record->id), GUINT_TO_POINTER(i))) {
      refuse(self, record->object, "this has the id of another", error);
      return NULL;
    }
  }
  return g_steal_pointer(&records);
}

static char *
locate(const char *folder, const Record *image)
{
  g_autofree char *name = qc_json_read_string(qc_json_member(image->object, "file_name"));

  if (!name)
    return NULL;
  g_strdelimit(name, "\\", '/');
  return g_path_is_absolute(name) ? g_steal_pointer(&name) : g_build_filename(folder, name, NULL);
}

static gboolean
has_images(const char *folder, const GArray *images)
{
  for (guint i = 0; i < images->len; i += images->len / SOUGHT_IMAGES + 1) {
    g_autofree char *path = locate(folder, &g_array_index(images, Record, i));

    if (path && g_file_test(path, G_FILE_TEST_IS_REGULAR))
      return TRUE;
  }
  return FALSE;
}

/* Beside the file, or as COCO has it: annotations/instances_val2017.json is for val2017/. */
static char *
find_folder(const Reader *self, const char *root, const GArray *images)
{
  static const char *const places[] = {".", "images", "../images", "..", "data"};
  g_autofree char *beside = g_path_get_dirname(self->path), *file = g_path_get_basename(self->path);
  const char *split = strrchr(file, '_') ? strrchr(file, '_') + 1 : file;

  if (root)
    return has_images(root, images) ? g_strdup(root) : NULL;
  g_strdelimit(file, ".", '\0');
  for (guint i = 0; i < 2 * G_N_ELEMENTS(places); i++) {
    g_autofree char *folder = g_build_filename(beside, places[i / 2], i % 2 ? NULL : split, NULL);

    if (has_images(folder, images))
      return g_steal_pointer(&folder);
  }
  return NULL;
}

static gboolean
add_images(const Reader *self, const char *root, const GArray *images, GArray *entries,
           GError **error)
{
  gboolean labelled = qc_json_member(self->text, "annotations") != NULL;
  g_autofree char *folder = find_folder(self, root, images);

  if (images->len == 0)
    return qc_data_invalid(self->path, error, "is not COCO's JSON: it has no \"images\"");
  if (!folder)
    return qc_data_invalid(self->path, error,
                           "none of the listed images exists; set root to the folder that their "
                           "file_name starts from");
  for (guint i = 0; i < images->len; i++) {
    const Record *image = &g_array_index(images, Record, i);
    QcDatasetEntry entry = {.path = locate(folder, image)};

    if (!entry.path)
      return refuse(self, image->object, "the image has no file_name", error);
    if (!qc_json_read_number(qc_json_member(image->object, "width"), &entry.width) ||
        !qc_json_read_number(qc_json_member(image->object, "height"), &entry.height))
      entry.width = entry.height = 0;
    if (labelled)
      entry.boxes = g_array_new(FALSE, FALSE, sizeof(QcLabelledBox));
    g_array_append_val(entries, entry);
  }
  return TRUE;
}

static gboolean
read_box(const char *annotation, QcLabelledBox *box)
{
  double *fields[] = {&box->x, &box->y, &box->width, &box->height}, crowd;
  const char *item = qc_json_first_item(qc_json_member(annotation, "bbox"));

  for (guint i = 0; i < G_N_ELEMENTS(fields); i++, item = qc_json_next_item(item))
    if (!qc_json_read_number(item, fields[i]))
      return FALSE;
  box->crowd = qc_json_read_number(qc_json_member(annotation, "iscrowd"), &crowd) && crowd != 0;
  return !item && box->width >= 0 && box->height >= 0;
}

static gboolean
look_up(GHashTable *places, const char *annotation, const char *key, guint *index)
{
  g_autofree char *id = read_id(annotation, key);
  gpointer place = NULL;
  gboolean found = id && g_hash_table_lookup_extended(places, id, NULL, &place);

  *index = GPOINTER_TO_UINT(place);
  return found;
}

/* A file is often cut down to a few images by dropping only those, so others' boxes are no fault.
 */
static gboolean
add_annotations(const Reader *self, GHashTable *images, GHashTable *categories,
                const QcDatasetEntry *entries, GError **error)
{
  guint count = 0, image, category;

  for (const char *item = qc_json_first_item(qc_json_member(self->text, "annotations")); item;
       item = qc_json_next_item(item)) {
    QcLabelledBox box;

    if (++count > MAX_RECORDS)
      return refuse(self, item, "there are over 16,777,216 annotations", error);
    if (!qc_json_member(item, "image_id"))
      return refuse(self, item, "the annotation has no image_id", error);
    if (!look_up(images, item, "image_id", &image))
      continue;
    if (!look_up(categories, item, "category_id", &category))
      return refuse(self, item, "the annotation's category_id is not among the categories", error);
    if (!read_box(item, &box))
      return refuse(self, item, "the annotation's bbox is not x, y, width and height", error);
    box.class_id = (int)category;
    g_array_append_val(entries[image].boxes, box);
  }
  return TRUE;
}

gboolean
qc_dataset_read_coco(const char *path, const char *root, GArray *entries, QcLabelSchema *schema,
                     GError **error)
{
  g_autofree char *text = qc_file_read_text(path, error);
  if (!text)
    return FALSE;

  Reader reader = {path, text};
  const char *fault = qc_json_find_fault(text);
  if (fault)
    return refuse(&reader, fault,
                  *fault ? "this is not JSON, or has over 64 levels" : "the JSON stops early",
                  error);

  g_autoptr(GHashTable) image_places = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
  g_autoptr(GHashTable) classes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
  g_autoptr(GArray) images = list_records(&reader, "images", image_places, error);
  g_autoptr(GArray) categories =
      images ? list_records(&reader, "categories", classes, error) : NULL;
  guint first = entries->len;
  if (!categories || !add_images(&reader, root, images, entries, error))
    return FALSE;

  schema->n_classes = categories->len;
  for (guint i = 0; i < categories->len; i++) {
    const Record *category = &g_array_index(categories, Record, i);
    char *name = qc_json_read_string(qc_json_member(category->object, "name"));

    g_ptr_array_add(schema->names, name ? name : g_strdup(category->id));
  }
  return add_annotations(&reader, image_places, classes,
                         &g_array_index(entries, QcDatasetEntry, first), error);
}
