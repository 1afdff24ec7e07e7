#include "data/qc-npy-private.h"

#include "base/qc-data-error.h"
#include "base/qc-file.h"

/* Room for any shape, so that the header can be written last, when the length is known. */
#define HEADER_SIZE 256

struct _QcNpyWriter {
  char *path;
  QcOutput *output;
  QcDType dtype; /* unknown until the first samples come */
  QcShape first; /* of what was appended first */
  gint64 n_appended;
  gboolean allows_ragged;
  /* Once the appended arrays differ in size along one axis: that axis, and each one's size. */
  int axis;
  GArray *counts;
};

QcNpyWriter *
qc_npy_writer_open(const char *path, GError **error)
{
  static const char room[HEADER_SIZE];
  g_autoptr(QcNpyWriter) self = g_new0(QcNpyWriter, 1);

  self->path = g_strdup(path);
  self->output = qc_output_open(path, error);
  if (!self->output || !qc_output_append(self->output, room, sizeof room, error))
    return NULL;
  return g_steal_pointer(&self);
}

void
qc_npy_writer_allow_ragged(QcNpyWriter *self)
{
  self->allows_ragged = TRUE;
}

/* The axis along which arrays of these shapes can follow each other in the file, or -1. Besides
 * axis 0, that is axis 1 of lists such as 1xKx4 boxes. */
static int
find_joining_axis(const QcShape *first, QcShape added)
{
  gboolean is_list = added.rank > 1 && added.rank <= 3 && added.dims[0] == 1 && first->dims[0] == 1;
  int axis = is_list ? 1 : 0;

  added.dims[axis] = first->dims[axis];
  return qc_shape_equal(&added, first) ? axis : -1;
}

gboolean
qc_npy_writer_append(QcNpyWriter *self, const QcArray *samples, GError **error)
{
  g_return_val_if_fail(qc_npy_type_code(samples->dtype) && qc_shape_is_static(&samples->shape),
                       FALSE);

  QcShape added = samples->shape.rank > 0 ? samples->shape : (QcShape){1, {1}};
  if (self->dtype == QC_DTYPE_UNKNOWN) {
    self->dtype = samples->dtype;
    self->first = added;
  }

  gboolean differs = !qc_shape_equal(&added, &self->first);
  int axis = differs ? find_joining_axis(&self->first, added) : self->axis;
  if (samples->dtype != self->dtype || axis < 0 || (axis > 0 && !self->allows_ragged) ||
      (self->counts && axis != self->axis)) {
    g_autofree char *before = qc_shape_to_string(&self->first), *now = qc_shape_to_string(&added);
    return qc_data_invalid(self->path, error, "one array cannot hold samples of %s %s and of %s %s",
                           qc_dtype_name(self->dtype), before, qc_dtype_name(samples->dtype), now);
  }
  if (!qc_output_append(self->output, samples->data,
                        qc_shape_count(&added) * qc_dtype_size(self->dtype), error))
    return FALSE;
  if (differs && !self->counts) {
    self->axis = axis;
    self->counts = g_array_new(FALSE, FALSE, sizeof(gint64));
    for (gint64 i = 0; i < self->n_appended; i++)
      g_array_append_val(self->counts, self->first.dims[axis]);
  }
  if (self->counts)
    g_array_append_val(self->counts, added.dims[axis]);
  self->n_appended++;
  return TRUE;
}

static QcShape
measure_whole(const QcNpyWriter *self)
{
  QcShape shape = self->first;

  shape.dims[self->axis] *= self->counts ? 0 : self->n_appended;
  for (guint i = 0; self->counts && i < self->counts->len; i++)
    shape.dims[self->axis] += g_array_index(self->counts, gint64, i);
  return shape;
}

/* Without NAME.counts.npy, nothing would tell which rows of NAME.npy belong to which sample. */
static gboolean
write_counts(const QcNpyWriter *self, GError **error)
{
  gsize length = strlen(self->path) - (g_str_has_suffix(self->path, ".npy") ? strlen(".npy") : 0);
  g_autofree char *path = g_strdup_printf("%.*s.counts.npy", (int)length, self->path);
  g_autoptr(QcNpyWriter) writer = qc_npy_writer_open(path, error);
  QcArray counts = {QC_DTYPE_INT64, {1, {self->counts->len}}, self->counts->data};

  return writer && qc_npy_writer_append(writer, &counts, error) &&
         qc_npy_writer_commit(writer, error);
}

gboolean
qc_npy_writer_commit(QcNpyWriter *self, GError **error)
{
  if (self->dtype == QC_DTYPE_UNKNOWN)
    return qc_data_invalid(self->path, error, "was not written: there were no samples");
  if (self->counts && self->allows_ragged && !write_counts(self, error))
    return FALSE;

  QcShape shape = measure_whole(self);
  g_autoptr(GString) header = g_string_new(QC_NPY_MAGIC);
  const char version_and_length[] = {1, 0, (char)(HEADER_SIZE - 10), 0};
  g_string_append_len(header, version_and_length, sizeof version_and_length);
  g_string_append_printf(header, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                         qc_dtype_size(self->dtype) > 1 ? '<' : '|', qc_npy_type_code(self->dtype));
  for (int axis = 0; axis < shape.rank; axis++)
    g_string_append_printf(header, "%" G_GINT64_FORMAT ", ", shape.dims[axis]);
  g_string_append(header, "), }");
  g_string_append_printf(header, "%*s\n", (int)(HEADER_SIZE - 1 - header->len), "");
  return qc_output_overwrite(self->output, 0, header->str, header->len, error) &&
         qc_output_commit(self->output, error);
}

void
qc_npy_writer_free(QcNpyWriter *self)
{
  g_clear_pointer(&self->output, qc_output_free);
  g_clear_pointer(&self->counts, g_array_unref);
  g_free(self->path);
  g_free(self);
}
