/* As much of FlatBuffers as .tflite and .nb files need. A `pointer` is the place of a 32-bit
 * offset; the root table's is at 0. */
#pragma once

#include <glib.h>

#define QC_FLAT_MAX_SLOTS 16

/* Reading never leaves the buffer: it gives zeros and sets `damaged`. */
typedef struct {
  const guint8 *data;
  gsize size;
  gsize visited; /* bounds the work on a file that points at one part many times */
  gboolean damaged;
} QcFlat;

/* Where something starts, and 0 if it is absent. */
gsize qc_flat_root(QcFlat *self);
gsize qc_flat_follow(QcFlat *self, gsize pointer);
gsize qc_flat_field(QcFlat *self, gsize table, guint slot);
gsize qc_flat_child(QcFlat *self, gsize table, guint slot);
gsize qc_flat_vector(QcFlat *self, gsize pointer, gsize element_size, gsize *count);
/* The vector that a field points at. */
gsize qc_flat_list(QcFlat *self, gsize table, guint slot, gsize element_size, gsize *count);
/* One of a vector of tables, which starts at `list`. */
gsize qc_flat_item(QcFlat *self, gsize list, gsize index);
/* `size` bytes, without a sign: at a place, and in a field. */
guint64 qc_flat_read(QcFlat *self, gsize place, gsize size);
guint64 qc_flat_number(QcFlat *self, gsize table, guint slot, gsize size);
char *qc_flat_string(QcFlat *self, gsize pointer);
char *qc_flat_text(QcFlat *self, gsize table, guint slot);
/* Checks and counts a range that the caller is about to read. */
gboolean qc_flat_visit(QcFlat *self, guint64 start, guint64 size);

/* Writing goes from parents to children. Each function appends one thing, and aims `pointer` at it.
 * A table has 32 zeroed bits for each slot in the mask. */
typedef struct {
  gsize fields[QC_FLAT_MAX_SLOTS];
} QcFlatTable;

#define QC_FLAT_SLOTS(first, last) ((2u << (last)) - (1u << (first)))

/* `identifier` has four letters, or is NULL. */
GByteArray *qc_flat_new(const char *identifier);
QcFlatTable qc_flat_add_table(GByteArray *buffer, gsize pointer, guint slots);
/* Gives the place of the elements, which are zeros without `data`. */
gsize qc_flat_add_vector(GByteArray *buffer, gsize pointer, gconstpointer data, gsize element_size,
                         gsize count);
/* A vector of bytes that kernels can read in place, with vector instructions. */
void qc_flat_add_aligned_bytes(GByteArray *buffer, gsize pointer, GBytes *bytes);
void qc_flat_add_string(GByteArray *buffer, gsize pointer, const char *text);
void qc_flat_put(GByteArray *buffer, gsize place, guint32 value);
