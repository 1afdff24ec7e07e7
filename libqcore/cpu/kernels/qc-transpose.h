/* Transposes a square of elements in each block. */
#pragma once

/* A block has 16 bytes or 4 lanes, and `x` has as many vectors. Zipping each of the first half with
 * its counterpart in the second moves one bit of every element's row number into its column number.
 */
QC_INLINE void
transpose_blocks(Bytes x[], int element_size)
{
  const int count = 16 / element_size;

  UNROLLED
  for (int bit = 1; bit < count; bit *= 2) {
    Bytes zipped[16];
    UNROLLED
    for (int i = 0; i < count; i++) {
      Bytes a = x[i / 2], b = x[i / 2 + count / 2];
      zipped[i] = element_size == 1 ? (Bytes)zip_bytes(a, b, i % 2)
                                    : (Bytes)zip_ints((Ints)a, (Ints)b, i % 2);
    }
    UNROLLED
    for (int i = 0; i < count; i++)
      x[i] = zipped[i];
  }
}
