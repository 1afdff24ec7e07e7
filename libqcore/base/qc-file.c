#include "base/qc-file.h"

#include <errno.h>
#include <fcntl.h>
#include <glib/gstdio.h>
#include <unistd.h>

struct _QcOutput {
  char *path;
  char *temporary; /* NULL once committed */
  int fd;
  goffset size;
};

static gboolean
fail_to_write(const char *path, const char *cause, int code, GError **error)
{
  g_autofree char *name = g_filename_display_name(path);

  g_set_error(error, G_FILE_ERROR, g_file_error_from_errno(code), "%s: cannot be written: %s", name,
              cause ? cause : g_strerror(code));
  return FALSE;
}

gboolean
qc_file_is_same(const char *a, const char *b)
{
  GStatBuf first, second;

  if (g_stat(a, &first) == 0 && g_stat(b, &second) == 0)
    return first.st_dev == second.st_dev && first.st_ino == second.st_ino;

  g_autofree char *whole_a = g_canonicalize_filename(a, NULL);
  g_autofree char *whole_b = g_canonicalize_filename(b, NULL);
  return g_str_equal(whole_a, whole_b);
}

gboolean
qc_file_write(const char *path, gconstpointer data, gsize size, GError **error)
{
  g_autoptr(QcOutput) output = qc_output_open(path, error);

  return output && qc_output_append(output, data, size, error) && qc_output_commit(output, error);
}

gboolean
qc_file_check_writable(const char *path, GError **error)
{
  g_autoptr(QcOutput) output = qc_output_open(path, error);

  return output != NULL;
}

QcOutput *
qc_output_open(const char *path, GError **error)
{
  GStatBuf existing;
  gboolean replaces = g_stat(path, &existing) == 0;

  /* Renaming over a folder fails late, and renaming over a device would replace it. */
  if (replaces && !S_ISREG(existing.st_mode)) {
    fail_to_write(path, S_ISDIR(existing.st_mode) ? "it is a folder" : "it is not a regular file",
                  EINVAL, error);
    return NULL;
  }

  g_autofree char *folder = g_path_get_dirname(path);
  g_autofree char *temporary = g_build_filename(folder, ".qcore-XXXXXX", NULL);
  int fd = g_mkstemp_full(temporary, O_WRONLY | O_CLOEXEC, 0666);
  if (fd < 0) {
    fail_to_write(path, NULL, errno, error);
    return NULL;
  }

  /* A private file stays private. Not every file system has modes, so this may fail. */
  if (replaces)
    fchmod(fd, existing.st_mode & ACCESSPERMS);

  QcOutput *self = g_new(QcOutput, 1);
  *self = (QcOutput){g_strdup(path), g_steal_pointer(&temporary), fd, 0};
  return self;
}

gboolean
qc_output_append(QcOutput *self, gconstpointer data, gsize size, GError **error)
{
  return qc_output_overwrite(self, self->size, data, size, error);
}

gboolean
qc_output_overwrite(QcOutput *self, goffset offset, gconstpointer data, gsize size, GError **error)
{
  for (gsize done = 0; done < size;) {
    gssize written = pwrite(self->fd, (const char *)data + done, size - done, offset + done);
    if (written < 0 && errno != EINTR)
      return fail_to_write(self->path, NULL, errno, error);
    done += MAX(written, 0);
  }
  self->size = MAX(self->size, offset + (goffset)size);
  return TRUE;
}

gboolean
qc_output_commit(QcOutput *self, GError **error)
{
  if (g_fsync(self->fd) != 0 || g_rename(self->temporary, self->path) != 0)
    return fail_to_write(self->path, NULL, errno, error);
  g_clear_pointer(&self->temporary, g_free);
  return TRUE;
}

void
qc_output_free(QcOutput *self)
{
  close(self->fd);
  if (self->temporary)
    g_unlink(self->temporary);
  g_free(self->temporary);
  g_free(self->path);
  g_free(self);
}
