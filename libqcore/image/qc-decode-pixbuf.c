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

/* What a file says of itself. A size is 0 where it was not found. */
typedef struct {
  gint64 width, height;
  int bits, orientation;
  gsize alpha_kind_at; /* the offset of the low byte of a TIFF's ExtraSamples; or 0 */
} Header;

/* Each of these readers returns whether the file is whole. */
static gboolean
read_png_header(const guint8 *data, gsize size, Header *header)
{
  /* A chunk is its length, its name, its content and a checksum. */
  for (gsize at = 8, length; at + 12 <= size; at += length + 12) {
    length = GUINT32_FROM_BE(read_u32(data + at));
    if (length > size - at - 12)
      break;
    if (memcmp(data + at + 4, "IEND", 4) == 0)
      return TRUE;
    if (memcmp(data + at + 4, "IHDR", 4) == 0 && length > 8) {
      header->width = GUINT32_FROM_BE(read_u32(data + at + 8));
      header->height = GUINT32_FROM_BE(read_u32(data + at + 12));
      header->bits = data[at + 16];
    }
    if (memcmp(data + at + 4, "eXIf", 4) == 0)
      header->orientation = qc_exif_orientation(data + at + 8, length);
  }
  return FALSE;
}

static gboolean
read_webp_header(const guint8 *data, gsize size, Header *header)
{
  gsize end = (gsize)read_u32(data + 4) + 8;

  if (end > size)
    return FALSE;
  /* A chunk is its name, its length and its content, padded to an even size. */
  for (gsize at = 12, length; at + 8 <= end; at += 8 + length + length % 2) {
    length = read_u32(data + at + 4);
    if (length > end - at - 8)
      return FALSE;
    /* Without this chunk, the sides have 14 bits and cannot pass the limit. */
    if (memcmp(data + at, "VP8X", 4) == 0 && length >= 10) {
      header->width = (read_u32(data + at + 11) >> 8) + 1;
      header->height = (read_u32(data + at + 14) >> 8) + 1;
    }
    if (memcmp(data + at, "EXIF", 4) == 0)
      header->orientation = qc_exif_orientation(data + at + 8, length);
  }
  return TRUE;
}

static gboolean
read_bmp_header(const guint8 *data, gsize size, Header *header)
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

  header->width = read_u32(data + WIDTH);
  header->height = ABS((gint64)(gint32)read_u32(data + HEIGHT));

  gsize present = size - read_u32(data + PIXELS_AT);
  if (read_u32(data + CODING) == RLE8 || read_u32(data + CODING) == RLE4)
    return present >= read_u32(data + CODED_SIZE);

  guint64 stride = (header->width * data[DEPTH] + 31) / 32 * 4;
  return stride == 0 || present / stride >= (guint64)header->height;
}

/* An unsigned number of `width` bytes in a TIFF file; 0 past its end. */
static guint64
read_tiff_number(const guint8 *data, gsize size, guint64 at, guint width)
{
  guint64 number = 0;

  if (at > size || width > size - at)
    return 0;
  for (guint i = 0; i < width; i++)
    number = number << 8 | data[at + (data[0] == 'M' ? i : width - 1 - i)];
  return number;
}

/* Reads the first directory. Each entry is a tag, a type, a count, and the values or their offset.
 */
static void
read_tiff_header(const guint8 *data, gsize size, Header *header)
{
  enum {
    BIG_TIFF = 43,
    SHORT = 3,
    LONG = 4,
    WIDTH = 256,
    HEIGHT = 257,
    BITS_PER_SAMPLE = 258,
    EXTRA_SAMPLES = 338
  };
  gboolean big = read_tiff_number(data, size, 2, 2) == BIG_TIFF;
  guint word = big ? 8 : 4, count_size = big ? 8 : 2;
  guint64 directory = read_tiff_number(data, size, word, word);
  guint64 left = read_tiff_number(data, size, directory, count_size);

  for (guint64 at = directory + count_size; left > 0 && at < size; left--, at += 4 + 2 * word) {
    guint64 tag = read_tiff_number(data, size, at, 2),
            type = read_tiff_number(data, size, at + 2, 2);
    guint64 count = read_tiff_number(data, size, at + 4, word), value_at = at + 4 + word;
    guint width = type == SHORT ? 2 : 4;

    if (type != SHORT && type != LONG)
      continue;
    if (count > word / width)
      value_at = read_tiff_number(data, size, value_at, word);

    guint64 value = read_tiff_number(data, size, value_at, width);
    if (tag == WIDTH)
      header->width = value;
    else if (tag == HEIGHT)
      header->height = value;
    else if (tag == BITS_PER_SAMPLE)
      header->bits = MIN(value, 64);
    else if (tag == EXTRA_SAMPLES && count == 1 && value > 0)
      header->alpha_kind_at = value_at + (data[0] == 'M' ? width - 1 : 0);
  }
}

static gboolean
read_header(QcFileType type, const guint8 *data, gsize size, Header *header)
{
  if (type == QC_FILE_PNG)
    return read_png_header(data, size, header);
  if (type == QC_FILE_WEBP)
    return read_webp_header(data, size, header);
  if (type == QC_FILE_BMP)
    return read_bmp_header(data, size, header);
  read_tiff_header(data, size, header);
  return TRUE; /* libtiff notices a file that stops early */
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
  else if (g_error_matches(cause, GDK_PIXBUF_ERROR, GDK_PIXBUF_ERROR_INSUFFICIENT_MEMORY))
    g_set_error(error, G_FILE_ERROR, G_FILE_ERROR_NOMEM, "no memory to decode the %s data",
                qc_file_type_name(type));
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

/* libtiff multiplies colours by their alpha, which loses them, unless told that this is done. */
static GdkPixbuf *
load_tiff(const guint8 *data, gsize size, gsize kind, gboolean *premultiplied, GError **error)
{
  enum {
    PREMULTIPLIED = 1,
    STRAIGHT = 2
  };
  g_autofree guint8 *copy = NULL;

  *premultiplied = kind && data[kind] == PREMULTIPLIED;
  if (kind && data[kind] == STRAIGHT) {
    copy = g_try_malloc(size);
    if (!copy) {
      g_set_error_literal(error, G_FILE_ERROR, G_FILE_ERROR_NOMEM,
                          "no memory to decode the TIFF data");
      return NULL;
    }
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
  Header header = {0};

  if (!read_header(type, data, size, &header)) {
    g_set_error(error, QC_ERROR, QC_ERROR_INVALID_DATA, "the %s data is truncated",
                qc_file_type_name(type));
    return NULL;
  }
  /* With glycin behind it, gdk-pixbuf cannot be stopped once it has seen the size. */
  if (header.width > 0 && header.height > 0 &&
      !qc_image_check_size(header.width, header.height, error))
    return NULL;
  *orientation = header.orientation;

  gboolean premultiplied = FALSE;
  g_autoptr(GdkPixbuf) pixbuf =
      type == QC_FILE_TIFF ? load_tiff(data, size, header.alpha_kind_at, &premultiplied, error)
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
  if (!image)
    return NULL;
  image->file_bits = header.bits;
  for (int y = 0; y < image->height; y++) {
    copy_row(pixels + y * stride, channels, image->width, qc_image_row(image, y));
    if (premultiplied && channels == 4)
      divide_by_alpha(pixels + y * stride, image->width, qc_image_row(image, y));
  }
  return image;
}
