/* Options as people type them. */
#pragma once

#include <glib-object.h>

/* The items of a comma-separated list, trimmed, without empty ones. `text` may be NULL. */
GStrv qc_split_list(const char *text);

/* Sets a boolean, number, enum or string property. Errors name the key and what it takes. */
gboolean qc_object_set_text(GObject *object, const char *key, const char *text, GError **error);
