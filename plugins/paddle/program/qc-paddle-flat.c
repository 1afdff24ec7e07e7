#include "qc-paddle-flat.h"

#include <string.h>

#define MOST_VISITS 4

static guint32
read_number(PdFlat *self, gsize place, gsize size)
{
  guint32 number = 0;

  if (place > self->size || size > self->size - place)
    self->damaged = TRUE;
  else
    memcpy(&number, self->data + place, size);
  return number;
}

gsize
pd_flat_root(PdFlat *self)
{
  return read_number(self, 0, 4);
}

gsize
pd_flat_follow(PdFlat *self, gsize pointer)
{
  return pointer && !self->damaged ? pointer + read_number(self, pointer, 4) : 0;
}

gsize
pd_flat_field(PdFlat *self, gsize table, guint slot)
{
  if (!table)
    return 0;

  gsize slots = table - (gsize)(gssize)(gint32)read_number(self, table, 4), entry = 4 + 2 * slot;
  gsize offset = entry < read_number(self, slots, 2) ? read_number(self, slots + entry, 2) : 0;
  return offset ? table + offset : 0;
}

gsize
pd_flat_child(PdFlat *self, gsize table, guint slot)
{
  return pd_flat_follow(self, pd_flat_field(self, table, slot));
}

gsize
pd_flat_vector(PdFlat *self, gsize pointer, gsize element_size, gsize *count)
{
  gsize start = pd_flat_follow(self, pointer);

  *count = start ? read_number(self, start, 4) : 0;
  self->visited += *count * element_size;
  if (start && !self->damaged && *count <= (self->size - start - 4) / element_size &&
      self->visited / MOST_VISITS <= self->size)
    return start + 4;
  self->damaged |= start != 0;
  *count = 0;
  return 0;
}

guint32
pd_flat_number(PdFlat *self, gsize table, guint slot, gsize size)
{
  gsize field = pd_flat_field(self, table, slot);

  return field ? read_number(self, field, size) : 0;
}

char *
pd_flat_string(PdFlat *self, gsize pointer)
{
  gsize length, start = pd_flat_vector(self, pointer, 1, &length);
  char *text = g_strndup((const char *)self->data + start, length);

  self->damaged |= !g_utf8_validate(text, -1, NULL);
  return text;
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
  pd_flat_put(buffer, pointer, buffer->len - pointer);
  return append(buffer, NULL, sizeof(guint32));
}

GByteArray *
pd_flat_new(void)
{
  GByteArray *buffer = g_byte_array_new();

  append(buffer, NULL, sizeof(guint32));
  return buffer;
}

void
pd_flat_put(GByteArray *buffer, gsize place, guint32 value)
{
  memcpy(buffer->data + place, &value, sizeof value);
}

PdFlatTable
pd_flat_add_table(GByteArray *buffer, gsize pointer, guint slots)
{
  guint n_slots = g_bit_storage(slots);
  /* Its own size, the table's, and each field's offset. */
  guint16 layout[2 + PD_FLAT_MAX_SLOTS] = {4 + 2 * n_slots, 4};
  PdFlatTable table = {0};

  for (guint slot = 0; slot < n_slots; slot++) {
    if (slots >> slot & 1) {
      layout[2 + slot] = layout[1];
      layout[1] += 4;
    }
  }
  append(buffer, NULL, buffer->len % 2);
  gsize layout_start = append(buffer, layout, layout[0]), start = start_at(buffer, pointer, 4);
  pd_flat_put(buffer, start, start - layout_start);
  append(buffer, NULL, layout[1] - 4);
  for (guint slot = 0; slot < n_slots; slot++)
    table.fields[slot] = start + layout[2 + slot];
  return table;
}

gsize
pd_flat_add_vector(GByteArray *buffer, gsize pointer, gconstpointer data, gsize element_size,
                   gsize count)
{
  gsize start = start_at(buffer, pointer, MAX(element_size, 4));

  pd_flat_put(buffer, start, count);
  return append(buffer, data, element_size * count);
}

void
pd_flat_add_string(GByteArray *buffer, gsize pointer, const char *text)
{
  pd_flat_add_vector(buffer, pointer, text, 1, strlen(text));
  append(buffer, NULL, 1);
}
