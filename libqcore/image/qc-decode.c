#include "image/qc-decode.h"

#include "base/qc-error.h"

#include <libexif/exif-data.h>

QcFileType
qc_file_type_detect(const guint8 *data, gsize size)
{
  guint8 head[QC_FILE_SIGNATURE_SIZE] = {0};

  if (size > 0)
    memcpy(head, data, MIN(size, sizeof head));
  if (memcmp(head, "\xff\xd8\xff", 3) == 0)
    return QC_FILE_JPEG;
  if (memcmp(head, "\x89PNG\r\n\x1a\n", 8) == 0)
    return QC_FILE_PNG;
  /* Text may start with "BM" too, but has no small header size after it. */
  if (memcmp(head, "BM", 2) == 0 && size >= sizeof head && memcmp(head + 15, "\0\0\0", 3) == 0)
    return QC_FILE_BMP;
  if (memcmp(head, "II*\0", 4) == 0 || memcmp(head, "MM\0*", 4) == 0 ||
      memcmp(head, "II+\0", 4) == 0 || memcmp(head, "MM\0+", 4) == 0)
    return QC_FILE_TIFF;
  if (memcmp(head, "RIFF", 4) == 0 && memcmp(head + 8, "WEBP", 4) == 0)
    return QC_FILE_WEBP;
  return QC_FILE_OTHER;
}

const char *
qc_file_type_name(QcFileType type)
{
  static const char *const names[] = {"unknown", "JPEG", "PNG", "BMP", "TIFF", "WebP"};

  return names[type];
}

gboolean
qc_has_image_extension(const char *name, gsize length)
{
  /* Photos in formats that we cannot read are here so that they are reported, not passed over. */
  static const char *const extensions[] = {".jpg",  ".jpeg", ".jpe",  ".jfif", ".png",  ".bmp",
                                           ".tif",  ".tiff", ".webp", ".gif",  ".heic", ".heif",
                                           ".avif", ".jxl",  ".jp2",  ".ppm",  ".pgm"};

  for (guint i = 0; i < G_N_ELEMENTS(extensions); i++) {
    gsize size = strlen(extensions[i]);
    if (length >= size && g_ascii_strncasecmp(name + length - size, extensions[i], size) == 0)
      return TRUE;
  }
  return FALSE;
}

int
qc_exif_orientation(const guint8 *block, gsize size)
{
  /* libexif wants the prefix that JPEG has and that PNG and WebP mostly lack. */
  static const guint8 prefix[] = {'E', 'x', 'i', 'f', 0, 0};
  g_autoptr(GByteArray) whole = g_byte_array_new();
  ExifData *exif = exif_data_new();
  int orientation = 0;

  if (!exif)
    return 0;
  if (size < sizeof prefix || memcmp(block, prefix, sizeof prefix) != 0)
    g_byte_array_append(whole, prefix, sizeof prefix);
  g_byte_array_append(whole, block, MIN(size, G_MAXUINT16));
  exif_data_unset_option(exif, EXIF_DATA_OPTION_FOLLOW_SPECIFICATION);
  exif_data_load_data(exif, whole->data, whole->len);

  const ExifEntry *entry = exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry && entry->format == EXIF_FORMAT_SHORT && entry->size >= 2)
    orientation = exif_get_short(entry->data, exif_data_get_byte_order(exif));
  else if (entry && entry->format == EXIF_FORMAT_LONG && entry->size >= 4)
    orientation = exif_get_long(entry->data, exif_data_get_byte_order(exif));
  exif_data_unref(exif);
  return orientation;
}

/**
 * qc_image_decode:
 * @encoded: a JPEG, PNG, BMP, TIFF or WebP file, which is recognised by its content
 * @autorotate: whether to apply the EXIF orientation
 * @error: set when the file is damaged, cut short, too large or of another type; or to
 *   %G_FILE_ERROR_NOMEM when memory runs out, which is no fault of the file
 *
 * Alpha is dropped, and 16-bit samples keep their high byte: see qc_image_get_file_bits().
 *
 * Returns: (transfer full): an RGB image whose rows are padded to a multiple of four bytes
 */
QcImage *
qc_image_decode(GBytes *encoded, gboolean autorotate, GError **error)
{
  gsize size;
  const guint8 *data = g_bytes_get_data(encoded, &size);
  QcFileType type = qc_file_type_detect(data, size);
  int orientation = 0;

  if (type == QC_FILE_OTHER) {
    g_set_error_literal(error, QC_ERROR, QC_ERROR_INVALID_DATA,
                        size ? "not a JPEG, PNG, BMP, TIFF or WebP image" : "the file is empty");
    return NULL;
  }

  g_autoptr(QcImage) stored = type == QC_FILE_JPEG
                                  ? qc_decode_jpeg(data, size, &orientation, error)
                                  : qc_decode_pixbuf(type, data, size, &orientation, error);
  if (!stored)
    return NULL;
  /* In TIFF the orientation is part of the format, and the loader has applied some of it. */
  QcImage *image =
      qc_image_orient(stored, autorotate || type == QC_FILE_TIFF ? orientation : 0, error);
  if (image)
    image->file_bits = stored->file_bits;
  return image;
}
