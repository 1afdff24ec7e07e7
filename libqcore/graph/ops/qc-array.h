/* Loops over dense arrays of any element type. */
#pragma once

#include "base/qc-isa.h"
#include "base/qc-shape.h"

gboolean qc_dtype_is_float(QcDType dtype);

/* As ONNX's Cast: floats are truncated, and integers wrap. Float16 can only be read. */
void qc_convert(gpointer to, QcDType to_dtype, gconstpointer from, QcDType from_dtype,
                gint64 count);
QcTensor *qc_array_convert(const QcArray *array, QcDType dtype, GError **error);

/* Repeats one element of `size` bytes. */
void qc_fill(gpointer to, gconstpointer element, gsize size, gint64 count);

static inline gpointer
qc_array_at(const QcArray *array, gint64 index)
{
  return (char *)array->data + index * (gint64)qc_dtype_size(array->dtype);
}

/* One element of any type. A double holds integers up to 2^53 exactly. */
static inline double
qc_array_get(const QcArray *array, gint64 index)
{
  double number;

  if (array->dtype == QC_DTYPE_FLOAT32)
    return ((const float *)array->data)[index];
  qc_convert(&number, QC_DTYPE_FLOAT64, qc_array_at(array, index), array->dtype, 1);
  return number;
}

static inline void
qc_array_set(const QcArray *array, gint64 index, double number)
{
  if (array->dtype == QC_DTYPE_FLOAT32)
    ((float *)array->data)[index] = (float)number;
  else
    qc_convert(qc_array_at(array, index), array->dtype, &number, QC_DTYPE_FLOAT64, 1);
}

/* Zeroed working memory, whose size a file may decide. Free it with g_free(). */
gpointer qc_scratch_alloc(gint64 count, gsize size, GError **error);
#define qc_scratch_new(Type, count, error) ((Type *)qc_scratch_alloc(count, sizeof(Type), error))

/* An array seen as three axes: those before a range, the range, and those after it. */
typedef struct {
  gint64 outer, size, inner;
} QcSpan;

QcSpan qc_shape_span(const QcShape *shape, int first, int end);

/* Strides in elements, for `rank` axes aligned at the end; 0 along those that broadcast. */
void qc_shape_strides(const QcShape *shape, int rank, gint64 *strides);

#define QC_WALK_ARRAYS 3

typedef struct {
  gint64 size;
  gint64 strides[QC_WALK_ARRAYS]; /* in elements */
} QcWalkAxis;

/* Iterates over several arrays together, a plane of rows and columns at a time. Axes that are
 * contiguous in all of them are joined. Start from zeros, and add the axes outermost first:
 *
 *     for (qc_walk_start(&walk); !walk.done; qc_walk_next(&walk)) */
typedef struct {
  QcWalkAxis rows, columns;
  gint64 offsets[QC_WALK_ARRAYS]; /* of the plane */
  gboolean done;
  int rank;
  QcWalkAxis axes[2 * QC_MAX_RANK];
  gint64 position[2 * QC_MAX_RANK];
} QcWalk;

void qc_walk_add(QcWalk *walk, QcWalkAxis axis);
void qc_walk_start(QcWalk *walk);
void qc_walk_next(QcWalk *walk);

/* Fills `to` in order, with the elements of `from` that the walk's first array visits. */
void qc_walk_gather(QcWalk *walk, const QcArray *to, gconstpointer from);

/* Output axis i is input axis perm[i]. Only the shape of `from` counts. */
void qc_array_transpose(const QcArray *to, const QcArray *from, const int *perm);
