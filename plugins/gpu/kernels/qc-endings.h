/* From a convolution's sums, which include the bias, to what it stores. `ending` is known at
 * compile time, so the usual ones have no branches on types or alignment. */

/* For the kernels whose sums are floats. */
#define QC_GPU_END_FLOATS QC_GPU_N_ENDINGS

/* Of four neighbouring channels. The last three are those of QcGateChannel. */
struct QuadConstants {
  ivec4 multipliers, spans, offsets, gains;
};

QC_FUNCTION bool
has_gate(int ending)
{
  return ending == QC_GPU_END_GATE || (ending == QC_GPU_END_ANY && p.gate != QC_GPU_ABSENT);
}

QC_FUNCTION bool
has_residual(int ending)
{
  return ending == QC_GPU_END_RESIDUAL ||
         (ending != QC_GPU_END_BYTES && p.b.address != QC_GPU_ABSENT);
}

QC_FUNCTION bool
ends_in_words(int ending)
{
  return ending != QC_GPU_END_ANY && ending != QC_GPU_END_FLOATS;
}

/* A slot is a channel's place among the packed ones, where each group is padded. */
QC_FUNCTION ivec4
load_bias(int slot)
{
  return constant_words(p.bias + 4 * slot);
}

/* Of the quad that is so many further on, so that a thread's quads share one address. */
QC_FUNCTION QuadConstants
load_quad_constants(int ending, int slot, int quad)
{
  QuadConstants constants;

  constants.multipliers = constants.spans = constants.offsets = constants.gains = splat(0);
  if (ending != QC_GPU_END_FLOATS)
    constants.multipliers = constant_vector(p.multipliers + 4 * slot, quad);
  if (has_gate(ending)) {
    constants.spans = constant_vector(p.gate_spans + 4 * slot, quad);
    constants.offsets = constant_vector(p.gate_offsets + 4 * slot, quad);
    constants.gains = constant_vector(p.gate_gains + 4 * slot, quad);
  }
  return constants;
}

QC_FUNCTION int
multiply_fractions(int a, int b)
{
  return (a * b + 16384) >> 15;
}

QC_FUNCTION int
apply_gate(float v, int span, int offset, int gain)
{
  int x = floatBitsToInt(round_between(v, -32768.0f, 32767.0f)) - QC_GPU_ROUNDER_BITS;
  int position = x * span;
  int index = min(max(position >> 16, -QC_GPU_GATE_SIZE / 2), QC_GPU_GATE_SIZE / 2 - 1);
  int segment = constant_word(p.gate + 4 * (index & (QC_GPU_GATE_SIZE - 1)));
  int gate = (segment & 0xffff) + (((position & 0xffff) * (segment >> 16)) >> 16);
  int shifted = min(max(multiply_fractions(x, gate) + offset, -32768), 32767);

  return min(max(multiply_fractions(shifted, gain), p.bounds.min_quantized),
             p.bounds.max_quantized);
}

QC_FUNCTION float
scale_sum(int sum, int multiplier)
{
  return exact_mul(float(sum), intBitsToFloat(multiplier));
}

QC_FUNCTION float
byte_of(int word, int index)
{
  return float((uint(word) >> (8 * index)) & 255u);
}

/* Of a level and a byte of the residual. round_to_bytes() sees to the upper bound. */
QC_FUNCTION float
add_residual(float level, int residual, int index)
{
  return at_least(add_levels(level, byte_of(residual, index)), p.add_bounds.least_steps);
}

QC_FUNCTION int
add_words(int levels, int residual)
{
  float totals[4];

  QC_UNROLL
  for (int i = 0; i < 4; i++)
    totals[i] = add_residual(byte_of(levels, i), residual, i);
  return round_to_bytes(totals[0], totals[1], totals[2], totals[3]);
}

/* The four bytes of an ending that ends_in_words(). A gate's residual is left to add_words(). */
QC_FUNCTION int
make_word(int ending, QuadConstants constants, ivec4 sums, int residual)
{
  ivec4 y;
  float totals[4];

  QC_UNROLL
  for (int i = 0; i < 4; i++) {
    float real = scale_sum(sums[i], constants.multipliers[i]);
    y[i] = has_gate(ending)
               ? apply_gate(real, constants.spans[i], constants.offsets[i], constants.gains[i])
               : floatBitsToInt(round_to_levels(real, p.bounds));
  }
  if (ending != QC_GPU_END_RESIDUAL)
    return has_gate(ending) ? pack_bytes(y) : pack_rounded(y, p.bounds.zero_point);

  QC_UNROLL
  for (int i = 0; i < 4; i++)
    totals[i] =
        add_residual(exact_add(intBitsToFloat(y[i]), p.bounds.rounded_to_level), residual, i);
  return round_to_bytes(totals[0], totals[1], totals[2], totals[3]);
}

/* A load cannot pass a store, so callers make all of these ahead of their first finish_quad(). */
QC_FUNCTION int
load_residual_word(int ending, int pixel, int channel)
{
  return ends_in_words(ending) && has_residual(ending) ? load_word(address_of(p.b, pixel, channel))
                                                       : 0;
}

QC_FUNCTION void
finish_quad(int ending, QuadConstants constants, int pixel, int channel, int count, ivec4 sums,
            int residual_word)
{
  bool floats = ending == QC_GPU_END_FLOATS;
  ivec4 y;

  if (ends_in_words(ending)) {
    int word = make_word(ending, constants, sums, residual_word);
    if (ending == QC_GPU_END_GATE && has_residual(ending))
      word = add_words(word, residual_word);
    store_word(address_of(p.y, pixel, channel), word);
    return;
  }
  QC_UNROLL
  for (int i = 0; i < 4; i++) {
    float real = floats ? intBitsToFloat(sums[i]) : scale_sum(sums[i], constants.multipliers[i]);
    if (floats || holds_floats(p.y))
      y[i] = clamp_float(real, p.bounds);
    else if (has_gate(ending))
      y[i] = apply_gate(real, constants.spans[i], constants.offsets[i], constants.gains[i]);
    else
      y[i] = saturate_to_byte(real, p.bounds);
  }
  if (!floats && p.table != QC_GPU_ABSENT) {
    QC_UNROLL
    for (int i = 0; i < 4; i++)
      y[i] = constant_byte(p.table + y[i]);
  }
  if (has_residual(ending)) {
    ivec4 other = load_quad(p.b, address_of(p.b, pixel, channel), count);
    QC_UNROLL
    for (int i = 0; i < 4; i++)
      y[i] = add_elements(y[i], other[i]);
  }
  store_quad(address_of(p.y, pixel, channel), count, y);
}
