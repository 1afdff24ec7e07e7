#include "base/qc-shape.h"

#include "base/qc-error.h"

gboolean
qc_shape_is_static(const QcShape *shape)
{
  return qc_shape_count(shape) != QC_DYNAMIC;
}

gboolean
qc_shape_equal(const QcShape *a, const QcShape *b)
{
  return a->rank == b->rank && memcmp(a->dims, b->dims, MAX(a->rank, 0) * sizeof(gint64)) == 0;
}

gint64
qc_shape_count(const QcShape *shape)
{
  if (shape->rank < 0)
    return QC_DYNAMIC;
  for (int axis = 0; axis < shape->rank; axis++)
    if (shape->dims[axis] < 0)
      return QC_DYNAMIC;
  return qc_shape_product(shape, 0, shape->rank);
}

gint64
qc_shape_product(const QcShape *shape, int first, int end)
{
  gint64 product = 1;

  for (int axis = first; axis < end; axis++)
    if (__builtin_mul_overflow(product, shape->dims[axis], &product))
      return G_MAXINT64;
  return product;
}

char *
qc_shape_to_string(const QcShape *shape)
{
  if (shape->rank <= 0)
    return g_strdup(shape->rank == 0 ? "scalar" : "unknown");

  GString *text = g_string_new(NULL);
  for (int axis = 0; axis < shape->rank; axis++) {
    if (axis > 0)
      g_string_append_c(text, 'x');
    if (shape->dims[axis] < 0)
      g_string_append_c(text, '?');
    else
      g_string_append_printf(text, "%" G_GINT64_FORMAT, shape->dims[axis]);
  }
  return g_string_free(text, FALSE);
}

gboolean
qc_shape_parse(QcShape *shape, const char *text, GError **error)
{
  g_auto(GStrv) sizes = g_strsplit_set(text, "xX", -1);
  guint rank = g_strv_length(sizes);
  gboolean valid = rank >= 1 && rank <= QC_MAX_RANK;

  for (guint axis = 0; valid && axis < rank; axis++)
    valid = g_ascii_string_to_signed(g_strstrip(sizes[axis]), 10, 1, G_MAXINT32, &shape->dims[axis],
                                     NULL);
  if (!valid)
    return qc_fail(error, QC_ERROR_INVALID_OPTION,
                   "'%s' is not a shape; write positive sizes such as 1x3x224x224", text);
  shape->rank = rank;
  return TRUE;
}
