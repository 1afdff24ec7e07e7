/* An activation in the epilogue, as QcGateChannel of runtime/qc-plan.h defines it. Four vectors of
 * floats become two of shorts, which halves the cost of all that follows. */
#pragma once

/* The QcGateChannel of four vectors, packed as their values are. */
typedef struct {
  Shorts spans[2], offsets[2], gains[2];
} GateChannels;

/* The four vectors repeat those of a panel that has only `vectors`. */
QC_INLINE Shorts
pack_gate_row(const guint8 *rows, int vectors, int row, int half)
{
  const guint8 *first = rows + row * vectors * VECTOR_SIZE;

  return pack_ints((Ints)load(first + 2 * half % vectors * VECTOR_SIZE),
                   (Ints)load(first + (2 * half + 1) % vectors * VECTOR_SIZE));
}

QC_INLINE GateChannels
load_gate_channels(const guint8 *rows, int vectors)
{
  return (GateChannels){
      .spans = {pack_gate_row(rows, vectors, 0, 0), pack_gate_row(rows, vectors, 0, 1)},
      .offsets = {pack_gate_row(rows, vectors, 1, 0), pack_gate_row(rows, vectors, 1, 1)},
      .gains = {pack_gate_row(rows, vectors, 2, 0), pack_gate_row(rows, vectors, 2, 1)},
  };
}

/* A shuffle takes 16 entries, and gives 0 where an index has its top bit set. That bit, the
 * segment's sign, chooses between the table's halves. */
QC_INLINE Bytes
look_up_bytes(const guint8 *table, Bytes indices)
{
  return shuffle_bytes(splat_block(table), indices) |
         shuffle_bytes(splat_block(table + QC_BLOCK_SIZE), indices ^ 0x80);
}

QC_INLINE Shorts
look_up_segments(const QcCpuGateTable *table, const Shorts segments[2], int half)
{
#ifdef PERMUTE_SHORTS
  return PERMUTE_SHORTS(load((const guint8 *)table->entries), segments[half]);
#else
  /* Both halves are looked up at once, and the compiler shares that between the two calls. */
  Bytes indices = pack_shorts(segments[0] & 0x8f, segments[1] & 0x8f);

  return zip_bytes(look_up_bytes(table->low_bytes, indices),
                   look_up_bytes(table->high_bytes, indices), half);
#endif
}

/* Four vectors of values between the two halves of the work. */
typedef struct {
  Shorts x[2], segments[2];
} Located;

QC_INLINE Located
locate_in_gate(Floats v[4], const QcCpuGate *gate, const GateChannels *channels)
{
  Located at;

  /* What is too low for int32 converts to its minimum, but on x86 so does what is too high. */
  if (G_UNLIKELY(gate->needs_bounds)) {
    UNROLLED
    for (int i = 0; i < 4; i++)
      v[i] = min_floats(v[i], splat_float(G_MAXINT16));
  }
  UNROLLED
  for (int i = 0; i < 2; i++) {
    at.x[i] = pack_ints(round_floats(v[2 * i]), round_floats(v[2 * i + 1]));
    at.segments[i] = clamp_shorts(multiply_high(at.x[i], channels->spans[i]), -QC_GATE_SIZE / 2,
                                  QC_GATE_SIZE / 2 - 1);
  }
  return at;
}

/* The result is in the order of pack_quantized(). */
QC_INLINE Bytes
apply_gate(const Located *at, const QcCpuGate *gate, const GateChannels *channels)
{
  const Shorts *x = at->x, *segments = at->segments;
  Shorts y[2];

  UNROLLED
  for (int i = 0; i < 2; i++) {
    Shorts place = x[i] * channels->spans[i];
    Shorts factor = look_up_segments(&gate->starts, segments, i) +
                    multiply_high_unsigned(place, look_up_segments(&gate->rises, segments, i));
    y[i] = multiply_fractions(add_shorts(multiply_fractions(x[i], factor), channels->offsets[i]),
                              channels->gains[i]);
  }
  if (G_UNLIKELY(gate->needs_bounds))
    return pack_shorts(clamp_shorts(y[0], gate->min, gate->max),
                       clamp_shorts(y[1], gate->min, gate->max));
  return pack_shorts(y[0], y[1]);
}
