/* Members of a JSON object, in one call each. */
#pragma once

#include "base/qc-shape.h"

#include <json-glib/json-glib.h>

/* A builder in which the outermost object is open. */
QC_PRIVATE_API JsonBuilder *qc_json_new_object(void);
/* NULL gives null. Bytes that are not UTF-8 are replaced. */
QC_PRIVATE_API void qc_json_add_text(JsonBuilder *json, const char *text);
QC_PRIVATE_API void qc_json_set_text(JsonBuilder *json, const char *key, const char *text);
QC_PRIVATE_API void qc_json_set_int(JsonBuilder *json, const char *key, gint64 value);
/* NaN and infinity, which JSON lacks, give null. */
QC_PRIVATE_API void qc_json_set_number(JsonBuilder *json, const char *key, double value);
QC_PRIVATE_API void qc_json_set_boolean(JsonBuilder *json, const char *key, gboolean value);
/* A free size is -1, and an unknown rank null. */
QC_PRIVATE_API void qc_json_set_shape(JsonBuilder *json, const char *key, const QcShape *shape);
QC_PRIVATE_API void qc_json_begin_array(JsonBuilder *json, const char *key);
QC_PRIVATE_API void qc_json_begin_object(JsonBuilder *json, const char *key);
QC_PRIVATE_API char *qc_json_to_text(JsonBuilder *json, gboolean pretty);
/* Indented, and with a final newline. */
QC_PRIVATE_API void qc_json_append_file(JsonBuilder *json, GString *text);
