/* Element by element, with any strides. */

QC_FUNCTION int
multiply_elements(int a, int b)
{
  if (holds_floats(p.y))
    return clamp_float(exact_mul(intBitsToFloat(a), intBitsToFloat(b)), p.bounds);
  return saturate_to_byte(
      exact_mul(float((a - p.a_zero_point) * (b - p.b_zero_point)), p.multiplier), p.bounds);
}

/* Vulkan promises no exact division, so the table lists the least float that gives each result. */
QC_FUNCTION int
quantize_element(int bits)
{
  int key = order_key(bits), quantized = 0;

  for (int bit = 128; bit > 0; bit /= 2)
    quantized += key >= constant_word(p.table + 4 * (quantized + bit)) ? bit : 0;
  return (bits & 0x7fffffff) > 0x7f800000 ? p.bounds.min_quantized : quantized;
}

QC_FUNCTION int
map_element(int a, int b, int column)
{
  if (p.operation == QC_GPU_ADD)
    return add_elements(a, b);
  if (p.operation == QC_GPU_MUL)
    return multiply_elements(a, b);
  if (p.operation == QC_GPU_TABLE)
    return constant_byte(p.table + column * p.table_stride + a);
  if (p.operation == QC_GPU_QUANTIZE)
    return quantize_element(a);
  if (p.operation == QC_GPU_DEQUANTIZE)
    return floatBitsToInt(exact_mul(float(a - p.a_zero_point), p.multiplier));
  if (p.operation == QC_GPU_SWISH)
    return floatBitsToInt(swish(intBitsToFloat(a)));
  return a;
}

QC_FUNCTION void
map()
{
  int rest = divide(item_index(), p.quads), column = (item_index() - rest * p.quads.value) * 4;
  int count = min(p.axes[0].size.value - column, 4);
  int a_address = p.a.address + column * p.axes[0].a;
  int b_address = p.b.address + column * p.axes[0].b;
  int y_address = p.y.address + column * p.axes[0].y;

  for (int axis = 1; axis < p.n_axes; axis++) {
    int outer = divide(rest, p.axes[axis].size), index = rest - outer * p.axes[axis].size.value;
    a_address += index * p.axes[axis].a;
    b_address += index * p.axes[axis].b;
    y_address += index * p.axes[axis].y;
    rest = outer;
  }

  ivec4 a = load_quad(p.a, a_address, count);
  ivec4 b = p.b.address != QC_GPU_ABSENT ? load_quad(p.b, b_address, count) : a;
  QC_UNROLL
  for (int i = 0; i < 4; i++)
    a[i] = map_element(a[i], b[i], column + min(i, count - 1));
  store_quad(y_address, count, a);
}
