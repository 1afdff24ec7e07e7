/* Puts input into the lanes that qc-conv.h multiplies. */
#pragma once

#include "cpu/kernels/qc-dot.h"

QC_INLINE Bytes
shift_input(Bytes x)
{
  return x ^ INPUT_SHIFT;
}

/* May write up to two vectors beyond each row. */
static void
stage(const QcCpuMap *map)
{
  const QcCpuMap local = *map;

  for (gint64 row = 0; row < local.rows; row++) {
    const guint8 *source = local.a.data + row * local.a.row_stride;
    guint8 *target = local.y.data + row * local.y.row_stride;
    for (gint64 i = 0; i < local.columns; i += VECTOR_SIZE) {
      Bytes x = shift_input(load_up_to(source + i, local.columns - i));
      if (DEPTH == 2) {
        store(target + 2 * i, (Bytes)zip_bytes(order_for_one_zip(x), (Bytes){0}, FALSE));
        store(target + 2 * i + VECTOR_SIZE,
              (Bytes)zip_bytes(order_for_one_zip(x), (Bytes){0}, TRUE));
      } else {
        store(target + i, x);
      }
    }
  }
}

/* From up to a vector of each row. `vectors` of lanes are wanted. */
QC_INLINE void
interleave_vector(const guint8 *const rows[4], gint64 offset, gint64 size, guint8 *target,
                  int vectors)
{
  Bytes x[4] = {0};

  if (DEPTH == 1) {
    store(target, load_first(rows[0] + offset, size, VECTOR_SIZE));
    return;
  }
  UNROLLED
  for (int i = 0; i < DEPTH; i++)
    x[i * 4 / DEPTH] =
        order_for_zipping(shift_input(load_first(rows[i] + offset, size, VECTOR_SIZE)));
  UNROLLED
  for (int i = 0; i < vectors; i++)
    store(target + i * VECTOR_SIZE,
          (Bytes)zip_shorts(zip_bytes(x[0], x[1], i / 2), zip_bytes(x[2], x[3], i / 2), i % 2));
}

QC_INLINE guint8 *
pad(guint8 *target, gint64 size, gint32 padding)
{
  for (gint64 i = 0; i < size; i += VECTOR_SIZE)
    store(target + i, (Bytes)splat_int(padding));
  return target + size;
}

static void
interleave(const QcCpuInterleave *shared)
{
  const QcCpuInterleave job = *shared;
  const int growth = QC_LANE_SIZE / INPUT_SIZE;
  guint8 *target = pad(job.output, job.before * job.pitch, job.padding);
  gint64 runs = job.columns, size = job.channels * INPUT_SIZE;

  if (size == job.pixel_size && size * growth == job.pitch) {
    size *= runs;
    runs = 1;
  }
  for (gint64 run = 0; run < runs; run++) {
    gint64 start = run * job.pixel_size, i = 0;
    guint8 *lanes = target + run * job.pitch;
    for (; i + VECTOR_SIZE <= size; i += VECTOR_SIZE)
      interleave_vector(job.rows, start + i, VECTOR_SIZE, lanes + i * growth, 4);
    if (size - i > VECTOR_SIZE / 2)
      interleave_vector(job.rows, start + i, size - i, lanes + i * growth, 4);
    else if (size > i)
      interleave_vector(job.rows, start + i, size - i, lanes + i * growth, 2);
  }
  pad(target + job.columns * job.pitch, job.after * job.pitch, job.padding);
}
