/* A file's tensors: raw, listed by type, or in a file beside the model. */
#include "onnx/qc-onnx-private.h"

#include <errno.h>
#include <glib/gstdio.h>
#include <stdlib.h>

GMappedFile *
qc_onnx_map_file(const char *path, GError **error)
{
  GStatBuf status;
  int code = g_stat(path, &status) == 0 ? 0 : errno;

  if (code == 0 && S_ISREG(status.st_mode))
    return g_mapped_file_new(path, FALSE, error);
  g_set_error(error, G_FILE_ERROR, g_file_error_from_errno(code ? code : EINVAL),
              "cannot be read: %s",
              code                      ? g_strerror(code)
              : S_ISDIR(status.st_mode) ? "it is a folder"
                                        : "it is not a regular file");
  return NULL;
}

static gboolean
is_inside(const char *path, const char *folder)
{
  gsize length = folder ? strlen(folder) : 0;

  return length > 0 && strncmp(path, folder, length) == 0 &&
         (G_IS_DIR_SEPARATOR(path[length]) || G_IS_DIR_SEPARATOR(folder[length - 1]));
}

/* Where the model is a link, as in a download cache, its data may lie beside the link's target. */
static GMappedFile *
open_beside(const char *model_path, const char *location, GError **error)
{
  g_autofree char *folder = g_path_get_dirname(model_path);
  g_autofree char *path = g_build_filename(folder, location, NULL);
  g_autofree char *real_path = realpath(path, NULL), *real_folder = realpath(folder, NULL);
  g_autofree char *real_model = realpath(model_path, NULL);
  g_autofree char *target_folder = real_model ? g_path_get_dirname(real_model) : NULL;

  if (g_path_is_absolute(location) ||
      (real_path && !is_inside(real_path, real_folder) && !is_inside(real_path, target_folder))) {
    g_set_error(error, QC_ERROR, QC_ERROR_INVALID_MODEL, "lies outside the model's folder");
    return NULL;
  }
  return qc_onnx_map_file(real_path ? real_path : path, error);
}

static const char *
find_entry(const QcOnnx__Tensor *message, const char *key, const char *fallback)
{
  for (gsize i = 0; i < message->n_external; i++)
    if (strcmp(message->external[i]->key, key) == 0)
      return message->external[i]->value;
  return fallback;
}

/* The elements are copied, so that the file may change or go once the model is read. */
static QcTensor *
copy_range(const QcOnnx__Tensor *message, const QcShape *shape, GMappedFile *file, GError **error)
{
  guint64 offset, length, available = g_mapped_file_get_length(file);
  guint64 item = qc_dtype_size(message->dtype), count = qc_shape_count(shape);
  const char *stated = find_entry(message, "length", NULL);

  if (!g_ascii_string_to_unsigned(find_entry(message, "offset", "0"), 10, 0, available, &offset,
                                  NULL) ||
      count > (available - offset) / item ||
      (stated &&
       !g_ascii_string_to_unsigned(stated, 10, count * item, count * item, &length, NULL))) {
    g_set_error(error, QC_ERROR, QC_ERROR_INVALID_MODEL,
                "is cut short, or belongs to another model");
    return NULL;
  }
  QcTensor *tensor = qc_tensor_alloc(message->dtype, shape, error);
  if (tensor && count > 0)
    memcpy(qc_tensor_array(tensor).data, g_mapped_file_get_contents(file) + offset, count * item);
  return tensor;
}

static QcTensor *
read_external(const QcOnnx__Tensor *message, const QcShape *shape, const char *model_path,
              GHashTable *files, GError **error)
{
  const char *location = find_entry(message, "location", "");
  GMappedFile *file = g_hash_table_lookup(files, location);

  if (!file && (file = open_beside(model_path, location, error)))
    g_hash_table_insert(files, g_strdup(location), file);

  QcTensor *tensor = file ? copy_range(message, shape, file, error) : NULL;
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
