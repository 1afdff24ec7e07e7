/* What the command prints. Text passes through qc_gst_printable(), as it may hold users' names. */
#pragma once

#include <json-glib/json-glib.h>

/* One line on standard output. */
void qc_print(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* One line of a summary: a title, and its value in the next column. */
void qc_print_field(const char *title, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* "qcore: KIND: TEXT" on standard error. */
void qc_print_problem(const char *kind, const char *text);

/* Rows of cells in aligned columns. */
typedef GPtrArray QcTable;
QcTable *qc_table_new(void);
void qc_table_add_row(QcTable *self, const char *const *cells);
#define qc_table_add(self, ...) qc_table_add_row(self, (const char *[]){__VA_ARGS__, NULL})
void qc_table_print(const QcTable *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QcTable, g_ptr_array_unref)

/* Unlike json-glib's own, these keep the text valid: NULL, NaN and infinity become null. */
void qc_json_set_text(JsonObject *object, const char *name, const char *text);
void qc_json_set_number(JsonObject *object, const char *name, double number);
void qc_json_print(JsonObject *object);

/* Reads what libqcore describes. Takes `text`, and passes NULL on. */
JsonObject *qc_json_parse(char *text, GError **error);
