/* PNG, BMP, TIFF and WebP. gdk-pixbuf's loaders are made for showing a download as it arrives:
 * they accept a file that stops early, and they ignore EXIF. So we walk the container too. */
#include "image/qc-decode.h"

#include "base/qc-error.h"

#include <gdk-pixbuf/gdk-pixbuf.h>
#include <libexif/exif-utils.h>

static guint32
read_u32(const guint8 *data)
{
  guint32 value;

  memcpy(&value, data, sizeof value);
  return value;
}

static gboolean
png_is_whole(const guint8 *data, gsize size, int *orientation)
{
  /* A chunk is its length, its name, its content and a checksum. */
  for (gsize at = 8, length; at + 12 <= size; at += length + 12) {
    length = GUINT32_FROM_BE(read_u32(data + at));
    if (length > size - at - 12)
      break;
    if (memcmp(data + at + 4, "IEND", 4) == 0)
      return TRUE;
    if (memcmp(data + at + 4, "eXIf", 4) == 0)
      *orientation = qc_exif_orientation(data + at + 8, length);
  }
  return FALSE;
}

static gboolean
webp_is_whole(const guint8 *data, gsize size, int *orientation)
{
  gsize end = (gsize)read_u32(data + 4) + 8;

  if (end > size)
    return FALSE;
  /* A chunk is its name, its length and its content, padded to an even size. */
  for (gsize at = 12, length; at + 8 <= end; at += 8 + length + length % 2) {
    length = read_u32(data + at + 4);
    if (length > end - at - 8)
      return FALSE;
    if (memcmp(data + at, "EXIF", 4) == 0)
      *orientation = qc_exif_orientation(data + at + 8, length);
  }
  return TRUE;
}

static gboolean
bmp_is_whole(const guint8 *data, gsize size)
{
  enum {
    PIXELS_AT = 10,
    HEADER_SIZE = 14,
    WIDTH = 18,
    HEIGHT = 22,
    DEPTH = 28,
    CODING = 30,
    CODED_SIZE = 34
  };
  enum {
    RLE8 = 1,
    RLE4 = 2,
    WINDOWS_HEADER = 40
  };

  if (read_u32(data + HEADER_SIZE) < WINDOWS_HEADER)
    return size >= read_u32(data + 2); /* OS/2's short header: trust the file's own size */
  if (size < HEADER_SIZE + WINDOWS_HEADER || size < read_u32(data + PIXELS_AT))
    return FALSE;

  gsize present = size - read_u32(data + PIXELS_AT);
  if (read_u32(data + CODING) == RLE8 || read_u32(data + CODING) == RLE4)
    return present >= read_u32(data + CODED_SIZE);

  guint64 stride = ((guint64)read_u32(data + WIDTH) * data[DEPTH] + 31) / 32 * 4;
  gint64 height = (gint32)read_u32(data + HEIGHT);
  return stride == 0 || present / stride >= (guint64)ABS(height);
}

static gboolean
is_whole(QcFileType type, const guint8 *data, gsize size, int *orientation)
{
  if (type == QC_FILE_PNG)
    return png_is_whole(data, size, orientation);
  if (type == QC_FILE_WEBP)
    return webp_is_whole(data, size, orientation);
  return type != QC_FILE_BMP || bmp_is_whole(data, size);
}

static void
on_size_prepared(GdkPixbufLoader *loader, int width, int height, GError **size_error)
{
  if (*size_error || !qc_image_check_size(width, height, size_error))
    gdk_pixbuf_loader_set_size(loader, 0, 0); /* stops the loader */
}

static GdkPixbuf *
load(QcFileType type, const guint8 *data, gsize size, GError **error)
{
  g_autofree char *module = g_ascii_strdown(qc_file_type_name(type), -1);
  g_autoptr(GError) size_error = NULL, cause = NULL;
  g_autoptr(GdkPixbufLoader) loader = gdk_pixbuf_loader_new_with_type(module, NULL);

  if (!loader) {
    g_set_error(error, QC_ERROR, QC_ERROR_UNSUPPORTED, "gdk-pixbuf has no loader for %s%s",
                qc_file_type_name(type),
                type == QC_FILE_WEBP ? "; install webp-pixbuf-loader" : "");
    return NULL;
  }
  g_signal_connect(loader, "size-prepared", G_CALLBACK(on_size_prepared), &size_error);

  /* A failed write closes the loader. */
  gboolean loaded = gdk_pixbuf_loader_write(loader, data, size, &cause) &&
                    gdk_pixbuf_loader_close(loader, &cause);
  if (size_error)
    g_propagate_error(error, g_steal_pointer(&size_error));
  else if (loaded && gdk_pixbuf_loader_get_pixbuf(loader))
    return g_object_ref(gdk_pixbuf_loader_get_pixbuf(loader));
  else
    g_set_error(error, QC_ERROR, QC_ERROR_INVALID_DATA, "the %s data cannot be decoded: %s",
                qc_file_type_name(type), cause ? cause->message : "it holds no picture");
  return NULL;
}

static void
copy_row(const guint8 *source, int channels, int width, guint8 *row)
{
  if (channels == 3)
    memcpy(row, source, 3 * width);
  else
    for (int x = 0; x < width; x++)
      memcpy(row + 3 * x, source + 4 * x, 3);
}

static void
divide_by_alpha(const guint8 *rgba, int width, guint8 *row)
{
  for (int x = 0; x < width; x++) {
    int alpha = rgba[4 * x + 3];
    for (int channel = 0; alpha > 0 && channel < 3; channel++)
      row[3 * x + channel] = MIN(rgba[4 * x + channel] * 255 / alpha, 255);
  }
}

/* The offset of the low byte of a TIFF's ExtraSamples, which tells the kind of alpha; or 0. */
static gsize
find_tiff_alpha_kind(const guint8 *data, gsize size)
{
  enum {
    CLASSIC_TIFF = 42,
    ENTRY_SIZE = 12,
    EXTRA_SAMPLES = 338
  };
  ExifByteOrder order = data[0] == 'M' ? EXIF_BYTE_ORDER_MOTOROLA : EXIF_BYTE_ORDER_INTEL;

  if (size < 8 || exif_get_short(data + 2, order) != CLASSIC_TIFF)
    return 0;

  gsize at = (gsize)exif_get_long(data + 4, order) + 2;
  for (int left = at <= size ? exif_get_short(data + at - 2, order) : 0;
       left > 0 && at + ENTRY_SIZE <= size; left--, at += ENTRY_SIZE)
    if (exif_get_short(data + at, order) == EXTRA_SAMPLES &&
        exif_get_long(data + at + 4, order) == 1)
      return at + 8 + (order == EXIF_BYTE_ORDER_MOTOROLA);
  return 0;
}

/* libtiff multiplies colours by their alpha, which loses them, unless told that this is done. */
static GdkPixbuf *
load_tiff(const guint8 *data, gsize size, gboolean *premultiplied, GError **error)
{
  enum {
    PREMULTIPLIED = 1,
    STRAIGHT = 2
  };
  gsize kind = find_tiff_alpha_kind(data, size);
  g_autofree guint8 *copy = kind && data[kind] == STRAIGHT ? g_try_malloc(size) : NULL;

  *premultiplied = kind && data[kind] == PREMULTIPLIED;
  if (copy) {
    memcpy(copy, data, size);
    copy[kind] = PREMULTIPLIED;
  }

  /* The loader keeps libtiff's error text in a global variable. */
  static GMutex one_at_a_time;
  g_mutex_lock(&one_at_a_time);
  GdkPixbuf *pixbuf = load(QC_FILE_TIFF, copy ? copy : data, size, error);
  g_mutex_unlock(&one_at_a_time);
  return pixbuf;
}

QcImage *
qc_decode_pixbuf(QcFileType type, const guint8 *data, gsize size, int *orientation, GError **error)
{
  if (!is_whole(type, data, size, orientation)) {
    g_set_error(error, QC_ERROR, QC_ERROR_INVALID_DATA, "the %s data is truncated",
                qc_file_type_name(type));
    return NULL;
  }

  gboolean premultiplied = FALSE;
  g_autoptr(GdkPixbuf) pixbuf = type == QC_FILE_TIFF ? load_tiff(data, size, &premultiplied, error)
                                                     : load(type, data, size, error);
  if (!pixbuf)
    return NULL;
  const char *remaining_turn = gdk_pixbuf_get_option(pixbuf, "orientation");
  if (type == QC_FILE_TIFF && remaining_turn)
    *orientation = g_ascii_digit_value(remaining_turn[0]);

  int channels = gdk_pixbuf_get_n_channels(pixbuf);
  const guint8 *pixels = gdk_pixbuf_read_pixels(pixbuf);
  gsize stride = gdk_pixbuf_get_rowstride(pixbuf);
  QcImage *image =
      qc_image_alloc(gdk_pixbuf_get_width(pixbuf), gdk_pixbuf_get_height(pixbuf), error);
  for (int y = 0; image && y < image->height; y++) {
    copy_row(pixels + y * stride, channels, image->width, qc_image_row(image, y));
    if (premultiplied && channels == 4)
      divide_by_alpha(pixels + y * stride, image->width, qc_image_row(image, y));
  }
  return image;
}
