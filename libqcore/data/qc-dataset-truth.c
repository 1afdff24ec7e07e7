/* Finds an image's labels. Boxes and masks lie in a folder beside that of the images. */
#include "data/qc-annotations.h"

#include "base/qc-data-error.h"
#include "base/qc-shape.h"

#include <math.h>

#define PROPORTION_TOLERANCE 0.02

static const char *const image_folders[] = {"images", "Images", "JPEGImages", "img_dir", NULL};
static const char *const box_folders[] = {"labels", "Labels", NULL};
static const char *const mask_folders[] = {"masks",   "Masks",  "annotations", "SegmentationClass",
                                           "ann_dir", "labels", "Labels",      NULL};

static gboolean
has_subfolder(const char *folder, const char *const *names)
{
  for (; *names; names++) {
    g_autofree char *path = g_build_filename(folder, *names, NULL);

    if (g_file_test(path, G_FILE_TEST_IS_DIR))
      return TRUE;
  }
  return FALSE;
}

char *
qc_dataset_find_image_folder(const char *folder)
{
  if (!has_subfolder(folder, box_folders) && !has_subfolder(folder, mask_folders))
    return NULL;
  for (const char *const *name = image_folders; *name; name++) {
    g_autofree char *path = g_build_filename(folder, *name, NULL);

    if (g_file_test(path, G_FILE_TEST_IS_DIR))
      return g_steal_pointer(&path);
  }
  return NULL;
}

static char *
replace_ending(const char *path, const char *ending)
{
  const char *dot = strrchr(path, '.');
  int length = dot && !strchr(dot, '/') ? dot - path : (int)strlen(path);

  return g_strdup_printf("%.*s%s", length, path, ending);
}

/* a/images/b/c.jpg becomes a/FOLDER/b/c.ENDING, for the first of `folders` in which b exists. */
static char *
find_label_file(const char *image, const char *const *folders, const char *ending)
{
  g_autofree char *absolute = g_canonicalize_filename(image, NULL);
  g_autofree char *file = replace_ending(absolute, ending);
  g_auto(GStrv) parts = g_strsplit(file, "/", -1);
  int place = (int)g_strv_length(parts) - 2;

  while (place >= 0 && !g_strv_contains(image_folders, parts[place]))
    place--;
  for (; place >= 0 && *folders; folders++) {
    g_free(parts[place]);
    parts[place] = g_strdup(*folders);

    g_autofree char *path = g_strjoinv("/", parts);
    g_autofree char *folder = g_path_get_dirname(path);
    if (g_file_test(folder, G_FILE_TEST_IS_DIR))
      return g_steal_pointer(&path);
  }
  return NULL;
}

/* Labels for a scaled copy of the image will do. Those for a turned or another one will not. */
static gboolean
check_proportions(const char *path, const char *what, double width, double height,
                  const QcResults *truth, GError **error)
{
  int image_width, image_height;

  qc_results_get_size(truth, &image_width, &image_height);
  if (fabs(width * image_height / (height * image_width) - 1) <= PROPORTION_TOLERANCE)
    return TRUE;
  return qc_data_invalid(path, error,
                         "%s %g by %g pixels, but the image is %d by %d; if it has an EXIF "
                         "orientation, turn autorotate off",
                         what, width, height, image_width, image_height);
}

static gboolean
add_coco_boxes(const QcDatasetEntry *entry, QcResults *truth, GError **error)
{
  gboolean sized = entry->width > 0 && entry->height > 0;
  int width, height;

  if (sized && !check_proportions(entry->path, "its annotations are for", entry->width,
                                  entry->height, truth, error))
    return FALSE;
  qc_results_get_size(truth, &width, &height);

  double x_scale = sized ? width / entry->width : 1, y_scale = sized ? height / entry->height : 1;
  for (guint i = 0; i < entry->boxes->len; i++) {
    const QcLabelledBox *box = &g_array_index(entry->boxes, QcLabelledBox, i);
    QcResult *result = qc_results_add(truth, box->class_id, 1);

    qc_result_set_box(result, box->x * x_scale, box->y * y_scale, box->width * x_scale,
                      box->height * y_scale);
    qc_result_set_crowd(result, box->crowd);
  }
  return TRUE;
}

/* In a folder of labels, an image with no file has no objects. */
static gboolean
add_boxes(const QcDatasetEntry *entry, QcResults *truth, gboolean *found, GError **error)
{
  g_autofree char *path = entry->boxes ? NULL : find_label_file(entry->path, box_folders, ".txt");

  *found = entry->boxes || path;
  if (entry->boxes)
    return add_coco_boxes(entry, truth, error);
  if (!path) { /* Darknet keeps each file beside its image. */
    path = replace_ending(entry->path, ".txt");
    *found = entry->schema && entry->schema->labels_beside;
  }
  if (!*found || !g_file_test(path, G_FILE_TEST_EXISTS))
    return TRUE;
  return qc_read_yolo_labels(path, entry->schema, truth, error);
}

static gboolean
add_mask(const QcDatasetEntry *entry, QcResults *truth, gboolean *found, GError **error)
{
  const char *stated[] = {entry->schema ? entry->schema->mask_folder : NULL, NULL};
  g_autofree char *path = find_label_file(entry->path, stated[0] ? stated : mask_folders, ".png");

  *found = path && g_file_test(path, G_FILE_TEST_EXISTS);
  if (!*found)
    return TRUE;

  g_autoptr(QcTensor) mask = qc_read_png_mask(path, error);
  if (!mask)
    return FALSE;

  const gint64 *dims = qc_tensor_shape(mask)->dims;
  if (!check_proportions(path, "the mask is", (double)dims[1], (double)dims[0], truth, error))
    return FALSE;
  return qc_result_set_mask(qc_results_add(truth, QC_NO_CLASS, 1), mask, error);
}

gboolean
qc_dataset_entry_load_truth(const QcDatasetEntry *entry, QcTask task, int width, int height,
                            QcResults **truth, GError **error)
{
  g_autoptr(QcResults) results = qc_results_new(width, height);
  gboolean found = FALSE;

  *truth = NULL;
  if (task == QC_TASK_CLASSIFY && entry->label != QC_NO_LABEL) {
    qc_result_set_label(qc_results_add(results, entry->label, 1), entry->label_name);
    found = TRUE;
  }
  if (task == QC_TASK_DETECT && !add_boxes(entry, results, &found, error))
    return FALSE;
  if (task == QC_TASK_SEGMENT && !add_mask(entry, results, &found, error))
    return FALSE;

  const GPtrArray *names = task == QC_TASK_DETECT && entry->schema ? entry->schema->names : NULL;
  for (guint i = 0; names && i < qc_results_get_length(results); i++) {
    QcResult *result = qc_results_get(results, i);

    if ((guint)qc_result_get_class_id(result) < names->len)
      qc_result_set_label(result, names->pdata[qc_result_get_class_id(result)]);
  }
  if (found)
    *truth = g_steal_pointer(&results);
  return TRUE;
}

void
qc_label_schema_find_labels_beside(QcLabelSchema *self, const GArray *entries)
{
  for (guint i = 0; i < entries->len && !self->labels_beside; i++) {
    g_autofree char *path = replace_ending(g_array_index(entries, QcDatasetEntry, i).path, ".txt");

    self->labels_beside = g_file_test(path, G_FILE_TEST_IS_REGULAR);
  }
}
