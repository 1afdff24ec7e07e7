/* Walks JSON text in place. COCO's files reach 450 MB, mostly of polygons that are not needed, and
 * json-glib would build a tree of many times that size. A value is a pointer to its first byte. */
#pragma once

#include <glib.h>

/* Checks the syntax of a whole text, which the other functions rely on. Returns NULL, or the place
 * of the first fault. Nesting past QC_MAX_JSON_DEPTH is one. */
const char *qc_json_find_fault(const char *text);

/* The value of an object's member; NULL if it has none, or if `value` is NULL or no object. */
const char *qc_json_member(const char *value, const char *key);

/* An array's first item, and the one after an item; NULL at the end, or if `value` is no array. */
const char *qc_json_first_item(const char *value);
const char *qc_json_next_item(const char *item);

/* A finite number. One in quotes, and true and false, count too. `value` may be NULL. */
gboolean qc_json_read_number(const char *value, double *number);

/* NULL if `value` is NULL or no string. */
char *qc_json_read_string(const char *value);
