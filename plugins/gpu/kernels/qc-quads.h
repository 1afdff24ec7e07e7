/* Moving four elements at a time, and the arithmetic that several kernels share. */

QC_FUNCTION int
item_index()
{
  return block_index() * QC_GPU_BLOCK + thread_index();
}

/* `number` is not negative. */
QC_FUNCTION int
divide(int number, QcGpuDivisor divisor)
{
  return int(high_product(uint(number) << 1, uint(divisor.multiplier)) >> divisor.shift);
}

QC_FUNCTION int
add_wrapping(int a, int b)
{
  return int(uint(a) + uint(b));
}

QC_FUNCTION int
fma_bits(int a, int b, int sum)
{
  return floatBitsToInt(fma(intBitsToFloat(a), intBitsToFloat(b), intBitsToFloat(sum)));
}

QC_FUNCTION ivec4
splat(int word)
{
  return ivec4(word, word, word, word);
}

QC_FUNCTION int
pack_bytes(ivec4 bytes)
{
  return bytes[0] | (bytes[1] << 8) | (bytes[2] << 16) | int(uint(bytes[3]) << 24);
}

QC_FUNCTION bool
holds_floats(QcGpuTensor tensor)
{
  return tensor.element_size == 4;
}

/* Elements from `count` on are 0. */
QC_FUNCTION ivec4
load_quad(QcGpuTensor tensor, int address, int count)
{
  ivec4 quad = splat(0);

  if (tensor.alignment < 4 * tensor.element_size) {
    QC_UNROLL
    for (int i = 0; i < 4; i++) {
      int at = address + i * tensor.element_stride;
      if (i < count)
        quad[i] = holds_floats(tensor) ? load_word(at) : load_byte(at);
    }
  } else if (holds_floats(tensor)) {
    quad = load_words(address);
  } else {
    int word = load_word(address);
    quad = ivec4(word & 255, (word >> 8) & 255, (word >> 16) & 255, (word >> 24) & 255);
  }
  return quad;
}

QC_FUNCTION void
store_quad(int address, int count, ivec4 quad)
{
  if (p.y.alignment < 4 * p.y.element_size) {
    QC_UNROLL
    for (int i = 0; i < 4; i++) {
      int at = address + i * p.y.element_stride;
      if (i < count && holds_floats(p.y))
        store_word(at, quad[i]);
      else if (i < count)
        store_byte(at, quad[i]);
    }
  } else if (holds_floats(p.y)) {
    store_words(address, quad);
  } else {
    store_word(address, pack_bytes(quad));
  }
}

/* A quad of the output image. */
struct OutputQuad {
  int pixel, channel, count;
  int image, row, column;
};

QC_FUNCTION OutputQuad
find_quad(int pixel, int channel, int count)
{
  OutputQuad target;
  int line = divide(pixel, p.width);

  target.pixel = pixel;
  target.channel = channel;
  target.count = min(count, 4);
  target.image = divide(line, p.height);
  target.row = line - target.image * p.height.value;
  target.column = pixel - line * p.width.value;
  return target;
}

QC_FUNCTION OutputQuad
find_own_quad()
{
  int pixel = divide(item_index(), p.quads), channel = (item_index() - pixel * p.quads.value) * 4;

  return find_quad(pixel, channel, p.y.channels - channel);
}

QC_FUNCTION int
address_of(QcGpuTensor image, int pixel, int channel)
{
  return image.address + pixel * image.pixel_stride + channel * image.element_size;
}

QC_FUNCTION int
tap_position(QcGpuWindow window, int position, int tap)
{
  return position * window.stride - window.pad + tap * window.dilation;
}

QC_FUNCTION bool
is_inside(int row, int column)
{
  return uint(row) < uint(p.a.height) && uint(column) < uint(p.a.width);
}

/* The target's channels, at another place of the input. */
QC_FUNCTION ivec4
load_input(OutputQuad target, int row, int column)
{
  int pixel = (target.image * p.a.height + row) * p.a.width + column;

  return load_quad(p.a, address_of(p.a, pixel, target.channel), target.count);
}

QC_FUNCTION void
store_output(OutputQuad target, ivec4 quad)
{
  store_quad(address_of(p.y, target.pixel, target.channel), target.count, quad);
}

/* Integers that are in the order of the floats with these bits. */
QC_FUNCTION int
order_key(int bits)
{
  return bits ^ ((bits >> 31) & 0x7fffffff);
}

/* The result still has QC_GPU_ROUNDER added. */
QC_FUNCTION float
round_between(float x, float low, float high)
{
  return exact_add(at_most(at_least(x, low), high), QC_GPU_ROUNDER);
}

/* Likewise, and it lacks the zero point. */
QC_FUNCTION float
round_to_levels(float x, QcGpuBounds bounds)
{
  return round_between(x, bounds.least_steps, bounds.most_steps);
}

QC_FUNCTION int
saturate_to_byte(float x, QcGpuBounds bounds)
{
  return floatBitsToInt(round_to_levels(x, bounds)) + (bounds.zero_point - QC_GPU_ROUNDER_BITS);
}

/* Takes the bits of four results of round_to_levels(), and corrects all in one addition. */
QC_FUNCTION int
pack_rounded(ivec4 rounded, int zero_point)
{
  uint word = uint(zero_point - QC_GPU_ROUNDER_BITS) * 0x01010101u;

  QC_UNROLL
  for (int i = 0; i < 4; i++)
    word += uint(rounded[i]) << (8 * i);
  return int(word);
}

/* Selects bits, so that no compiler makes it a minimum, which would lose a NaN. */
QC_FUNCTION int
clamp_float(float x, QcGpuBounds bounds)
{
  int bits = x < bounds.lowest ? floatBitsToInt(bounds.lowest) : floatBitsToInt(x);

  return intBitsToFloat(bits) > bounds.highest ? floatBitsToInt(bounds.highest) : bits;
}

QC_FUNCTION float
add_levels(float a, float b)
{
  return exact_add(exact_add(exact_mul(a, p.a_scale), exact_mul(b, p.b_scale)), p.offset);
}

QC_FUNCTION int
add_elements(int a, int b)
{
  if (holds_floats(p.y))
    return clamp_float(exact_add(intBitsToFloat(a), intBitsToFloat(b)), p.add_bounds);
  return saturate_to_byte(add_levels(float(a), float(b)), p.add_bounds);
}
