/* A binary heap that gives the largest key first, and among equal keys the lowest index. Taking
 * the best k of n costs n + k log n. */
#pragma once

#include <glib.h>

typedef struct {
  double key;
  gint64 index;
} QcRanked;

static inline gboolean
qc_ranks_ahead(QcRanked a, QcRanked b)
{
  return (a.key > b.key) | ((a.key == b.key) & (a.index < b.index));
}

/* Puts `item` at `place`, or below it where it belongs. */
static inline void
qc_heap_sift(QcRanked *heap, gint64 count, gint64 place, QcRanked item)
{
  for (gint64 child = 2 * place + 1; child < count; child = 2 * place + 1) {
    if (child + 1 < count)
      child += qc_ranks_ahead(heap[child + 1], heap[child]);
    if (!qc_ranks_ahead(heap[child], item))
      break;
    heap[place] = heap[child];
    place = child;
  }
  heap[place] = item;
}

static inline void
qc_heap_build(QcRanked *heap, gint64 count)
{
  for (gint64 place = count / 2 - 1; place >= 0; place--)
    qc_heap_sift(heap, count, place, heap[place]);
}

/* Leaves a heap of `count` - 1. */
static inline QcRanked
qc_heap_pop(QcRanked *heap, gint64 count)
{
  QcRanked best = heap[0];

  qc_heap_sift(heap, count - 1, 0, heap[count - 1]);
  return best;
}
