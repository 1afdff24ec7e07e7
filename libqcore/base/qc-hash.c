#include "base/qc-hash.h"

#include <string.h>

#define LANES 4

/* For a given state, different words give different results. */
static inline guint64
mix(guint64 state, guint64 word)
{
  state = (state ^ word) * G_GUINT64_CONSTANT(0x9e3779b97f4a7c15);
  return state ^ (state >> 29);
}

guint64
qc_hash(guint64 seed, gconstpointer data, gsize size)
{
  guint64 lanes[LANES] = {1, 2, 3, 4}, words[LANES], hash = mix(seed, size);
  gsize done = 0;

  for (; done + sizeof words <= size; done += sizeof words) {
    memcpy(words, (const guint8 *)data + done, sizeof words);
    for (int i = 0; i < LANES; i++)
      lanes[i] = mix(lanes[i], words[i]);
  }
  memset(words, 0, sizeof words);
  if (done < size)
    memcpy(words, (const guint8 *)data + done, size - done);
  for (int i = 0; i < LANES; i++)
    hash = mix(hash, mix(lanes[i], words[i]));
  return hash;
}
