/* Pooling and resizing. */

QC_FUNCTION int
pool_element(int result, int x)
{
  if (!holds_floats(p.a))
    return p.operation == QC_GPU_MAXIMUM ? max(result, x) : result + x - p.a_zero_point;
  if (p.operation == QC_GPU_MAXIMUM)
    return intBitsToFloat(x) > intBitsToFloat(result) ? x : result;
  return floatBitsToInt(exact_add(intBitsToFloat(result), intBitsToFloat(x)));
}

QC_FUNCTION ivec4
pool_taps(OutputQuad target, int first, int stride)
{
  int minus_infinity = int(0xff800000u);
  ivec4 result = splat(holds_floats(p.a) && p.operation == QC_GPU_MAXIMUM ? minus_infinity : 0);

  for (int tap = first; tap < p.rows.kernel * p.columns.kernel; tap += stride) {
    int down = divide(tap, p.kernel_width), row = tap_position(p.rows, target.row, down);
    int column = tap_position(p.columns, target.column, tap - down * p.columns.kernel);
    if (!is_inside(row, column))
      continue;

    ivec4 x = load_input(target, row, column);
    QC_UNROLL
    for (int i = 0; i < 4; i++)
      result[i] = pool_element(result[i], x[i]);
  }
  return result;
}

QC_FUNCTION void
finish_pool(OutputQuad target, ivec4 result)
{
  if (p.operation == QC_GPU_AVERAGE) {
    int position = target.row * p.y.width + target.column;
    float multiplier = intBitsToFloat(constant_word(p.multipliers + 4 * position));
    QC_UNROLL
    for (int i = 0; i < 4; i++)
      result[i] = holds_floats(p.a)
                      ? floatBitsToInt(exact_mul(intBitsToFloat(result[i]), multiplier))
                      : saturate_to_byte(exact_mul(float(result[i]), multiplier), p.bounds);
  }
  store_output(target, result);
}

QC_FUNCTION void
pool()
{
  OutputQuad target = find_own_quad();

  finish_pool(target, pool_taps(target, 0, 1));
}

/* The threads of a block share large windows. Only for integers: floats must be taken in the CPU's
 * order. */
QC_FUNCTION void
wide_pool()
{
  int n_parts = (p.y.channels + 4 * QC_GPU_POOL_QUADS - 1) / (4 * QC_GPU_POOL_QUADS);
  int n_shares = QC_GPU_BLOCK / QC_GPU_POOL_QUADS, share = thread_index() / QC_GPU_POOL_QUADS;
  int channel =
      4 * (block_index() % n_parts * QC_GPU_POOL_QUADS + thread_index() % QC_GPU_POOL_QUADS);
  OutputQuad target = find_quad(block_index() / n_parts, channel, p.y.channels - channel);
  ivec4 result = target.count > 0 ? pool_taps(target, share, n_shares) : splat(0);

  scratch[thread_index()] = result;
  barrier();
  if (share > 0 || target.count <= 0)
    return;
  for (int other = 1; other < n_shares; other++) {
    ivec4 more = scratch[thread_index() + other * QC_GPU_POOL_QUADS];
    QC_UNROLL
    for (int i = 0; i < 4; i++)
      result[i] = p.operation == QC_GPU_MAXIMUM ? max(result[i], more[i]) : result[i] + more[i];
  }
  finish_pool(target, result);
}

QC_FUNCTION float
mix_exactly(float a, float b, int weight_bits)
{
  float weight = intBitsToFloat(weight_bits);

  return exact_add(exact_mul(a, exact_add(1.0f, -weight)), exact_mul(b, weight));
}

QC_FUNCTION float
value_of(int element)
{
  return holds_floats(p.a) ? intBitsToFloat(element) : float(element);
}

/* Taps are the low and the high position and the weight; the rows' come before the columns'. */
QC_FUNCTION void
resize()
{
  OutputQuad target = find_own_quad();
  ivec4 row = constant_words(p.taps + 16 * target.row);
  ivec4 column = constant_words(p.taps + 16 * (p.y.height + target.column));
  ivec4 y = load_input(target, row[0], column[0]);

  if (p.operation == QC_GPU_LINEAR) {
    ivec4 right = load_input(target, row[0], column[1]),
          below = load_input(target, row[1], column[0]);
    ivec4 opposite = load_input(target, row[1], column[1]);
    QC_UNROLL
    for (int i = 0; i < 4; i++) {
      float top = mix_exactly(value_of(y[i]), value_of(right[i]), column[2]);
      float bottom = mix_exactly(value_of(below[i]), value_of(opposite[i]), column[2]);
      float mixed = mix_exactly(top, bottom, row[2]);
      y[i] = holds_floats(p.a) ? floatBitsToInt(mixed) : int(roundEven(mixed)) & 255;
    }
  }
  store_output(target, y);
}
