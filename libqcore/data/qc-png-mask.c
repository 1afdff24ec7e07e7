/* Masks go through libpng itself, since gdk-pixbuf turns a palette's indices into colours. */
#include "data/qc-annotations.h"

#include "base/qc-data-error.h"
#include "base/qc-file.h"
#include "base/qc-limits.h"
#include "base/qc-shape.h"
#include "image/qc-image.h"

#include <png.h>

typedef struct {
  const guint8 *data;
  gsize left;
  QcTensor *samples; /* as the file has them: HxW, by bytes in a pixel */
  int channels, sample_size;
  GError **error;
} Reader;

static void
on_error(png_structp png, png_const_charp message)
{
  Reader *self = png_get_error_ptr(png);

  g_set_error(self->error, QC_ERROR, QC_ERROR_INVALID_DATA, "cannot be read as PNG: %s", message);
  png_longjmp(png, 1);
}

static void
on_warning(png_structp png, png_const_charp message)
{
}

static void
on_read(png_structp png, png_bytep data, size_t size)
{
  Reader *self = png_get_io_ptr(png);

  if (size > self->left)
    png_error(png, "it is truncated");
  memcpy(data, self->data, size);
  self->data += size;
  self->left -= size;
}

/* libpng leaves through longjmp(), so all that needs freeing is in `self`. */
static gboolean
read_samples(Reader *self, png_structp png, png_infop info)
{
  if (setjmp(png_jmpbuf(png)))
    return FALSE;
  png_set_read_fn(png, self, on_read);
  png_read_info(png, info);
  png_set_packing(png);
  png_set_strip_alpha(png);

  int n_passes = png_set_interlace_handling(png);
  png_read_update_info(png, info);
  self->channels = png_get_channels(png, info);
  self->sample_size = png_get_bit_depth(png, info) / 8;

  gint64 width = png_get_image_width(png, info), height = png_get_image_height(png, info);
  if (width * height > QC_IMAGE_MAX_PIXELS)
    return qc_fail(self->error, QC_ERROR_LIMIT, "is over the limit of %d pixels",
                   QC_IMAGE_MAX_PIXELS);

  QcShape shape = {3, {height, width, (gint64)self->channels * self->sample_size}};
  self->samples = qc_tensor_alloc(QC_DTYPE_UINT8, &shape, self->error);
  if (!self->samples)
    return FALSE;
  for (int pass = 0; pass < n_passes; pass++)
    for (gint64 y = 0; y < height; y++)
      png_read_row(png, (guint8 *)qc_tensor_array(self->samples).data + y * width * shape.dims[2],
                   NULL);
  return TRUE;
}

static QcTensor *
read_classes(const Reader *self, GError **error)
{
  QcArray samples = qc_tensor_array(self->samples);
  QcShape shape = {2, {samples.shape.dims[0], samples.shape.dims[1]}};
  g_autoptr(QcTensor) mask = qc_tensor_alloc(QC_DTYPE_UINT8, &shape, error);
  guint8 *classes = mask ? qc_tensor_array(mask).data : NULL;
  const guint8 *pixel = samples.data;
  int size = self->sample_size;

  for (gint64 i = 0, count = qc_shape_count(&shape); classes && i < count; i++) {
    int value = size == 2 ? pixel[0] << 8 | pixel[1] : pixel[0];

    if (self->channels == 3 && memcmp(pixel, pixel + size, (gsize)2 * size) != 0) {
      g_set_error_literal(
          error, QC_ERROR, QC_ERROR_INVALID_DATA,
          "is in colour; save class numbers as grey levels or as a palette's indices");
      return NULL;
    }
    if (value > QC_MASK_VOID && value != G_MAXUINT16) {
      g_set_error(error, QC_ERROR, QC_ERROR_LIMIT, "has class %d; the limit is %d", value,
                  QC_MASK_VOID - 1);
      return NULL;
    }
    classes[i] = MIN(value, QC_MASK_VOID);
    pixel += samples.shape.dims[2];
  }
  return g_steal_pointer(&mask);
}

QcTensor *
qc_read_png_mask(const char *path, GError **error)
{
  if (!g_file_test(path, G_FILE_TEST_IS_REGULAR)) {
    qc_data_invalid(path, error, "is not a regular file");
    return NULL;
  }

  g_autoptr(GBytes) bytes = qc_file_read(path, error);
  if (!bytes)
    return NULL;

  Reader reader = {.error = error};
  reader.data = g_bytes_get_data(bytes, &reader.left);

  png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, &reader, on_error, on_warning);
  png_infop info = png_create_info_struct(png);
  QcTensor *mask = NULL;
  if (!info)
    g_set_error_literal(error, G_FILE_ERROR, G_FILE_ERROR_NOMEM, "no memory to read it");
  else if (read_samples(&reader, png, info))
    mask = read_classes(&reader, error);
  png_destroy_read_struct(&png, &info, NULL);
  g_clear_pointer(&reader.samples, qc_tensor_unref);
  if (!mask) {
    g_autofree char *name = g_filename_display_name(path);

    g_prefix_error(error, "%s: ", name);
  }
  return mask;
}
