/* Between one vector of uint8 codes and four of floats. Unpacking and then packing keeps the order.
 */
#pragma once

/* 2^23 plus each code of quarter `i`: zipping in an exponent is cheaper than converting. */
QC_INLINE Floats
unpack_biased(Bytes codes, int i)
{
  return (Floats)zip_shorts(zip_bytes(codes, (Bytes){0}, i / 2), 0x4b00 + (Shorts){0}, i % 2);
}

QC_INLINE Floats
unpack_codes(Bytes codes, int i, int zero_point)
{
  return unpack_biased(codes, i) - (0x1p23F + (float)zero_point);
}

/* `kind` is a constant, at least rounding->kind. */
QC_INLINE Bytes
pack_codes(const Floats x[4], const QcCpuRounding *rounding, QcRoundingKind kind)
{
  Ints rounded[4];

  UNROLLED
  for (int i = 0; i < 4; i++)
    rounded[i] = round_floats(
        kind == QC_ROUND_GENERAL
            ? min_floats(max_floats(x[i], splat_float(rounding->low)), splat_float(rounding->high))
            : x[i]);

  Shorts low = pack_ints(rounded[0], rounded[1]), high = pack_ints(rounded[2], rounded[3]);
  if (kind == QC_ROUND_PLAIN)
    return pack_shorts(low, high);

  Shorts zero_point = (Shorts)splat_int(rounding->zero_point_pair);
  return pack_shorts(add_shorts(low, zero_point), add_shorts(high, zero_point));
}

/* (2^23 + code) * scale + excess is exactly code * scale, so fusing rounds it just as a plain
 * product would. Only a general rounding can have scales so large that the excess is infinite. */
QC_INLINE Floats
scale_codes(Bytes codes, int i, float scale, float excess, QcRoundingKind kind)
{
  if (kind == QC_ROUND_GENERAL)
    return unpack_codes(codes, i, 0) * scale;
  return fused_multiply_add(unpack_biased(codes, i), splat_float(scale), splat_float(excess));
}

QC_INLINE Bytes
add_codes(Bytes a, Bytes b, const QcCpuAdder *adder, QcRoundingKind kind)
{
  Floats sums[4];

  UNROLLED
  for (int i = 0; i < 4; i++)
    sums[i] = (scale_codes(a, i, adder->a_scale, adder->a_excess, kind) +
               scale_codes(b, i, adder->b_scale, adder->b_excess, kind)) +
              adder->offset;
  return pack_codes(sums, &adder->rounding, kind);
}
