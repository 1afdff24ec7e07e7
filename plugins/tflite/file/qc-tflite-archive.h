/* The zip archive that may follow a model's FlatBuffer, with its labels and other texts. */
#pragma once

#include <glib.h>

/* The first of its files whose name ends in `suffix`. NULL if there is none, or if that is not text
 * within the limit. */
char *tfl_archive_read_text(GBytes *model, const char *suffix);
