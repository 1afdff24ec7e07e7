/* Ultralytics' data.yaml. Its `download` script is never run. */
#include "data/qc-annotations.h"

#include "base/qc-data-error.h"
#include "base/qc-file-parse.h"

#define MAX_CLASSES 1000000
#define MAX_SOURCES 1024

typedef struct {
  const char *path;
  yaml_document_t *document;
  const yaml_node_t *root;
} Reader;

/* NULL for anything else, and for YAML's ways to write "nothing". */
static const char *
scalar_of(const yaml_node_t *node)
{
  static const char *const nothing[] = {"", "~", "null", "Null", "NULL", "None", NULL};

  if (!node || node->type != YAML_SCALAR_NODE)
    return NULL;

  const char *text = (const char *)node->data.scalar.value;
  return node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE && g_strv_contains(nothing, text)
             ? NULL
             : text;
}

/* Of a repeated key the last counts, as in Python. NULL where it has no value. */
static const yaml_node_t *
find(Reader *self, const char *key)
{
  const yaml_node_t *found = NULL;

  for (const yaml_node_pair_t *pair = self->root->data.mapping.pairs.start;
       pair < self->root->data.mapping.pairs.top; pair++)
    if (g_strcmp0(scalar_of(yaml_document_get_node(self->document, pair->key)), key) == 0)
      found = yaml_document_get_node(self->document, pair->value);
  return found && found->type == YAML_SCALAR_NODE && !scalar_of(found) ? NULL : found;
}

static gsize
count_items(const yaml_node_t *node)
{
  if (node->type == YAML_SEQUENCE_NODE)
    return node->data.sequence.items.top - node->data.sequence.items.start;
  if (node->type == YAML_MAPPING_NODE)
    return node->data.mapping.pairs.top - node->data.mapping.pairs.start;
  return 1;
}

/* An item of a list, a value of a map, or the scalar itself. */
static const yaml_node_t *
item_at(Reader *self, const yaml_node_t *node, gsize index)
{
  if (node->type == YAML_SEQUENCE_NODE)
    return yaml_document_get_node(self->document, node->data.sequence.items.start[index]);
  if (node->type == YAML_MAPPING_NODE)
    return yaml_document_get_node(self->document, node->data.mapping.pairs.start[index].value);
  return node;
}

static gboolean
refuse(const Reader *self, const yaml_node_t *node, const char *cause, GError **error)
{
  return qc_data_invalid(self->path, error, "line %zu: %s", node->start_mark.line + 1, cause);
}

static gboolean
read_count(const yaml_node_t *node, guint limit, guint *count)
{
  const char *text = scalar_of(node);
  double value = text && qc_label_is_class_number(text) ? g_ascii_strtod(text, NULL) : -1;

  *count = value >= 0 && value <= limit ? (guint)value : 0;
  return value >= 0 && value <= limit;
}

static gboolean
read_names(Reader *self, const yaml_node_t *names, QcLabelSchema *schema, GError **error)
{
  gsize count = count_items(names);

  if (names->type == YAML_SCALAR_NODE || count > MAX_CLASSES)
    return refuse(self, names, "names is a list, or a map from numbers, of up to a million names",
                  error);
  g_ptr_array_set_size(schema->names, (int)count);
  for (guint i = 0, class_id = 0; i < count; i++, class_id = i) {
    const yaml_node_t *name = item_at(self, names, i);

    if (names->type == YAML_MAPPING_NODE) {
      const yaml_node_t *key =
          yaml_document_get_node(self->document, names->data.mapping.pairs.start[i].key);

      if (!read_count(key, count - 1, &class_id) || schema->names->pdata[class_id])
        return refuse(self, key, "the classes of names must count from 0, with no gap or repeat",
                      error);
    }
    if (name->type != YAML_SCALAR_NODE || name->data.scalar.length > QC_MAX_NAME_BYTES)
      return refuse(self, name, "a class's name is not a short text", error);
    schema->names->pdata[class_id] = g_strdup((const char *)name->data.scalar.value);
  }
  schema->n_classes = count;
  return TRUE;
}

static gboolean
read_schema(Reader *self, QcLabelSchema *schema, GError **error)
{
  const yaml_node_t *names = find(self, "names"), *count = find(self, "nc");
  const yaml_node_t *keypoints = find(self, "kpt_shape");
  guint n_keypoints, keypoint_size;

  if (names && !read_names(self, names, schema, error))
    return FALSE;
  if (count && !read_count(count, MAX_CLASSES, &schema->n_classes))
    return refuse(self, count, "nc is not a number of classes", error);
  if (count && names && schema->n_classes != schema->names->len)
    return refuse(self, count, "nc is not the number of names", error);
  schema->mask_folder = g_strdup(scalar_of(find(self, "masks_dir")));
  if (!keypoints)
    return TRUE;
  if (count_items(keypoints) != 2 ||
      !read_count(item_at(self, keypoints, 0), G_MAXUINT16, &n_keypoints) ||
      !read_count(item_at(self, keypoints, 1), 3, &keypoint_size))
    return refuse(self, keypoints, "kpt_shape is not two numbers, such as [17, 3]", error);
  schema->n_keypoint_values = n_keypoints * keypoint_size;
  return TRUE;
}

static char *
join(const char *folder, const char *name)
{
  g_autofree char *forward = g_strdelimit(g_strdup(name), "\\", '/');

  return g_path_is_absolute(forward) ? g_steal_pointer(&forward)
                                     : g_build_filename(folder, forward, NULL);
}

/* A split too is often written for another machine, as /content/pets/valid/images. Its last two
 * parts must remain, since one alone might be another split's. NULL if no ending exists. */
static char *
find_ending(const char *folder, const char *name)
{
  g_autofree char *forward = g_strdelimit(g_strdup(name), "\\", '/');
  g_autofree char *whole = g_canonicalize_filename(forward, "/");

  for (const char *ending = whole + 1; strchr(ending, '/'); ending = strchr(ending, '/') + 1) {
    g_autofree char *path = g_build_filename(folder, ending, NULL);

    if (g_file_test(path, G_FILE_TEST_EXISTS))
      return g_steal_pointer(&path);
  }
  return NULL;
}

/* `path` is often that of the machine where the file was written, or relative to a folder in
 * Ultralytics' settings. So it is tried from the file's folder, from the current one and from the
 * one above, and then left out. Roboflow starts each split with a needless "../". */
static char *
locate(Reader *self, const char *root, const char *name, char **base)
{
  const char *stated = scalar_of(find(self, "path"));
  g_autofree char *beside = g_path_get_dirname(self->path);
  g_autofree char *above = g_build_filename(beside, "..", NULL);
  g_autoptr(GPtrArray) bases = g_ptr_array_new_with_free_func(g_free);

  if (stated && !root) {
    g_ptr_array_add(bases, join(beside, stated));
    g_ptr_array_add(bases, join(".", stated));
    g_ptr_array_add(bases, join(above, stated));
  }
  g_ptr_array_add(bases, g_strdup(root ? root : beside));
  for (guint i = 0; i < bases->len; i++) {
    char *path = join(bases->pdata[i], name);

    if (!g_file_test(path, G_FILE_TEST_EXISTS) && g_str_has_prefix(name, "../")) {
      g_free(path);
      path = join(bases->pdata[i], name + strlen("../"));
    }
    if (g_file_test(path, G_FILE_TEST_EXISTS)) {
      *base = g_strdup(bases->pdata[i]);
      return path;
    }
    g_free(path);
  }

  char *moved = find_ending(root ? root : beside, name);
  *base = g_strdup(bases->pdata[moved ? bases->len - 1 : 0]);
  return moved;
}

static gboolean
read_source(Reader *self, const char *root, const yaml_node_t *source, GArray *entries,
            GError **error)
{
  const char *name = scalar_of(source);
  if (!name)
    return refuse(self, source, "a split is a folder, a text file, or a list of those", error);

  g_autofree char *base = NULL;
  g_autofree char *path = locate(self, root, name, &base);
  if (!path) {
    g_autofree char *folder = g_filename_display_name(base);
    g_autofree char *cause =
        g_strdup_printf("'%s' is not in '%s'; correct path, or set root", name, folder);

    return refuse(self, source, cause, error);
  }
  if (g_file_test(path, G_FILE_TEST_IS_DIR)) {
    g_autoptr(GHashTable) classes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

    return qc_dataset_scan_folder(path, entries, classes, error);
  }
  if (!g_file_test(path, G_FILE_TEST_IS_REGULAR))
    return refuse(self, source, "a split is a folder, a text file, or a list of those", error);

  /* A list's paths start at its own folder, or else at the dataset's. */
  g_autofree char *beside = g_path_get_dirname(path);
  g_autoptr(GError) cause = NULL;
  guint before = entries->len;
  if (qc_dataset_read_list(path, beside, entries, &cause))
    return TRUE;
  if (entries->len == before && qc_dataset_read_list(path, base, entries, NULL))
    return TRUE;
  g_propagate_error(error, g_steal_pointer(&cause));
  return FALSE;
}

static gboolean
read_split(Reader *self, const char *root, const char *split, GArray *entries, GError **error)
{
  const yaml_node_t *sources = find(self, split);

  if (!sources && g_str_equal(split, "val"))
    sources = find(self, "validation");
  if (!sources || count_items(sources) == 0)
    return qc_data_invalid(self->path, error, "has no '%s' that says where the images are", split);
  if (count_items(sources) > MAX_SOURCES)
    return refuse(self, sources, "a split has over " G_STRINGIFY(MAX_SOURCES) " parts", error);
  for (gsize i = 0; i < count_items(sources); i++)
    if (!read_source(self, root, item_at(self, sources, i), entries, error))
      return FALSE;
  return TRUE;
}

gboolean
qc_dataset_read_yaml(const char *path, const char *root, const char *split, GArray *entries,
                     QcLabelSchema *schema, GError **error)
{
  g_auto(yaml_document_t) document = {0};

  if (!qc_file_read_yaml(path, &document, error))
    return FALSE;

  Reader reader = {path, &document, yaml_document_get_root_node(&document)};
  if (!reader.root || reader.root->type != YAML_MAPPING_NODE)
    return qc_data_invalid(path, error, "is not a dataset's YAML file, with train, val and names");
  if (!read_schema(&reader, schema, error) || !read_split(&reader, root, split, entries, error))
    return FALSE;
  qc_label_schema_find_labels_beside(schema, entries);
  return TRUE;
}
