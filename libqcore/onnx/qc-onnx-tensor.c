/* A file's tensors: raw, listed by type, or in a file beside the model. */
#include "onnx/qc-onnx-private.h"

#include "base/qc-file.h"

#include <errno.h>
#include <glib/gstdio.h>
#include <stdlib.h>

/* A pipe would wait for a writer. */
static FILE *
open_regular(const char *path, guint64 *size, GError **error)
{
  GStatBuf status = {0};
  gboolean special = g_stat(path, &status) == 0 && !S_ISREG(status.st_mode);
  FILE *file = special ? NULL : g_fopen(path, "rbe");
  int code = special ? EINVAL : errno;

  *size = status.st_size;
  if (!file)
    g_set_error(error, G_FILE_ERROR, g_file_error_from_errno(code), "cannot be read: %s",
                special ? "it is not a regular file" : g_strerror(code));
  return file;
}

static const char *
find_entry(const QcOnnx__Tensor *message, const char *key, const char *fallback)
{
  for (gsize i = 0; i < message->n_external; i++)
    if (strcmp(message->external[i]->key, key) == 0)
      return message->external[i]->value;
  return fallback;
}

static QcTensor *
read_range(const QcOnnx__Tensor *message, const QcShape *shape, FILE *file, guint64 available,
           GError **error)
{
  guint64 offset, length, item = qc_dtype_size(message->dtype), count = qc_shape_count(shape);
  const char *stated = find_entry(message, "length", NULL);

  if (g_ascii_string_to_unsigned(find_entry(message, "offset", "0"), 10, 0, available, &offset,
                                 NULL) &&
      count <= (available - offset) / item &&
      (!stated ||
       g_ascii_string_to_unsigned(stated, 10, count * item, count * item, &length, NULL))) {
    g_autoptr(QcTensor) tensor = qc_tensor_alloc(message->dtype, shape, error);
    if (!tensor || (fseeko(file, (goffset)offset, SEEK_SET) == 0 &&
                    fread(qc_tensor_array(tensor).data, item, count, file) == count))
      return g_steal_pointer(&tensor);
  }
  g_set_error(error, QC_ERROR, QC_ERROR_INVALID_MODEL, "is cut short, or belongs to another model");
  return NULL;
}

static QcTensor *
read_external(const QcOnnx__Tensor *message, const QcShape *shape, const char *model_path,
              GHashTable *files, GError **error)
{
  const char *location = find_entry(message, "location", "");
  g_autofree char *path = qc_file_find_beside(model_path, location);
  guint64 size;
  FILE *file = path ? open_regular(path, &size, error) : NULL;
  QcTensor *tensor = NULL;

  if (!path)
    g_set_error(error, QC_ERROR, QC_ERROR_INVALID_MODEL, "lies outside the model's folder");
  if (file) {
    tensor = read_range(message, shape, file, size, error);
    fclose(file);
    g_hash_table_add(files, g_steal_pointer(&path));
  }
  if (!tensor)
    g_prefix_error(error, "its data file '%s' ", location);
  return tensor;
}

/* The parser allocated the array with malloc(), and skips it once it is NULL. */
#define STEAL(array, count)                                                  \
  g_bytes_new_with_free_func(array, (count) * sizeof *(array), free, array); \
  (array) = NULL;                                                            \
  (count) = 0

static GBytes *
take_elements(QcOnnx__Tensor *message, QcDType *listed_as)
{
  GBytes *bytes;

  *listed_as = message->dtype;
  if (message->raw.len > 0) {
    bytes = STEAL(message->raw.data, message->raw.len);
  } else if (message->dtype == QC_DTYPE_FLOAT32) {
    bytes = STEAL(message->floats, message->n_floats);
  } else if (message->dtype == QC_DTYPE_FLOAT64) {
    bytes = STEAL(message->doubles, message->n_doubles);
  } else if (message->dtype == QC_DTYPE_INT64) {
    bytes = STEAL(message->int64s, message->n_int64s);
  } else if (message->dtype == QC_DTYPE_UINT32 || message->dtype == QC_DTYPE_UINT64) {
    bytes = STEAL(message->uint64s, message->n_uint64s);
    *listed_as = QC_DTYPE_UINT64;
  } else {
    bytes = STEAL(message->int32s, message->n_int32s);
    *listed_as = QC_DTYPE_INT32;
  }
  return bytes;
}

static QcTensor *
read_internal(QcOnnx__Tensor *message, const QcShape *shape, GError **error)
{
  QcDType dtype = message->dtype, listed_as;
  g_autoptr(GBytes) bytes = take_elements(message, &listed_as);
  g_autoptr(QcTensor) listed = qc_tensor_new(listed_as, shape->dims, shape->rank, bytes, error);

  if (!listed || listed_as == dtype)
    return g_steal_pointer(&listed);

  /* Float16 is listed by its bits. */
  QcTensor *tensor = qc_tensor_alloc(dtype, shape, error);
  if (tensor)
    qc_convert(qc_tensor_array(tensor).data, dtype == QC_DTYPE_FLOAT16 ? QC_DTYPE_UINT16 : dtype,
               qc_tensor_array(listed).data, listed_as, qc_shape_count(shape));
  return tensor;
}

static gboolean
read_shape(const QcOnnx__Tensor *message, QcShape *shape, GError **error)
{
  if (qc_dtype_size(message->dtype) == 0)
    return qc_unsupported(error, "ONNX element type %d is not supported", message->dtype);
  if (message->n_dims > QC_MAX_RANK)
    return qc_unsupported(error, "it has %zu axes; the limit is %d", message->n_dims, QC_MAX_RANK);
  for (gsize axis = 0; axis < message->n_dims; axis++) {
    if (message->dims[axis] < 0 || message->dims[axis] > QC_MAX_SIZE)
      return qc_invalid(error, "a size cannot be %" G_GINT64_FORMAT, message->dims[axis]);
    shape->dims[shape->rank++] = message->dims[axis];
  }
  return TRUE;
}

QcTensor *
qc_onnx_take_tensor(QcOnnx__Tensor *message, const char *model_path, GHashTable *files,
                    GError **error)
{
  QcShape shape = {0};

  if (!read_shape(message, &shape, error))
    return NULL;
  return message->is_external ? read_external(message, &shape, model_path, files, error)
                              : read_internal(message, &shape, error);
}
