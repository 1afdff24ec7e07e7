/* As much of FlatBuffers as .nb files need. A `pointer` is the place of a 32-bit offset; the root
 * table's is at 0. */
#pragma once

#include <glib.h>

#define PD_FLAT_MAX_SLOTS 16

/* Reading never leaves the buffer: it gives zeros and sets `damaged`. */
typedef struct {
  const guint8 *data;
  gsize size;
  gsize visited; /* bounds the work on a file that points at one part many times */
  gboolean damaged;
} PdFlat;

/* Where something starts, and 0 if it is absent. */
gsize pd_flat_root(PdFlat *self);
gsize pd_flat_follow(PdFlat *self, gsize pointer);
gsize pd_flat_field(PdFlat *self, gsize table, guint slot);
gsize pd_flat_child(PdFlat *self, gsize table, guint slot);
gsize pd_flat_vector(PdFlat *self, gsize pointer, gsize element_size, gsize *count);
/* A field of `size` bytes, without a sign. */
guint32 pd_flat_number(PdFlat *self, gsize table, guint slot, gsize size);
char *pd_flat_string(PdFlat *self, gsize pointer);

/* Writing goes from parents to children. Each function appends one thing, and aims `pointer` at it.
 * A table has 32 zeroed bits for each slot in the mask. */
typedef struct {
  gsize fields[PD_FLAT_MAX_SLOTS];
} PdFlatTable;

GByteArray *pd_flat_new(void);
PdFlatTable pd_flat_add_table(GByteArray *buffer, gsize pointer, guint slots);
/* Gives the place of the elements, which are zeros without `data`. */
gsize pd_flat_add_vector(GByteArray *buffer, gsize pointer, gconstpointer data, gsize element_size,
                         gsize count);
void pd_flat_add_string(GByteArray *buffer, gsize pointer, const char *text);
void pd_flat_put(GByteArray *buffer, gsize place, guint32 value);
