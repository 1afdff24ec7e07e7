#define _GNU_SOURCE
#include "base/qc-file.h"

#include <errno.h>
#include <fcntl.h>
#include <glib/gstdio.h>
#include <unistd.h>

#define MAX_LINKS 40

struct _QcOutput {
  char *path;      /* as the caller gave it */
  char *target;    /* where its links lead */
  char *temporary; /* the file's name before the commit, if it has one */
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

/* Unlike realpath(), this also follows a link to a file that does not exist yet. */
static char *
follow_links(const char *path)
{
  char *target = g_strdup(path);

  for (int i = 0; i < MAX_LINKS; i++) {
    g_autofree char *link = g_file_read_link(target, NULL);
    if (!link)
      break;
    g_autofree char *folder = g_path_get_dirname(target);
    g_free(target);
    target = g_path_is_absolute(link) ? g_strdup(link) : g_build_filename(folder, link, NULL);
  }
  return target;
}

gboolean
qc_file_is_same(const char *a, const char *b)
{
  GStatBuf first, second;

  if (g_stat(a, &first) == 0 && g_stat(b, &second) == 0)
    return first.st_dev == second.st_dev && first.st_ino == second.st_ino;

  g_autofree char *target_a = follow_links(a), *target_b = follow_links(b);
  g_autofree char *whole_a = g_canonicalize_filename(target_a, NULL);
  g_autofree char *whole_b = g_canonicalize_filename(target_b, NULL);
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

static char *
choose_hidden_name(const char *target)
{
  g_autofree char *folder = g_path_get_dirname(target), *unique = g_uuid_string_random();

  return g_strconcat(folder, G_DIR_SEPARATOR_S ".qcore-", unique, NULL);
}

/* A file without a name vanishes however the process ends. Not every file system has those, and
 * only /proc can name one later. */
static int
open_temporary(const char *target, char **name)
{
  g_autofree char *folder = g_path_get_dirname(target);

  if (g_file_test("/proc/self/fd", G_FILE_TEST_IS_DIR)) {
    int fd = g_open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
    if (fd >= 0)
      return fd;
  }
  *name = choose_hidden_name(target);
  return g_open(*name, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
}

QcOutput *
qc_output_open(const char *path, GError **error)
{
  GStatBuf existing;
  gboolean replaces = g_stat(path, &existing) == 0;

  /* This covers a loop of links, and a link that the system forbids us to follow. */
  if (!replaces && errno != ENOENT) {
    fail_to_write(path, NULL, errno, error);
    return NULL;
  }
  /* Renaming over a folder fails late, and renaming over a device would replace it. */
  if (replaces && !S_ISREG(existing.st_mode)) {
    fail_to_write(path, S_ISDIR(existing.st_mode) ? "it is a folder" : "it is not a regular file",
                  EINVAL, error);
    return NULL;
  }

  g_autofree char *target = follow_links(path), *temporary = NULL;
  int fd = open_temporary(target, &temporary);
  if (fd < 0) {
    fail_to_write(path, NULL, errno, error);
    return NULL;
  }

  /* A private file stays private. Not every file system has modes, so this may fail. */
  if (replaces)
    fchmod(fd, existing.st_mode & ACCESSPERMS);

  QcOutput *self = g_new(QcOutput, 1);
  *self = (QcOutput){.path = g_strdup(path),
                     .target = g_steal_pointer(&target),
                     .temporary = g_steal_pointer(&temporary),
                     .fd = fd};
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

/* linkat() cannot replace a file, so the output takes a hidden name for a moment. */
static gboolean
name_temporary(QcOutput *self)
{
  if (self->temporary)
    return TRUE;

  g_autofree char *descriptor = g_strdup_printf("/proc/self/fd/%d", self->fd);
  self->temporary = choose_hidden_name(self->target);
  return linkat(AT_FDCWD, descriptor, AT_FDCWD, self->temporary, AT_SYMLINK_FOLLOW) == 0;
}

gboolean
qc_output_commit(QcOutput *self, GError **error)
{
  if (g_fsync(self->fd) != 0 || !name_temporary(self) ||
      g_rename(self->temporary, self->target) != 0)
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
  g_free(self->target);
  g_free(self->path);
  g_free(self);
}
