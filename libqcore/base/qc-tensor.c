#include "base/qc-tensor.h"

#include "base/qc-limits.h"
#include "base/qc-shape.h"
#include "base/qc-tensor-attachment.h"

/**
 * QcTensor:
 *
 * An immutable, dense, row-major array.
 */
struct _QcTensor {
  QcDType dtype;
  QcShape shape;
  GBytes *bytes;
  gpointer attachment;
  GDestroyNotify free_attachment;
};

G_DEFINE_BOXED_TYPE(QcTensor, qc_tensor, qc_tensor_ref, qc_tensor_unref)

static const struct {
  const char *name;
  gsize size;
} dtypes[] = {
    [QC_DTYPE_FLOAT32] = {"float32", 4}, [QC_DTYPE_UINT8] = {"uint8", 1},
    [QC_DTYPE_INT8] = {"int8", 1},       [QC_DTYPE_UINT16] = {"uint16", 2},
    [QC_DTYPE_INT16] = {"int16", 2},     [QC_DTYPE_INT32] = {"int32", 4},
    [QC_DTYPE_INT64] = {"int64", 8},     [QC_DTYPE_BOOL] = {"bool", 1},
    [QC_DTYPE_FLOAT16] = {"float16", 2}, [QC_DTYPE_FLOAT64] = {"float64", 8},
    [QC_DTYPE_UINT32] = {"uint32", 4},   [QC_DTYPE_UINT64] = {"uint64", 8},
};

/**
 * qc_dtype_size:
 * @dtype: a type
 *
 * Returns: the bytes in one element, or 0 for an unknown type
 */
gsize
qc_dtype_size(QcDType dtype)
{
  return (guint)dtype < G_N_ELEMENTS(dtypes) ? dtypes[dtype].size : 0;
}

/**
 * qc_dtype_name:
 * @dtype: a type
 *
 * Returns: NumPy's name for the type, or "unknown"
 */
const char *
qc_dtype_name(QcDType dtype)
{
  return qc_dtype_size(dtype) > 0 ? dtypes[dtype].name : "unknown";
}

/**
 * qc_dtype_from_name:
 * @name: a name that qc_dtype_name() returns
 *
 * Returns: the type, or %QC_DTYPE_UNKNOWN
 */
QcDType
qc_dtype_from_name(const char *name)
{
  for (guint dtype = 0; dtype < G_N_ELEMENTS(dtypes); dtype++)
    if (g_strcmp0(dtypes[dtype].name, name) == 0)
      return dtype;
  return QC_DTYPE_UNKNOWN;
}

static gboolean
measure(QcDType dtype, const QcShape *shape, gsize *size, GError **error)
{
  gint64 count = qc_shape_count(shape);
  gint64 item = qc_dtype_size(dtype);

  if (count >= 0 && item > 0 && count <= QC_MAX_TENSOR_BYTES / item) {
    *size = count * item;
    return TRUE;
  }
  g_autofree char *text = qc_shape_to_string(shape);
  if (count < 0 || item == 0)
    return qc_fail(error, QC_ERROR_INVALID_DATA, "a tensor cannot have type %s and shape %s",
                   qc_dtype_name(dtype), text);
  return qc_fail(error, QC_ERROR_LIMIT, "a %s tensor of shape %s is over the limit of 8 GiB",
                 qc_dtype_name(dtype), text);
}

static QcTensor *
wrap(QcDType dtype, const QcShape *shape, GBytes *bytes)
{
  QcTensor *self = g_atomic_rc_box_new0(QcTensor);

  *self = (QcTensor){.dtype = dtype, .shape = *shape, .bytes = bytes};
  return self;
}

QcTensor *
qc_tensor_alloc(QcDType dtype, const QcShape *shape, GError **error)
{
  gsize size;

  if (!measure(dtype, shape, &size, error))
    return NULL;
  gpointer data = g_try_malloc0(MAX(size, 1));
  if (!data) {
    g_set_error(error, QC_ERROR, QC_ERROR_LIMIT, "no memory for a tensor of %zu bytes", size);
    return NULL;
  }
  return wrap(dtype, shape, g_bytes_new_take(data, size));
}

/**
 * qc_tensor_new:
 * @dtype: the element type
 * @dims: (array length=rank): the sizes, outermost first
 * @rank: the number of axes
 * @bytes: the elements, which are shared unless they are misaligned
 * @error: set when @bytes does not have the size that @dims gives
 *
 * Returns: (transfer full): a tensor
 */
QcTensor *
qc_tensor_new(QcDType dtype, const gint64 *dims, gsize rank, GBytes *bytes, GError **error)
{
  QcShape shape = {.rank = rank};
  gsize size;

  g_return_val_if_fail(bytes != NULL, NULL);
  if (rank > QC_MAX_RANK) {
    g_set_error(error, QC_ERROR, QC_ERROR_LIMIT, "a tensor has %zu axes; the limit is %d", rank,
                QC_MAX_RANK);
    return NULL;
  }
  for (gsize axis = 0; axis < rank; axis++)
    shape.dims[axis] = dims[axis];
  if (!measure(dtype, &shape, &size, error))
    return NULL;
  if (size != g_bytes_get_size(bytes)) {
    g_autofree char *text = qc_shape_to_string(&shape);
    g_set_error(error, QC_ERROR, QC_ERROR_INVALID_DATA,
                "a %s tensor of shape %s takes %zu bytes, not %zu", qc_dtype_name(dtype), text,
                size, g_bytes_get_size(bytes));
    return NULL;
  }

  gconstpointer data = g_bytes_get_data(bytes, NULL);
  if (size > 0 && (guintptr)data % qc_dtype_size(dtype) == 0)
    return wrap(dtype, &shape, g_bytes_ref(bytes));

  QcTensor *copy = qc_tensor_alloc(dtype, &shape, error);
  if (copy && size > 0)
    memcpy(qc_tensor_array(copy).data, data, size);
  return copy;
}

/**
 * qc_tensor_ref:
 * @self: a tensor
 *
 * Returns: (transfer full): @self
 */
QcTensor *
qc_tensor_ref(QcTensor *self)
{
  return g_atomic_rc_box_acquire(self);
}

void
qc_tensor_attach(QcTensor *self, gpointer attachment, GDestroyNotify free_attachment)
{
  if (self->attachment)
    self->free_attachment(self->attachment);
  self->attachment = attachment;
  self->free_attachment = free_attachment;
}

gpointer
qc_tensor_get_attachment(const QcTensor *self)
{
  return self->attachment;
}

static void
clear_tensor(gpointer data)
{
  qc_tensor_attach(data, NULL, NULL);
  g_bytes_unref(((QcTensor *)data)->bytes);
}

void
qc_tensor_unref(QcTensor *self)
{
  g_atomic_rc_box_release_full(self, clear_tensor);
}

QcDType
qc_tensor_get_dtype(const QcTensor *self)
{
  return self->dtype;
}

/**
 * qc_tensor_get_dims:
 * @self: a tensor
 * @rank: (out): the number of axes
 *
 * Returns: (array length=rank) (transfer none): the sizes, outermost first
 */
const gint64 *
qc_tensor_get_dims(const QcTensor *self, gsize *rank)
{
  *rank = self->shape.rank;
  return self->shape.dims;
}

/**
 * qc_tensor_get_bytes:
 * @self: a tensor
 *
 * Returns: (transfer none): the elements
 */
GBytes *
qc_tensor_get_bytes(const QcTensor *self)
{
  return self->bytes;
}

const QcShape *
qc_tensor_shape(const QcTensor *tensor)
{
  return &tensor->shape;
}

QcArray
qc_tensor_array(const QcTensor *tensor)
{
  return (QcArray){tensor->dtype, tensor->shape, (gpointer)g_bytes_get_data(tensor->bytes, NULL)};
}
