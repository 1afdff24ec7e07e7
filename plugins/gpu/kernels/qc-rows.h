/* Steps that reduce a pixel's channels, and then map them. QC_GPU_ROW_THREADS share a pixel, one
 * for each partial sum of QcNormStep. Those past the last pixel repeat it, and store nothing. */

QC_FUNCTION int
row_lane()
{
  return thread_index() % QC_GPU_ROW_THREADS;
}

QC_FUNCTION int
own_row()
{
  return min(item_index() / QC_GPU_ROW_THREADS, p.n_pixels - 1);
}

QC_FUNCTION float
dequantized(int element)
{
  return holds_floats(p.a) ? intBitsToFloat(element)
                           : exact_mul(float(element - p.a_zero_point), p.a_scale);
}

QC_FUNCTION float
load_channel(int channel)
{
  int address = address_of(p.a, own_row(), channel);

  return dequantized(holds_floats(p.a) ? load_word(address) : load_byte(address));
}

QC_FUNCTION void
share_part(float part)
{
  barrier();
  counters[thread_index()] = uint(floatBitsToInt(part));
  barrier();
}

QC_FUNCTION float
part_of(int lane)
{
  return intBitsToFloat(int(counters[thread_index() - row_lane() + lane]));
}

QC_FUNCTION float
add_four_parts(int first)
{
  return exact_add(exact_add(part_of(first), part_of(first + 1)),
                   exact_add(part_of(first + 2), part_of(first + 3)));
}

QC_FUNCTION float
row_total(float part)
{
  share_part(part);
  return exact_add(exact_add(add_four_parts(0), add_four_parts(4)),
                   exact_add(add_four_parts(8), add_four_parts(12)));
}

/* Of parts that are not negative. */
QC_FUNCTION float
row_maximum(float part)
{
  share_part(part);
  QC_UNROLL
  for (int lane = 0; lane < QC_GPU_ROW_THREADS; lane++)
    part = at_least(part_of(lane), part);
  return part;
}

QC_FUNCTION void
norm()
{
  float mean = 0.0f, sum = 0.0f, squares = 0.0f;

  if (p.operation == QC_GPU_AVERAGE) {
    for (int c = row_lane(); c < p.a.channels; c += QC_GPU_ROW_THREADS)
      sum = exact_add(sum, load_channel(c));
    mean = exact_mul(row_total(sum), p.multiplier);
  }
  for (int c = row_lane(); c < p.a.channels; c += QC_GPU_ROW_THREADS) {
    float difference = exact_add(load_channel(c), -mean);
    squares = multiply_add(difference, difference, squares);
  }

  float factor = inverse_root(multiply_add(row_total(squares), p.multiplier, p.epsilon));
  if (item_index() >= p.n_items)
    return;
  for (int c = 4 * row_lane(); c < p.a.channels; c += 4 * QC_GPU_ROW_THREADS) {
    ivec4 x = load_quad(p.a, address_of(p.a, own_row(), c), p.a.channels - c);
    ivec4 gains = constant_words(p.multipliers + 4 * c), offsets = load_bias(c);
    QC_UNROLL
    for (int i = 0; i < 4; i++) {
      float scaled = exact_mul(exact_add(dequantized(x[i]), -mean), factor);
      x[i] =
          make_result(multiply_add(scaled, intBitsToFloat(gains[i]), intBitsToFloat(offsets[i])));
    }
    store_quad(address_of(p.y, own_row(), c), p.a.channels - c, x);
  }
}

/* The scales go to p.b. */
QC_FUNCTION void
quantize_rows()
{
  float above = 0.0f, below = 0.0f;

  for (int c = row_lane(); c < p.a.channels; c += QC_GPU_ROW_THREADS) {
    float x = load_channel(c);
    above = at_least(x, above);
    below = at_least(-x, below);
  }
  above = exact_mul(row_maximum(above), p.scale_above);
  below = exact_mul(-row_maximum(below), p.scale_below);

  float scale = at_least(above > below ? above : below, p.least_scale), factor = reciprocal(scale);
  if (item_index() >= p.n_items)
    return;
  if (row_lane() == 0)
    store_word(address_of(p.b, own_row(), 0), floatBitsToInt(scale));
  for (int c = 4 * row_lane(); c < p.a.channels; c += 4 * QC_GPU_ROW_THREADS) {
    ivec4 x = load_quad(p.a, address_of(p.a, own_row(), c), p.a.channels - c);
    QC_UNROLL
    for (int i = 0; i < 4; i++)
      x[i] = saturate_to_byte(exact_mul(intBitsToFloat(x[i]), factor), p.bounds);
    store_quad(address_of(p.y, own_row(), c), p.a.channels - c, x);
  }
}
