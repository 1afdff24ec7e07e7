#include "data/qc-npy-private.h"

#include "base/qc-data-error.h"
#include "base/qc-file.h"

/* Room for any shape, so that the header can be written last, when the length is known. */
#define HEADER_SIZE 256

struct _QcNpyWriter {
  char *path;
  QcOutput *output;
  QcDType dtype; /* unknown until the first samples come */
  QcShape shape; /* of all that was appended */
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

gboolean
qc_npy_writer_append(QcNpyWriter *self, const QcArray *samples, GError **error)
{
  g_return_val_if_fail(qc_npy_type_code(samples->dtype) && qc_shape_is_static(&samples->shape),
                       FALSE);

  QcShape added = samples->shape.rank > 0 ? samples->shape : (QcShape){1, {1}};
  if (self->dtype == QC_DTYPE_UNKNOWN) {
    self->dtype = samples->dtype;
    self->shape = added;
    self->shape.dims[0] = 0;
  }

  QcShape fitting = self->shape;
  fitting.dims[0] = added.dims[0];
  if (samples->dtype != self->dtype || !qc_shape_equal(&added, &fitting)) {
    g_autofree char *before = qc_shape_to_string(&fitting), *now = qc_shape_to_string(&added);
    return qc_data_invalid(self->path, error, "one array cannot hold samples of %s %s and of %s %s",
                           qc_dtype_name(self->dtype), before, qc_dtype_name(samples->dtype), now);
  }
  if (!qc_output_append(self->output, samples->data,
                        qc_shape_count(&added) * qc_dtype_size(self->dtype), error))
    return FALSE;
  self->shape.dims[0] += added.dims[0];
  return TRUE;
}

gboolean
qc_npy_writer_commit(QcNpyWriter *self, GError **error)
{
  if (self->dtype == QC_DTYPE_UNKNOWN)
    return qc_data_invalid(self->path, error, "was not written: there were no samples");

  g_autoptr(GString) header = g_string_new(QC_NPY_MAGIC);
  const char version_and_length[] = {1, 0, (char)(HEADER_SIZE - 10), 0};
  g_string_append_len(header, version_and_length, sizeof version_and_length);
  g_string_append_printf(header, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                         qc_dtype_size(self->dtype) > 1 ? '<' : '|', qc_npy_type_code(self->dtype));
  for (int axis = 0; axis < self->shape.rank; axis++)
    g_string_append_printf(header, "%" G_GINT64_FORMAT ", ", self->shape.dims[axis]);
  g_string_append(header, "), }");
  g_string_append_printf(header, "%*s\n", (int)(HEADER_SIZE - 1 - header->len), "");
  return qc_output_overwrite(self->output, 0, header->str, header->len, error) &&
         qc_output_commit(self->output, error);
}

void
qc_npy_writer_free(QcNpyWriter *self)
{
  g_clear_pointer(&self->output, qc_output_free);
  g_free(self->path);
  g_free(self);
}
