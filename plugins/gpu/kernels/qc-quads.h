/* Moving four elements at a time, and the arithmetic that several kernels share. */

QC_FUNCTION int
item_index()
{
  return block_index() * QC_GPU_BLOCK + thread_index();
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
  int line = pixel / p.y.width;

  target.pixel = pixel;
  target.channel = channel;
  target.count = min(count, 4);
  target.image = line / p.y.height;
  target.row = line - target.image * p.y.height;
  target.column = pixel - line * p.y.width;
  return target;
}

QC_FUNCTION OutputQuad
find_own_quad()
{
  int n_quads = (p.y.channels + 3) / 4;
  int pixel = item_index() / n_quads, channel = (item_index() - pixel * n_quads) * 4;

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

QC_FUNCTION int
saturate_to_byte(float x, QcGpuBounds bounds)
{
  float low = float(bounds.min_quantized - bounds.zero_point);
  float high = float(bounds.max_quantized - bounds.zero_point);

  x = x > low ? x : low;
  x = x < high ? x : high;
  return int(roundEven(x)) + bounds.zero_point;
}

/* Selects bits, so that no compiler makes it a minimum, which would lose a NaN. */
QC_FUNCTION int
clamp_float(float x, QcGpuBounds bounds)
{
  int bits = x < bounds.lowest ? floatBitsToInt(bounds.lowest) : floatBitsToInt(x);

  return intBitsToFloat(bits) > bounds.highest ? floatBitsToInt(bounds.highest) : bits;
}

QC_FUNCTION int
add_elements(int a, int b)
{
  if (holds_floats(p.y))
    return clamp_float(exact_add(intBitsToFloat(a), intBitsToFloat(b)), p.add_bounds);

  float sum = exact_add(exact_mul(float(a), p.a_scale), exact_mul(float(b), p.b_scale));
  return saturate_to_byte(exact_add(sum, p.offset), p.add_bounds);
}
