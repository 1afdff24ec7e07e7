/* Files are read and never mapped: a mapped one that shrinks would kill the process. */
#include "base/qc-file.h"

#include "base/qc-limits.h"

#include <errno.h>
#include <glib/gstdio.h>
#include <stdlib.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define FIRST_PIECE 4096

static gboolean
fail_to_read(const char *name, int code, GError **error)
{
  g_set_error(error, G_FILE_ERROR, g_file_error_from_errno(code), "%s: cannot be read: %s", name,
              code == EISDIR ? "it is a folder" : g_strerror(code));
  return FALSE;
}

static gboolean
fail_on_size(const char *name, gsize limit, GError **error)
{
  gboolean large = limit >= QC_GIB;

  return qc_fail(error, QC_ERROR_LIMIT, "%s: is over the limit of %zu %s for such a file", name,
                 (gsize)(limit / (large ? QC_GIB : QC_MIB)), large ? "GiB" : "MiB");
}

static GBytes *
read_to_end(FILE *file, const char *name, gsize limit, GError **error)
{
  struct stat status;
  gboolean regular = fstat(fileno(file), &status) == 0 && S_ISREG(status.st_mode);
  gsize size = 0, room = regular ? status.st_size : FIRST_PIECE;
  g_autofree char *data = NULL;

  limit = regular ? limit : MIN(limit, QC_MAX_TEXT_BYTES);
  /* One byte more is asked for than is expected, to see the end; a NUL then takes its place. */
  while (room <= limit) {
    char *grown = g_try_realloc(data, room + 1);
    if (!grown) {
      fail_to_read(name, ENOMEM, error);
      return NULL;
    }
    data = grown;
    size += fread(data + size, 1, room + 1 - size, file);
    if (ferror(file)) {
      fail_to_read(name, errno, error);
      return NULL;
    }
    if (size <= room) {
      data[size] = '\0';
      return g_bytes_new_take(g_steal_pointer(&data), size);
    }
    if (room == limit)
      break;
    room = CLAMP(2 * room, 1, limit);
  }
  fail_on_size(name, limit, error);
  return NULL;
}

GBytes *
qc_file_read_up_to(const char *path, gsize limit, GError **error)
{
  g_autofree char *name = g_filename_display_name(path);
  FILE *file = g_fopen(path, "rbe");

  if (!file) {
    fail_to_read(name, errno, error);
    return NULL;
  }
  GBytes *bytes = read_to_end(file, name, limit, error);
  fclose(file);
  return bytes;
}

GBytes *
qc_file_read(const char *path, GError **error)
{
  return qc_file_read_up_to(path, QC_MAX_FILE_BYTES, error);
}

char *
qc_file_read_text_up_to(const char *path, gsize limit, GError **error)
{
  GBytes *bytes = qc_file_read_up_to(path, limit, error);
  gsize size;

  if (!bytes)
    return NULL;
  g_autofree char *text = g_bytes_unref_to_data(bytes, &size);
  if (!g_utf8_validate_len(text, size, NULL)) {
    g_set_error(error, QC_ERROR, QC_ERROR_INVALID_DATA, "%s: is not UTF-8 text; save it as UTF-8",
                path);
    return NULL;
  }
  gsize mark = g_str_has_prefix(text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
  memmove(text, text + mark, size + 1 - mark);
  for (char *end = strchr(text, '\r'); end; end = strchr(end + 1, '\r'))
    if (end[1] != '\n')
      *end = '\n';
  return g_steal_pointer(&text);
}

char *
qc_file_read_text(const char *path, GError **error)
{
  return qc_file_read_text_up_to(path, QC_MAX_TEXT_BYTES, error);
}

static gboolean
is_inside(const char *path, const char *folder)
{
  gsize length = folder ? strlen(folder) : 0;

  return length > 0 && strncmp(path, folder, length) == 0 &&
         (G_IS_DIR_SEPARATOR(path[length]) || G_IS_DIR_SEPARATOR(folder[length - 1]));
}

char *
qc_file_find_beside(const char *model_path, const char *name)
{
  g_autofree char *folder = g_path_get_dirname(model_path);
  g_autofree char *path = g_build_filename(folder, name, NULL);
  g_autofree char *real_path = realpath(path, NULL), *real_folder = realpath(folder, NULL);
  g_autofree char *real_model = realpath(model_path, NULL);
  g_autofree char *target_folder = real_model ? g_path_get_dirname(real_model) : NULL;
  g_autofree char *components = g_strconcat("/", name, "/", NULL);

  /* Whether a file outside exists must not show either. */
  gboolean inside = real_path
                        ? is_inside(real_path, real_folder) || is_inside(real_path, target_folder)
                        : !strstr(components, "/../");
  return inside && !g_path_is_absolute(name) ? g_steal_pointer(&path) : NULL;
}
