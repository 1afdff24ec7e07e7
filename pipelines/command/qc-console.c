#include "qc-console.h"

#include <stdio.h>

#include "qcore-gst.h"

/* A longer cell pushes the rest of its row along, and does not widen the column. */
#define MAX_COLUMN_WIDTH 60
#define MAX_COLUMNS 16

static void
print_line(const char *title, const char *format, va_list arguments)
{
  g_autofree char *text = g_strdup_vprintf(format, arguments);
  g_autofree char *safe = qc_gst_printable(text);

  if (title)
    printf("  %-15s", title);
  puts(safe);
}

void
qc_print(const char *format, ...)
{
  va_list arguments;

  va_start(arguments, format);
  print_line(NULL, format, arguments);
  va_end(arguments);
}

void
qc_print_field(const char *title, const char *format, ...)
{
  va_list arguments;

  va_start(arguments, format);
  print_line(title, format, arguments);
  va_end(arguments);
}

void
qc_print_layers(JsonObject *description)
{
  JsonObject *layers = json_object_get_object_member(description, "layers");

  qc_print_field("Layers", "%d in int8, %d in float",
                 (int)json_object_get_int_member(layers, "int8"),
                 (int)json_object_get_int_member(layers, "float"));
}

char *
qc_format_measure(const char *measure, double value)
{
  if (g_str_equal(measure, "cosine"))
    return g_strdup_printf("%.5f", value);
  if (g_str_equal(measure, "sqnr"))
    return g_strdup_printf("%.1f dB", value);
  return g_strdup_printf("%.2f%s", value,
                         strstr(measure, "top") || g_str_equal(measure, "flips") ? "%" : "");
}

void
qc_print_problem(const char *kind, const char *text)
{
  g_autofree char *safe = qc_gst_printable(text);

  fflush(stdout);
  fprintf(stderr, "qcore: %s: %s\n", kind, safe);
}

QcTable *
qc_table_new(void)
{
  return g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
}

void
qc_table_add_row(QcTable *self, const char *const *cells)
{
  GPtrArray *row = g_ptr_array_new_with_free_func(g_free);

  for (; *cells && row->len < MAX_COLUMNS; cells++)
    g_ptr_array_add(row, qc_gst_printable(*cells));
  g_ptr_array_add(self, row);
}

void
qc_table_print(const QcTable *self)
{
  int widths[MAX_COLUMNS] = {0};

  for (guint i = 0; i < self->len; i++) {
    const GPtrArray *row = self->pdata[i];
    for (guint column = 0; column < row->len; column++)
      widths[column] =
          CLAMP(g_utf8_strlen(row->pdata[column], -1), widths[column], MAX_COLUMN_WIDTH);
  }
  for (guint i = 0; i < self->len; i++) {
    const GPtrArray *row = self->pdata[i];
    g_autoptr(GString) line = g_string_new(NULL);

    for (guint column = 0; column < row->len; column++) {
      const char *cell = row->pdata[column];
      int padding = widths[column] - g_utf8_strlen(cell, -1);
      g_string_append_printf(line, "  %s%*s", cell, MAX(padding, 0), "");
    }
    puts(g_strchomp(line->str));
  }
}

void
qc_json_print(JsonBuilder *json)
{
  g_autofree char *text = qc_json_to_text(json_builder_end_object(json), FALSE);

  puts(text);
}

static void
add_member(JsonObject *object, const char *key, JsonNode *node, gpointer json)
{
  json_builder_add_value(json_builder_set_member_name(json, key), json_node_copy(node));
}

void
qc_json_add_members(JsonBuilder *json, JsonObject *object)
{
  json_object_foreach_member(object, add_member, json);
}

void
qc_json_print_object(JsonObject *object)
{
  g_autoptr(JsonBuilder) json = qc_json_new_object();

  qc_json_add_members(json, object);
  qc_json_print(json);
}

JsonObject *
qc_json_parse(char *text, GError **error)
{
  g_autoptr(JsonNode) root = text ? json_from_string(text, error) : NULL;

  g_free(text);
  return root ? json_node_dup_object(root) : NULL;
}
