/* Errors that begin with a file's name. Each returns FALSE. */
#pragma once

#include <glib.h>

/* `code` is an errno. */
gboolean qc_data_unreadable(const char *path, int code, GError **error);
gboolean qc_data_invalid(const char *path, GError **error, const char *format, ...)
    G_GNUC_PRINTF(3, 4);
