/* What the command prints. Text passes through qc_gst_printable(), as it may hold users' names. */
#pragma once

#include "model/qc-json.h"

/* One line on standard output. */
void qc_print(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* One line of a summary: a title, and its value in the next column. */
void qc_print_field(const char *title, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* The line on the layers in int8, from the description of a model. */
void qc_print_layers(JsonObject *description);

/* The value of a measure, such as "flips", with its usual digits and unit. */
char *qc_format_measure(const char *measure, double value);

/* "qcore: KIND: TEXT" on standard error. */
void qc_print_problem(const char *kind, const char *text);

/* Rows of cells in aligned columns. */
typedef GPtrArray QcTable;
QcTable *qc_table_new(void);
void qc_table_add_row(QcTable *self, const char *const *cells);
#define qc_table_add(self, ...) qc_table_add_row(self, (const char *[]){__VA_ARGS__, NULL})
void qc_table_print(const QcTable *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QcTable, g_ptr_array_unref)

/* Closes the outermost object, and prints it on one line. */
void qc_json_print(JsonBuilder *json);
void qc_json_print_object(JsonObject *object);

/* Adds the members of `object` to the open object. */
void qc_json_add_members(JsonBuilder *json, JsonObject *object);

/* Reads what libqcore describes. Takes `text`, and passes NULL on. */
JsonObject *qc_json_parse(char *text, GError **error);
