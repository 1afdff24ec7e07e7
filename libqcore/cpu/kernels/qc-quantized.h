/* Between one vector of uint8 values and four of floats. Unpacking and packing keep the order. */
#pragma once

#define HIGH_BITS_OF_2_23 0x4b00

/* 2^23 plus each value of quarter `i`: zipping in an exponent is cheaper than converting. */
QC_INLINE Floats
unpack_biased(Bytes values, int i)
{
  return (Floats)zip_shorts(zip_bytes(values, (Bytes){0}, i / 2), HIGH_BITS_OF_2_23 + (Shorts){0},
                            i % 2);
}

QC_INLINE Floats
unpack_quantized(Bytes values, int i, int zero_point)
{
  return unpack_biased(values, i) - (0x1p23F + (float)zero_point);
}

/* `kind` is a constant, at least saturation->kind. */
QC_INLINE Bytes
pack_quantized(const Floats x[4], const QcCpuSaturation *saturation, QcSaturationKind kind)
{
  Ints rounded[4];

  UNROLLED
  for (int i = 0; i < 4; i++)
    rounded[i] = round_floats(kind == QC_SATURATE_GENERAL
                                  ? min_floats(max_floats(x[i], splat_float(saturation->low)),
                                               splat_float(saturation->high))
                                  : x[i]);

  Shorts low = pack_ints(rounded[0], rounded[1]), high = pack_ints(rounded[2], rounded[3]);
  if (kind == QC_SATURATE_PLAIN)
    return pack_shorts(low, high);

  Shorts zero_point = (Shorts)splat_int(saturation->zero_point_pair);
  return pack_shorts(add_shorts(low, zero_point), add_shorts(high, zero_point));
}

/* (2^23 + q) * scale + excess is exactly q * scale, so fusing rounds it just as a plain
 * product would. Only a general saturation can have scales so large that the excess is infinite. */
QC_INLINE Floats
scale_quantized(Bytes values, int i, float scale, float excess, QcSaturationKind kind)
{
  if (kind == QC_SATURATE_GENERAL)
    return unpack_quantized(values, i, 0) * scale;
  return fused_multiply_add(unpack_biased(values, i), splat_float(scale), splat_float(excess));
}

QC_INLINE Bytes
add_quantized(Bytes a, Bytes b, const QcCpuAdder *adder, QcSaturationKind kind)
{
  Floats sums[4];

  UNROLLED
  for (int i = 0; i < 4; i++)
    sums[i] = (scale_quantized(a, i, adder->a_scale, adder->a_excess, kind) +
               scale_quantized(b, i, adder->b_scale, adder->b_excess, kind)) +
              adder->offset;
  return pack_quantized(sums, &adder->saturation, kind);
}
