#include "qc-tflite-archive.h"

#include "base/qc-limits.h"
#include "qc-flatbuffer.h"

#include <gio/gio.h>

#define MAX_TEXT_BYTES (4 * QC_MIB)
#define END_SIGNATURE 0x06054b50

/* The places of the fields in the three kinds of record, and each record's size. */
/* clang-format off */
enum { END_COUNT = 10, END_LIST_SIZE = 12, END_LIST_OFFSET = 16, END_SIZE = 22 };
enum { ENTRY_METHOD = 10, ENTRY_PACKED_SIZE = 20, ENTRY_PLAIN_SIZE = 24, ENTRY_NAME_SIZE = 28,
       ENTRY_EXTRA_SIZE = 30, ENTRY_COMMENT_SIZE = 32, ENTRY_OFFSET = 42, ENTRY_SIZE = 46 };
enum { HEADER_NAME_SIZE = 26, HEADER_EXTRA_SIZE = 28, HEADER_SIZE = 30 };
enum { METHOD_STORED = 0, METHOD_DEFLATED = 8 };
/* clang-format on */

static gboolean
inflate_into(const guint8 *packed, gsize packed_size, char *text, gsize size)
{
  g_autoptr(GZlibDecompressor) inflater = g_zlib_decompressor_new(G_ZLIB_COMPRESSOR_FORMAT_RAW);
  gsize n_read, n_written;

  return g_converter_convert(G_CONVERTER(inflater), packed, packed_size, text, size + 1,
                             G_CONVERTER_INPUT_AT_END, &n_read, &n_written,
                             NULL) == G_CONVERTER_FINISHED &&
         n_written == size;
}

static char *
read_entry(QcFlat *zip, gsize entry, gsize origin)
{
  gsize header = origin + qc_flat_read(zip, entry + ENTRY_OFFSET, 4);
  gsize start = header + HEADER_SIZE + qc_flat_read(zip, header + HEADER_NAME_SIZE, 2) +
                qc_flat_read(zip, header + HEADER_EXTRA_SIZE, 2);
  gsize packed_size = qc_flat_read(zip, entry + ENTRY_PACKED_SIZE, 4);
  gsize size = qc_flat_read(zip, entry + ENTRY_PLAIN_SIZE, 4);
  guint64 method = qc_flat_read(zip, entry + ENTRY_METHOD, 2);

  if (size > MAX_TEXT_BYTES || !qc_flat_visit(zip, start, packed_size))
    return NULL;

  g_autofree char *text = g_malloc0(size + 1);
  if (method == METHOD_STORED && packed_size == size)
    memcpy(text, zip->data + start, size);
  else if (method != METHOD_DEFLATED || !inflate_into(zip->data + start, packed_size, text, size))
    return NULL;
  return g_utf8_validate_len(text, size, NULL) ? g_steal_pointer(&text) : NULL;
}

/* Offsets count from the start of the file, or from that of an archive that was simply appended. */
char *
tfl_archive_read_text(GBytes *model, const char *suffix)
{
  QcFlat zip = {0};

  zip.data = g_bytes_get_data(model, &zip.size);
  gsize end = zip.size - END_SIZE, length = strlen(suffix);
  if (qc_flat_read(&zip, end, 4) != END_SIGNATURE)
    return NULL;

  gsize entry = end - qc_flat_read(&zip, end + END_LIST_SIZE, 4);
  gsize origin = entry - qc_flat_read(&zip, end + END_LIST_OFFSET, 4);
  for (guint64 left = qc_flat_read(&zip, end + END_COUNT, 2); left > 0; left--) {
    gsize name = entry + ENTRY_SIZE, name_size = qc_flat_read(&zip, entry + ENTRY_NAME_SIZE, 2);
    if (!qc_flat_visit(&zip, name, name_size))
      break;
    if (name_size >= length && memcmp(zip.data + name + name_size - length, suffix, length) == 0)
      return read_entry(&zip, entry, origin);
    entry = name + name_size + qc_flat_read(&zip, entry + ENTRY_EXTRA_SIZE, 2) +
            qc_flat_read(&zip, entry + ENTRY_COMMENT_SIZE, 2);
  }
  return NULL;
}
