#include "data/qc-npy-private.h"

#include "base/qc-data-error.h"
#include "data/qc-sample-shape.h"
#include "graph/ops/qc-array.h"

#include <errno.h>
#include <fcntl.h>
#include <glib/gstdio.h>
#include <unistd.h>

#define MAX_HEADER_SIZE 65536

struct _QcNpyReader {
  char *path;
  int fd;
  goffset data_offset;
  gboolean big_endian;
  QcDType stored, dtype; /* in the file, and as it is read */
  gint64 n_samples;
  QcShape sample;
};

static gboolean
read_at(const QcNpyReader *self, goffset offset, gpointer data, gsize size, GError **error)
{
  for (gsize done = 0; done < size;) {
    gssize count = pread(self->fd, (char *)data + done, size - done, offset + done);
    if (count == 0)
      return qc_data_invalid(self->path, error, "the .npy file is truncated");
    if (count < 0 && errno != EINTR)
      return qc_data_unreadable(self->path, errno, error);
    done += MAX(count, 0);
  }
  return TRUE;
}

static char *
read_header(QcNpyReader *self, goffset file_size, GError **error)
{
  guint8 start[12] = {0};
  guint32 length = 0;

  if (!read_at(self, 0, start, MIN(file_size, (goffset)sizeof start), error))
    return NULL;

  int version = start[QC_NPY_MAGIC_SIZE], length_size = version == 1 ? 2 : 4;
  memcpy(&length, start + 8, length_size);
  self->data_offset = 8 + length_size + (goffset)length;
  if (memcmp(start, "PK\3\4", 4) == 0) {
    qc_data_invalid(self->path, error, "is a .npz archive; write each array with numpy.save()");
  } else if (memcmp(start, QC_NPY_MAGIC, QC_NPY_MAGIC_SIZE) != 0) {
    qc_data_invalid(self->path, error, "is not a .npy file");
  } else if (version < 1 || version > 3) {
    qc_data_invalid(self->path, error, "has .npy version %d; versions 1 to 3 can be read", version);
  } else if (length > MAX_HEADER_SIZE) {
    qc_data_invalid(self->path, error, "the .npy header is damaged");
  } else {
    g_autofree char *header = g_malloc0(length + 1);
    if (read_at(self, 8 + length_size, header, length, error))
      return g_utf8_make_valid(header, -1);
  }
  return NULL;
}

/* The one group of `pattern`, where it follows `key` in the header's dictionary; or NULL. */
static char *
find_value(const char *header, const char *key, const char *pattern)
{
  g_autofree char *entry = g_strdup_printf("['\"]%s['\"]\\s*:\\s*%s", key, pattern);
  g_autoptr(GRegex) regex = g_regex_new(entry, 0, 0, NULL);
  g_autoptr(GMatchInfo) match = NULL;

  return g_regex_match(regex, header, 0, &match) ? g_match_info_fetch(match, 1) : NULL;
}

static gboolean
parse_type(QcNpyReader *self, const char *header, GError **error)
{
  g_autofree char *type = find_value(header, "descr", "['\"]([^'\"]+)['\"]");

  for (QcDType dtype = 0; type && dtype <= QC_DTYPE_UINT64; dtype++)
    if (g_strcmp0(type + strspn(type, "<>|="), qc_npy_type_code(dtype)) == 0) {
      self->stored = self->dtype = dtype;
      self->big_endian = type[0] == '>';
      return TRUE;
    }
  return qc_data_invalid(self->path, error,
                         "holds elements of type '%s', not plain numbers; save it with "
                         ".astype('float32')",
                         type ? type : "record");
}

static gboolean
parse_shape(const char *text, QcShape *shape)
{
  shape->rank = 0;
  /* Python 2 wrote an L after long integers. */
  for (char *end; *(text += strspn(text, " ,L")); text = end) {
    if (shape->rank == QC_MAX_RANK || !g_ascii_isdigit(*text))
      return FALSE;
    shape->dims[shape->rank++] = g_ascii_strtoll(text, &end, 10);
  }
  return TRUE;
}

static int
count_long_axes(const QcShape *shape)
{
  int count = 0;

  for (int axis = 0; axis < shape->rank; axis++)
    count += shape->dims[axis] > 1;
  return count;
}

static gboolean
parse_header(QcNpyReader *self, const char *header, goffset file_size, GError **error)
{
  g_autofree char *sizes = find_value(header, "shape", "\\(([^)]*)\\)");
  g_autofree char *fortran = find_value(header, "fortran_order", "(True|False)");
  QcShape shape = {0};

  if (!sizes || !fortran || !parse_shape(sizes, &shape))
    return qc_data_invalid(self->path, error, "the .npy header is damaged, or has over %d axes",
                           QC_MAX_RANK);
  if (!parse_type(self, header, error))
    return FALSE;
  if (fortran[0] == 'T' && count_long_axes(&shape) > 1)
    return qc_data_invalid(self->path, error,
                           "is in Fortran order; save numpy.ascontiguousarray() of the array");

  g_autofree char *text = qc_shape_to_string(&shape);
  gint64 count = qc_shape_count(&shape);
  if (shape.rank > 0 && shape.dims[0] == 0)
    return qc_data_invalid(self->path, error, "has no samples: its shape is %s", text);
  if (count > (file_size - self->data_offset) / (gint64)qc_dtype_size(self->stored))
    return qc_data_invalid(self->path, error,
                           "the .npy file is truncated: it is too short for %s of shape %s",
                           qc_dtype_name(self->stored), text);
  self->n_samples = shape.rank > 0 ? shape.dims[0] : 1;
  self->sample = shape;
  self->sample.rank = MAX(shape.rank, 1);
  self->sample.dims[0] = 1;
  return TRUE;
}

QcNpyReader *
qc_npy_reader_open(const char *path, GError **error)
{
  g_autoptr(QcNpyReader) self = g_new0(QcNpyReader, 1);
  struct stat status;

  self->path = g_strdup(path);
  self->fd = g_open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK, 0);
  if (self->fd < 0 || fstat(self->fd, &status) != 0) {
    qc_data_unreadable(path, errno, error);
    return NULL;
  }
  if (!S_ISREG(status.st_mode)) {
    qc_data_invalid(path, error, "is not a regular file");
    return NULL;
  }

  g_autofree char *header = read_header(self, status.st_size, error);
  if (!header || !parse_header(self, header, status.st_size, error))
    return NULL;
  return g_steal_pointer(&self);
}

void
qc_npy_reader_use_float32(QcNpyReader *self)
{
  if (self->stored == QC_DTYPE_FLOAT16 || self->stored == QC_DTYPE_FLOAT64)
    self->dtype = QC_DTYPE_FLOAT32;
}

void
qc_npy_reader_fit(QcNpyReader *self, const QcTensorInfo *input)
{
  QcShape whole = self->sample;

  if (qc_tensor_info_get_dtype(input) == QC_DTYPE_FLOAT32)
    qc_npy_reader_use_float32(self);
  whole.dims[0] = self->n_samples;
  self->n_samples = qc_count_samples(input, &whole, &self->sample);
}

gint64
qc_npy_reader_get_n_samples(const QcNpyReader *self)
{
  return self->n_samples;
}

QcDType
qc_npy_reader_get_dtype(const QcNpyReader *self)
{
  return self->dtype;
}

const QcShape *
qc_npy_reader_get_shape(const QcNpyReader *self)
{
  return &self->sample;
}

static void
reverse_bytes(guint8 *data, gsize count, gsize item)
{
  for (guint8 *end = data + count * item; data < end; data += item)
    for (gsize low = 0, high = item - 1; low < high; low++, high--) {
      guint8 byte = data[low];
      data[low] = data[high];
      data[high] = byte;
    }
}

QcTensor *
qc_npy_reader_read(QcNpyReader *self, gint64 index, GError **error)
{
  g_return_val_if_fail(index >= 0 && index < self->n_samples, NULL);

  gsize count = qc_shape_count(&self->sample), item = qc_dtype_size(self->stored);
  g_autoptr(QcTensor) stored = qc_tensor_alloc(self->stored, &self->sample, error);
  if (!stored) {
    g_autofree char *name = g_filename_display_name(self->path);
    g_prefix_error(error, "%s: ", name);
    return NULL;
  }

  QcArray array = qc_tensor_array(stored);
  if (!read_at(self, self->data_offset + index * count * item, array.data, count * item, error))
    return NULL;
  if (self->big_endian)
    reverse_bytes(array.data, count, item);
  return self->dtype == self->stored ? g_steal_pointer(&stored)
                                     : qc_array_convert(&array, self->dtype, error);
}

void
qc_npy_reader_free(QcNpyReader *self)
{
  if (self->fd >= 0)
    close(self->fd);
  g_free(self->path);
  g_free(self);
}
