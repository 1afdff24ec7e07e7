#pragma once

#include <glib.h>

/* The lines of a UTF-8 file, without a byte-order mark or trailing white space. */
GStrv qc_text_read_lines(const char *path, const char *what_it_is_not, GError **error);
