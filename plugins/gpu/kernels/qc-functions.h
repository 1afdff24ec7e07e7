/* The functions of runtime/qc-functions.h, operation for operation. */

QC_FUNCTION float
multiply_add(float a, float b, float c)
{
  return exact_add(exact_mul(a, b), c);
}

QC_FUNCTION float
reciprocal(float x)
{
  float r = intBitsToFloat(int(0x7ef311c7u - uint(floatBitsToInt(x))));

  QC_UNROLL
  for (int i = 0; i < 3; i++)
    r = exact_mul(r, exact_add(2.0f, -exact_mul(x, r)));
  return r;
}

QC_FUNCTION float
inverse_root(float x)
{
  float r = intBitsToFloat(int(0x5f375a86u - (uint(floatBitsToInt(x)) >> 1)));

  QC_UNROLL
  for (int i = 0; i < 3; i++)
    r = exact_mul(r, exact_add(1.5f, -exact_mul(exact_mul(exact_mul(0.5f, x), r), r)));
  return r;
}

/* For t from -120 to 120. */
QC_FUNCTION float
power_of_two(float t, bool coarse)
{
  float rounded = exact_add(t, QC_GPU_ROUNDER);
  float f = exact_add(t, -exact_add(rounded, -QC_GPU_ROUNDER)), y;

  if (coarse) {
    y = multiply_add(f, multiply_add(f, 0.0550091304f, 0.242211462f), 0.693282961f);
  } else {
    y = multiply_add(f, multiply_add(f, 0.00132647426f, 0.00967151802f), 0.0555073376f);
    y = multiply_add(f, multiply_add(f, y, 0.24022242f), 0.693146978f);
  }
  /* The shift leaves only the integer of the rounded sum's bits. */
  return intBitsToFloat(add_wrapping(floatBitsToInt(multiply_add(f, y, 1.0f)),
                                     int(uint(floatBitsToInt(rounded)) << 23)));
}

QC_FUNCTION float
swish(float x)
{
  float square = at_most(exact_mul(x, x), p.largest_square);
  float slope = intBitsToFloat(constant_word(p.table + 4 * (p.n_terms - 1)));

  for (int i = p.n_terms - 2; i >= 0; i--)
    slope = multiply_add(square, slope, intBitsToFloat(constant_word(p.table + 4 * i)));

  float t = at_least(at_most(exact_mul(x, slope), 120.0f), -120.0f);
  return exact_mul(x, reciprocal(exact_add(1.0f, power_of_two(t, false))));
}

/* A float's bits, or its saturation if the output is bytes. */
QC_FUNCTION int
make_result(float y)
{
  return holds_floats(p.y) ? floatBitsToInt(y) : saturate_to_byte(y, p.bounds);
}
