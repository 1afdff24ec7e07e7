/* Image files: recognising them, and the decoders behind qc_image_decode(). */
#pragma once

#include "image/qc-image-private.h"

typedef enum {
  QC_FILE_OTHER,
  QC_FILE_JPEG,
  QC_FILE_PNG,
  QC_FILE_BMP,
  QC_FILE_TIFF,
  QC_FILE_WEBP,
} QcFileType;

/* The bytes that qc_file_type_detect() needs. */
#define QC_FILE_SIGNATURE_SIZE 18

QcFileType qc_file_type_detect(const guint8 *data, gsize size);
const char *qc_file_type_name(QcFileType type);

/* Whether the first `length` bytes of a name end as an image's does, readable or not. */
gboolean qc_has_image_extension(const char *name, gsize length);

/* The orientation in an EXIF block, or 0. */
int qc_exif_orientation(const guint8 *block, gsize size);

/* Each gives pixels as they are stored, and sets `orientation` if the file has one. */
QcImage *qc_decode_jpeg(const guint8 *data, gsize size, int *orientation, GError **error);
QcImage *qc_decode_pixbuf(QcFileType type, const guint8 *data, gsize size, int *orientation,
                          GError **error);
