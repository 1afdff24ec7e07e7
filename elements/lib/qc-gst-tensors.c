#include "qc-gst-tensors.h"

#include "base/qc-error.h"
#include "base/qc-shape.h"

/* NNStreamer has no bool, so `types` calls it uint8, and this field then has the exact types. */
#define EXACT_TYPES "qcore-types"

/* Caps list the innermost axis first. */
static void
append_dimensions(GString *text, const QcShape *shape)
{
  if (shape->rank == 0)
    g_string_append_c(text, '1');
  for (int axis = shape->rank - 1; axis >= 0; axis--)
    g_string_append_printf(text, "%" G_GINT64_FORMAT "%s", shape->dims[axis], axis ? ":" : "");
}

static GstCaps *
new_caps(const QcDType *dtypes, const QcShape *shapes, gsize n_tensors)
{
  g_autoptr(GString) types = g_string_new(NULL);
  g_autoptr(GString) exact_types = g_string_new(NULL);
  g_autoptr(GString) dimensions = g_string_new(NULL);
  for (gsize i = 0; i < n_tensors; i++) {
    if (i > 0) {
      g_string_append_c(types, ',');
      g_string_append_c(exact_types, ',');
      g_string_append_c(dimensions, ',');
    }
    g_string_append(types, qc_dtype_name(dtypes[i] == QC_DTYPE_BOOL ? QC_DTYPE_UINT8 : dtypes[i]));
    g_string_append(exact_types, qc_dtype_name(dtypes[i]));
    append_dimensions(dimensions, &shapes[i]);
  }

  GstCaps *caps = gst_caps_new_simple("other/tensors", "format", G_TYPE_STRING, "static",
                                      "num_tensors", G_TYPE_INT, (int)n_tensors, "types",
                                      G_TYPE_STRING, types->str, "dimensions", G_TYPE_STRING,
                                      dimensions->str, "framerate", GST_TYPE_FRACTION, 0, 1, NULL);
  if (!g_string_equal(types, exact_types))
    gst_caps_set_simple(caps, EXACT_TYPES, G_TYPE_STRING, exact_types->str, NULL);
  return caps;
}

/**
 * qc_gst_caps_new_tensors:
 * @tensors: (array length=n_tensors): the tensors of one buffer
 * @n_tensors: from 1 to %QC_GST_MAX_TENSORS
 *
 * Returns: (transfer full): fixed caps that give their types and shapes
 */
GstCaps *
qc_gst_caps_new_tensors(QcTensor **tensors, gsize n_tensors)
{
  g_return_val_if_fail(n_tensors >= 1 && n_tensors <= QC_GST_MAX_TENSORS, NULL);

  QcDType dtypes[QC_GST_MAX_TENSORS];
  QcShape shapes[QC_GST_MAX_TENSORS];
  for (gsize i = 0; i < n_tensors; i++) {
    dtypes[i] = qc_tensor_get_dtype(tensors[i]);
    shapes[i] = *qc_tensor_shape(tensors[i]);
  }
  return new_caps(dtypes, shapes, n_tensors);
}

/**
 * qc_gst_caps_new_tensor_info:
 * @info: the type and shape of a tensor, with no free size
 *
 * Returns: (transfer full): fixed caps for buffers that each hold one such tensor
 */
GstCaps *
qc_gst_caps_new_tensor_info(const QcTensorInfo *info)
{
  QcDType dtype = qc_tensor_info_get_dtype(info);
  gsize rank;
  const gint64 *dims = qc_tensor_info_get_dims(info, &rank);
  QcShape shape = {.rank = rank};

  for (gsize axis = 0; axis < rank; axis++)
    shape.dims[axis] = dims[axis];
  return new_caps(&dtype, &shape, 1);
}

/**
 * qc_gst_buffer_new_tensors:
 * @tensors: (array length=n_tensors): the tensors
 * @n_tensors: from 1 to %QC_GST_MAX_TENSORS
 *
 * Returns: (transfer full): a buffer that shares their bytes, in one memory each
 */
GstBuffer *
qc_gst_buffer_new_tensors(QcTensor **tensors, gsize n_tensors)
{
  g_return_val_if_fail(n_tensors >= 1 && n_tensors <= QC_GST_MAX_TENSORS, NULL);

  GstBuffer *buffer = gst_buffer_new();
  for (gsize i = 0; i < n_tensors; i++) {
    GBytes *bytes = qc_tensor_get_bytes(tensors[i]);
    if (g_bytes_get_size(bytes) > 0)
      buffer = gst_buffer_append(buffer, gst_buffer_new_wrapped_bytes(bytes));
    else
      gst_buffer_append_memory(buffer, gst_allocator_alloc(NULL, 0, NULL));
  }
  return buffer;
}

/* The entries of a field, one per tensor. A lone number that was given no type is an int. */
static GStrv
split_field(const GstStructure *fields, const char *name)
{
  const char *text = gst_structure_get_string(fields, name);
  int number;
  g_autofree char *digits =
      gst_structure_get_int(fields, name, &number) ? g_strdup_printf("%d", number) : g_strdup("");

  return g_strsplit_set(text ? text : digits, ",.", -1);
}

static gboolean
parse_dimensions(QcShape *shape, const char *text)
{
  g_auto(GStrv) sizes = g_strsplit(text, ":", -1);
  guint rank = g_strv_length(sizes);

  /* NNStreamer may pad with outer axes of 1. */
  while (rank > QC_MAX_RANK && g_str_equal(sizes[rank - 1], "1"))
    rank--;
  if (rank == 0 || rank > QC_MAX_RANK)
    return FALSE;
  shape->rank = rank;
  for (guint i = 0; i < rank; i++)
    if (!g_ascii_string_to_signed(g_strstrip(sizes[i]), 10, 0, G_MAXINT32,
                                  &shape->dims[rank - 1 - i], NULL))
      return FALSE;
  return TRUE;
}

typedef struct {
  GstBuffer *buffer;
  GstMapInfo info;
} Mapping;

static void
unmap(gpointer data)
{
  Mapping *mapping = data;

  gst_buffer_unmap(mapping->buffer, &mapping->info);
  gst_buffer_unref(mapping->buffer);
  g_free(mapping);
}

/**
 * qc_gst_buffer_get_bytes:
 * @buffer: a buffer
 * @offset: where to start
 * @size: how many bytes
 * @error: set when @buffer is too short or cannot be mapped
 *
 * Returns: (transfer full): the bytes, not copied if they lie in one memory
 */
GBytes *
qc_gst_buffer_get_bytes(GstBuffer *buffer, gsize offset, gsize size, GError **error)
{
  gsize total = gst_buffer_get_size(buffer);

  if (offset > total || size > total - offset) {
    g_set_error(error, QC_ERROR, QC_ERROR_INVALID_DATA,
                "a buffer of %zu bytes is smaller than its caps say", total);
    return NULL;
  }
  if (size == 0)
    return g_bytes_new(NULL, 0);

  g_autoptr(GstBuffer) region =
      gst_buffer_copy_region(buffer, GST_BUFFER_COPY_MEMORY, offset, size);
  g_autofree Mapping *mapping = g_new(Mapping, 1);
  if (!region || !gst_buffer_map(region, &mapping->info, GST_MAP_READ)) {
    g_set_error(error, QC_ERROR, QC_ERROR_FAILED, "a buffer's memory cannot be read");
    return NULL;
  }
  mapping->buffer = g_steal_pointer(&region);
  gconstpointer data = mapping->info.data;
  return g_bytes_new_with_free_func(data, size, unmap, g_steal_pointer(&mapping));
}

static QcTensor *
read_tensor(GstBuffer *buffer, gsize *offset, const char *type, const char *dimensions,
            GError **error)
{
  QcDType dtype = qc_dtype_from_name(type);
  QcShape shape;
  gsize size;

  if (dtype == QC_DTYPE_UNKNOWN || !parse_dimensions(&shape, dimensions) ||
      !g_size_checked_mul(&size, qc_shape_count(&shape), qc_dtype_size(dtype))) {
    g_set_error(error, QC_ERROR, QC_ERROR_INVALID_DATA,
                "a tensor cannot have type '%s' and dimensions '%s'", type, dimensions);
    return NULL;
  }
  g_autoptr(GBytes) bytes = qc_gst_buffer_get_bytes(buffer, *offset, size, error);
  *offset += size;
  return bytes ? qc_tensor_new(dtype, shape.dims, shape.rank, bytes, error) : NULL;
}

/**
 * qc_gst_buffer_get_tensors:
 * @buffer: a buffer of a tensor stream
 * @caps: (nullable): the stream's caps
 * @error: set when @caps are incomplete, or do not describe @buffer
 *
 * Returns: (transfer container) (element-type QcTensor): the tensors, which share the buffer's
 *   memory; the array owns them
 */
GPtrArray *
qc_gst_buffer_get_tensors(GstBuffer *buffer, const GstCaps *caps, GError **error)
{
  const GstStructure *fields =
      caps && gst_caps_is_fixed(caps) ? gst_caps_get_structure(caps, 0) : NULL;
  gboolean exact = fields && gst_structure_has_field(fields, EXACT_TYPES);
  g_auto(GStrv) types = fields ? split_field(fields, exact ? EXACT_TYPES : "types") : NULL;
  g_auto(GStrv) dimensions = fields ? split_field(fields, "dimensions") : NULL;
  g_autoptr(GPtrArray) tensors = g_ptr_array_new_with_free_func((GDestroyNotify)qc_tensor_unref);
  gsize offset = 0;

  if (!fields || !types[0] || g_strv_length(types) != g_strv_length(dimensions)) {
    g_set_error(error, QC_ERROR, QC_ERROR_INVALID_DATA,
                "the caps must give the types and dimensions of all tensors");
    return NULL;
  }
  for (guint i = 0; types[i]; i++) {
    QcTensor *tensor = read_tensor(buffer, &offset, g_strstrip(types[i]), dimensions[i], error);
    if (!tensor)
      return NULL;
    g_ptr_array_add(tensors, tensor);
  }
  if (offset != gst_buffer_get_size(buffer)) {
    g_set_error(error, QC_ERROR, QC_ERROR_INVALID_DATA,
                "a buffer has %zu bytes, but its caps say %zu", gst_buffer_get_size(buffer),
                offset);
    return NULL;
  }
  return g_steal_pointer(&tensors);
}
