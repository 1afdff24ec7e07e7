#include "qc-flatbuffer.h"

#include <string.h>

#define MOST_VISITS 4
#define DATA_ALIGNMENT 16

guint64
qc_flat_read(QcFlat *self, gsize place, gsize size)
{
  guint64 number = 0;

  if (place > self->size || size > self->size - place)
    self->damaged = TRUE;
  else
    memcpy(&number, self->data + place, size);
  return number;
}

gsize
qc_flat_root(QcFlat *self)
{
  return qc_flat_read(self, 0, 4);
}

gsize
qc_flat_follow(QcFlat *self, gsize pointer)
{
  return pointer && !self->damaged ? pointer + qc_flat_read(self, pointer, 4) : 0;
}

gsize
qc_flat_field(QcFlat *self, gsize table, guint slot)
{
  if (!table)
    return 0;

  gsize slots = table - (gsize)(gssize)(gint32)qc_flat_read(self, table, 4), entry = 4 + 2 * slot;
  gsize offset = entry < qc_flat_read(self, slots, 2) ? qc_flat_read(self, slots + entry, 2) : 0;
  return offset ? table + offset : 0;
}

gsize
qc_flat_child(QcFlat *self, gsize table, guint slot)
{
  return qc_flat_follow(self, qc_flat_field(self, table, slot));
}

gboolean
qc_flat_visit(QcFlat *self, guint64 start, guint64 size)
{
  self->visited += size;
  if (start > self->size || size > self->size - start || self->visited / MOST_VISITS > self->size)
    self->damaged = TRUE;
  return !self->damaged;
}

gsize
qc_flat_vector(QcFlat *self, gsize pointer, gsize element_size, gsize *count)
{
  gsize start = qc_flat_follow(self, pointer);

  *count = start ? qc_flat_read(self, start, 4) : 0;
  if (start && qc_flat_visit(self, start + 4, *count * element_size))
    return start + 4;
  *count = 0;
  return 0;
}

gsize
qc_flat_list(QcFlat *self, gsize table, guint slot, gsize element_size, gsize *count)
{
  return qc_flat_vector(self, qc_flat_field(self, table, slot), element_size, count);
}

gsize
qc_flat_item(QcFlat *self, gsize list, gsize index)
{
  return qc_flat_follow(self, list + 4 * index);
}

guint64
qc_flat_number(QcFlat *self, gsize table, guint slot, gsize size)
{
  gsize field = qc_flat_field(self, table, slot);

  return field ? qc_flat_read(self, field, size) : 0;
}

char *
qc_flat_string(QcFlat *self, gsize pointer)
{
  gsize length, start = qc_flat_vector(self, pointer, 1, &length);
  char *text = g_strndup((const char *)self->data + start, length);

  self->damaged |= !g_utf8_validate(text, -1, NULL);
  return text;
}

char *
qc_flat_text(QcFlat *self, gsize table, guint slot)
{
  return qc_flat_string(self, qc_flat_field(self, table, slot));
}

static gsize
append(GByteArray *buffer, gconstpointer data, gsize size)
{
  gsize start = buffer->len;

  g_byte_array_set_size(buffer, start + size);
  if (data)
    memcpy(buffer->data + start, data, size);
  else
    memset(buffer->data + start, 0, size);
  return start;
}

/* Starts a table or vector, with what follows its first word aligned. */
static gsize
start_at(GByteArray *buffer, gsize pointer, gsize alignment)
{
  append(buffer, NULL, -(buffer->len + sizeof(guint32)) % alignment);
  qc_flat_put(buffer, pointer, buffer->len - pointer);
  return append(buffer, NULL, sizeof(guint32));
}

GByteArray *
qc_flat_new(const char *identifier)
{
  GByteArray *buffer = g_byte_array_new();

  append(buffer, NULL, sizeof(guint32));
  if (identifier)
    append(buffer, identifier, strlen(identifier));
  return buffer;
}

void
qc_flat_put(GByteArray *buffer, gsize place, guint32 value)
{
  memcpy(buffer->data + place, &value, sizeof value);
}

QcFlatTable
qc_flat_add_table(GByteArray *buffer, gsize pointer, guint slots)
{
  guint n_slots = g_bit_storage(slots);
  /* Its own size, the table's, and each field's offset. */
  guint16 layout[2 + QC_FLAT_MAX_SLOTS] = {4 + 2 * n_slots, 4};
  QcFlatTable table = {0};

  for (guint slot = 0; slot < n_slots; slot++) {
    if (slots >> slot & 1) {
      layout[2 + slot] = layout[1];
      layout[1] += 4;
    }
  }
  append(buffer, NULL, buffer->len % 2);
  gsize layout_start = append(buffer, layout, layout[0]), start = start_at(buffer, pointer, 4);
  qc_flat_put(buffer, start, start - layout_start);
  append(buffer, NULL, layout[1] - 4);
  for (guint slot = 0; slot < n_slots; slot++)
    table.fields[slot] = start + layout[2 + slot];
  return table;
}

gsize
qc_flat_add_vector(GByteArray *buffer, gsize pointer, gconstpointer data, gsize element_size,
                   gsize count)
{
  gsize start = start_at(buffer, pointer, MAX(element_size, 4));

  qc_flat_put(buffer, start, count);
  return append(buffer, data, element_size * count);
}

void
qc_flat_add_aligned_bytes(GByteArray *buffer, gsize pointer, GBytes *bytes)
{
  qc_flat_put(buffer, start_at(buffer, pointer, DATA_ALIGNMENT), g_bytes_get_size(bytes));
  append(buffer, g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
}

void
qc_flat_add_string(GByteArray *buffer, gsize pointer, const char *text)
{
  qc_flat_add_vector(buffer, pointer, text, 1, strlen(text));
  append(buffer, NULL, 1);
}
