#include "data/qc-annotations.h"

#include "base/qc-data-error.h"
#include "base/qc-error.h"
#include "base/qc-text-lines.h"

#include <math.h>

#define BOX_VALUES 5
#define LEAST_POLYGON_VALUES 7
#define MAX_OBJECTS 100000
/* Labelling tools let boxes reach a little past the edge. Pixels reach much further. */
#define SLACK 0.1

static gboolean
parse_numbers(const char *line, GArray *numbers, GError **error)
{
  g_auto(GStrv) words = g_strsplit_set(line, " \t", -1);

  for (char **word = words; *word; word++) {
    double number;

    if (!**word)
      continue;
    if (!qc_label_parse_number(*word, &number) || !isfinite(number))
      return qc_fail(
          error, QC_ERROR_INVALID_DATA,
          "'%s' is not a number; write a class and fractions such as 0.25, with spaces between",
          *word);
    g_array_append_val(numbers, number);
  }
  return TRUE;
}

static gboolean
check_class(double class_id, const QcLabelSchema *schema, GError **error)
{
  if (class_id < 0 || class_id > G_MAXINT || class_id != floor(class_id))
    return qc_fail(error, QC_ERROR_INVALID_DATA, "the class %g is not a whole number from 0",
                   class_id);
  if (schema && schema->n_classes > 0 && class_id >= schema->n_classes)
    return qc_fail(error, QC_ERROR_INVALID_DATA, "the class is %g, but the dataset's are 0 to %u",
                   class_id, schema->n_classes - 1);
  return TRUE;
}

/* In fractions of the image. `values` starts with the class. */
static gboolean
read_box(const double *values, guint count, const QcLabelSchema *schema, QcBox *box, GError **error)
{
  guint keypoint_values = schema ? schema->n_keypoint_values : 0;
  gboolean is_box = count == BOX_VALUES || count == BOX_VALUES + keypoint_values;

  if (!is_box && (keypoint_values > 0 || count < LEAST_POLYGON_VALUES || count % 2 == 0))
    return qc_fail(error, QC_ERROR_INVALID_DATA,
                   "it has %u numbers; a box has 5, a polygon a class and 3 or more points, and "
                   "keypoints need kpt_shape in data.yaml",
                   count);
  for (guint i = 1; i < (is_box ? BOX_VALUES : count); i++)
    if (values[i] < -SLACK || values[i] > 1 + SLACK)
      return qc_fail(error, QC_ERROR_INVALID_DATA, "%g is not a fraction of the image's size",
                     values[i]);
  if (is_box) {
    if (values[3] < 0 || values[4] < 0)
      return qc_fail(error, QC_ERROR_INVALID_DATA, "the box's size is negative");
    *box = (QcBox){values[1] - values[3] / 2, values[2] - values[4] / 2, values[1] + values[3] / 2,
                   values[2] + values[4] / 2};
    return TRUE;
  }
  *box = (QcBox){values[1], values[2], values[1], values[2]};
  for (guint i = 3; i < count; i += 2)
    *box = (QcBox){fmin(box->left, values[i]), fmin(box->top, values[i + 1]),
                   fmax(box->right, values[i]), fmax(box->bottom, values[i + 1])};
  return TRUE;
}

static gboolean
read_line(const char *line, const QcLabelSchema *schema, QcResults *truth, GError **error)
{
  g_autoptr(GArray) numbers = g_array_new(FALSE, FALSE, sizeof(double));
  int width, height;
  QcBox box;

  if (qc_results_get_length(truth) >= MAX_OBJECTS)
    return qc_fail(error, QC_ERROR_LIMIT, "it is over the limit of %d objects", MAX_OBJECTS);
  if (!parse_numbers(line, numbers, error))
    return FALSE;

  const double *values = (const double *)numbers->data;
  if (!check_class(values[0], schema, error) ||
      !read_box(values, numbers->len, schema, &box, error))
    return FALSE;
  qc_results_get_size(truth, &width, &height);
  qc_result_set_box(qc_results_add(truth, (int)values[0], 1), box.left * width, box.top * height,
                    (box.right - box.left) * width, (box.bottom - box.top) * height);
  return TRUE;
}

gboolean
qc_read_yolo_labels(const char *path, const QcLabelSchema *schema, QcResults *truth, GError **error)
{
  if (!g_file_test(path, G_FILE_TEST_IS_REGULAR))
    return qc_data_invalid(path, error, "is not a regular file");

  g_auto(GStrv) lines = qc_text_read_lines(path, "not a list of labels", error);
  g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
  if (!lines)
    return FALSE;
  for (guint i = 0; lines[i]; i++) {
    const char *line = g_strchug(lines[i]);

    /* Ultralytics drops repeated lines too. */
    if (!*line || *line == '#' || !g_hash_table_add(seen, lines[i]))
      continue;
    if (!read_line(line, schema, truth, error)) {
      g_autofree char *name = g_filename_display_name(path);

      g_prefix_error(error, "%s: line %u: ", name, i + 1);
      return FALSE;
    }
  }
  return TRUE;
}
