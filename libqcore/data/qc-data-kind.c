#include "data/qc-data-kind.h"

#include "image/qc-decode.h"

#include <glib/gstdio.h>

/* Reads nothing from a pipe, which would take bytes from whoever reads it next. */
static gsize
read_start(const char *path, char *start, gsize room)
{
  FILE *file = g_file_test(path, G_FILE_TEST_IS_REGULAR) ? g_fopen(path, "rbe") : NULL;
  if (!file)
    return 0;

  gsize size = fread(start, 1, room, file);
  fclose(file);
  return size;
}

gboolean
qc_data_is_image(const char *path)
{
  guint8 start[QC_FILE_SIGNATURE_SIZE];

  return qc_has_image_extension(path, strlen(path)) ||
         qc_file_type_detect(start, read_start(path, (char *)start, sizeof start)) != QC_FILE_OTHER;
}

QcDataKind
qc_data_kind_detect(const char *path)
{
  g_autofree char *name = g_ascii_strdown(path, -1);
  char start[4096] = {0};
  gsize size = read_start(path, start, sizeof start - 1);

  /* An .npz archive and UTF-16 text go to the readers that can say what to do about them. */
  if (g_str_has_suffix(name, ".npy") || g_str_has_suffix(name, ".npz") ||
      g_str_has_prefix(start, "\x93NUMPY"))
    return g_file_test(path, G_FILE_TEST_IS_DIR) ? QC_DATA_IMAGES : QC_DATA_TENSORS;
  if (qc_data_is_image(path) || g_str_has_prefix(start, "\xff\xfe") ||
      g_str_has_prefix(start, "\xfe\xff"))
    return QC_DATA_IMAGES;
  for (gsize i = 0; i < size; i++)
    if (g_ascii_iscntrl(start[i]) && !g_ascii_isspace(start[i]))
      return QC_DATA_VIDEO;
  return g_str_has_prefix(start, "YUV4MPEG2") ? QC_DATA_VIDEO : QC_DATA_IMAGES;
}
