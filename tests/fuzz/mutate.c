/* Changed bytes mostly break a message's lengths, and then only the protobuf library is tested.
 * This needs no schema: whatever parses as a message is taken for one. */
#include "mutate.h"

#include <math.h>

#define ROOM_TO_GROW 16
#define ONE_IN(n) (g_rand_int_range(random, 0, n) == 0)
#define ONE_OF(array) (array)[g_rand_int_range(random, 0, G_N_ELEMENTS(array))]

enum {
  VARINT = 0,
  FIXED64 = 1,
  SIZED = 2,
  FIXED32 = 5
};

typedef struct {
  guint64 tag;
  guint start, content, end;
} Field;

static gboolean
read_varint(const GByteArray *bytes, guint *at, guint64 *value)
{
  *value = 0;
  for (int shift = 0; shift < 64 && *at < bytes->len; shift += 7) {
    *value |= (guint64)(bytes->data[*at] & 0x7f) << shift;
    if (bytes->data[(*at)++] < 0x80)
      return TRUE;
  }
  return FALSE;
}

static void
append_varint(GByteArray *bytes, guint64 value)
{
  for (; value >= 0x80; value >>= 7)
    g_byte_array_append(bytes, &(guint8){value | 0x80}, 1);
  g_byte_array_append(bytes, &(guint8){value}, 1);
}

static gboolean
read_field(const GByteArray *message, guint at, Field *field)
{
  guint64 value = 0;

  field->start = at;
  if (!read_varint(message, &at, &field->tag) || field->tag < 8)
    return FALSE;

  guint type = field->tag % 8;
  if (type == VARINT || type == SIZED ? !read_varint(message, &at, &value)
                                      : type != FIXED64 && type != FIXED32)
    return FALSE;
  guint64 length = type == SIZED ? value : type == FIXED64 ? 8 : type == FIXED32 ? 4 : 0;
  field->content = at;
  field->end = at + length;
  return length <= message->len - at;
}

static gboolean
choose_field(const GByteArray *message, GRand *random, Field *chosen)
{
  Field field = {0};
  int count = 0;

  while (field.end < message->len) {
    if (!read_field(message, field.end, &field))
      return FALSE;
    /* Names are many and matter little, so larger fields are chosen more often. */
    int weight = g_bit_storage(field.end - field.start);
    weight *= weight;
    count += weight;
    if (g_rand_int_range(random, 0, count) < weight)
      *chosen = field;
  }
  return count > 0;
}

static gint64
choose_integer(GRand *random)
{
  static const gint64 edges[] = {255,       256,        4097,       65536,       1 << 24,
                                 1 << 30,   G_MAXINT32, G_MININT32, G_MAXUINT32, 1LL << 32,
                                 1LL << 40, 1LL << 62,  G_MAXINT64, G_MININT64,  -65536};

  return ONE_IN(3) ? ONE_OF(edges) : g_rand_int_range(random, -4, 20);
}

static float
choose_float(GRand *random)
{
  static const float edges[] = {0, -1, 0.5F, 3, 1e-42F, 1e-20F, 1e9F, 3e38F, INFINITY, NAN};

  return ONE_OF(edges);
}

/* A name, or the elements of a tensor. */
static void
mutate_bytes(GByteArray *bytes, GRand *random)
{
  guint size = bytes->len;

  if (size > 0 && size % 8 == 0 && ONE_IN(2)) {
    ((gint64 *)bytes->data)[g_rand_int_range(random, 0, size / 8)] = choose_integer(random);
  } else if (size > 0 && size % 4 == 0 && ONE_IN(2)) {
    ((float *)bytes->data)[g_rand_int_range(random, 0, size / 4)] = choose_float(random);
  } else {
    g_byte_array_set_size(bytes, size + ROOM_TO_GROW);
    g_byte_array_set_size(bytes, LLVMFuzzerMutate(bytes->data, size, bytes->len));
  }
}

static void
append_changed(GByteArray *result, const GByteArray *message, const Field *field, GRand *random)
{
  g_autoptr(GByteArray) content = g_byte_array_new();

  append_varint(result, field->tag);
  g_byte_array_append(content, message->data + field->content, field->end - field->content);
  if (field->tag % 8 == SIZED) {
    mutate_message(content, random);
    append_varint(result, content->len);
  } else if (field->tag % 8 == VARINT) {
    append_varint(result, choose_integer(random));
  } else {
    memcpy(content->data, &(float){choose_float(random)}, sizeof(float));
  }
  g_byte_array_append(result, content->data, content->len);
}

void
mutate_message(GByteArray *message, GRand *random)
{
  g_autoptr(GByteArray) result = g_byte_array_new();
  Field field = {0};

  if (!choose_field(message, random, &field)) {
    mutate_bytes(message, random);
    return;
  }
  g_byte_array_append(result, message->data, field.start);
  if (!ONE_IN(12))
    append_changed(result, message, &field, random);
  else if (ONE_IN(2)) /* twice; otherwise it is left out */
    for (int copy = 0; copy < 2; copy++)
      g_byte_array_append(result, message->data + field.start, field.end - field.start);
  g_byte_array_append(result, message->data + field.end, message->len - field.end);
  g_byte_array_append(g_byte_array_set_size(message, 0), result->data, result->len);
}

static gboolean
is_in_token(guint8 byte)
{
  return !strchr("{}[],: \n", byte);
}

/* A number, a word or a string, as far as that has no punctuation. */
static guint
choose_token(const GByteArray *text, GRand *random, guint *length)
{
  guint start = g_rand_int_range(random, 0, (int)text->len), end;

  while (start < text->len && !is_in_token(text->data[start]))
    start++;
  while (start > 0 && is_in_token(text->data[start - 1]))
    start--;
  for (end = start; end < text->len && is_in_token(text->data[end]);)
    end++;
  *length = end - start;
  return start;
}

void
mutate_json(GByteArray *text, GRand *random)
{
  static const char *const odd[] = {"null", "[]", "{}", "\"\"", "true", "0.5", "-1e30", "[[1]]"};
  g_autoptr(GString) result = g_string_new_len((const char *)text->data, text->len);
  g_autofree char *token = NULL;
  guint length, start = choose_token(text, random, &length);

  if (ONE_IN(2))
    token = g_strndup(result->str + start, length);
  else if (ONE_IN(4))
    token = g_strdup(odd[g_rand_int_range(random, 0, G_N_ELEMENTS(odd))]);
  else
    token = g_strdup_printf("%" G_GINT64_FORMAT, (gint64)choose_integer(random));
  start = choose_token(text, random, &length);
  g_string_insert(g_string_erase(result, start, length), start, token);
  g_byte_array_append(g_byte_array_set_size(text, 0), (const guint8 *)result->str, result->len);
}
