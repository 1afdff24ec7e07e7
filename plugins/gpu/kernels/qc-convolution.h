/* Convolution as an implicit matrix product, and depthwise convolution. qc-gpu-convolution.c packs
 * what they read. */

QC_FUNCTION int
fma_bits(int a, int b, int sum)
{
  return floatBitsToInt(fma(intBitsToFloat(a), intBitsToFloat(b), intBitsToFloat(sum)));
}

QC_FUNCTION int
multiply_fractions(int a, int b)
{
  return (a * b + 16384) >> 15;
}

/* `channel` has the span, offset and gain of a QcGateChannel. */
QC_FUNCTION int
apply_gate(float v, ivec4 channel)
{
  int x = int(roundEven(v < -32768.0f ? -32768.0f : (v > 32767.0f ? 32767.0f : v)));
  int position = x * channel[0];
  int index = min(max(position >> 16, -QC_GPU_GATE_SIZE / 2), QC_GPU_GATE_SIZE / 2 - 1);
  int segment = constant_word(p.gate + 4 * (index & (QC_GPU_GATE_SIZE - 1)));
  int gate = (segment & 0xffff) + (((position & 0xffff) * (segment >> 16)) >> 16);
  int shifted = min(max(multiply_fractions(x, gate) + channel[1], -32768), 32767);

  return min(max(multiply_fractions(shifted, channel[2]), p.bounds.min_quantized),
             p.bounds.max_quantized);
}

/* From sums to the stored result. `slot` is the first one's place among the packed channels. */
QC_FUNCTION void
finish_convolution(bool floats, int pixel, int channel, int count, int slot, ivec4 sums)
{
  ivec4 bias = constant_words(p.bias + 4 * slot), y = splat(0);
  ivec4 multipliers = floats ? y : constant_words(p.multipliers + 4 * slot);

  QC_UNROLL
  for (int i = 0; i < 4; i++) {
    float real = floats ? exact_add(intBitsToFloat(sums[i]), intBitsToFloat(bias[i]))
                        : exact_mul(float(int(uint(sums[i]) + uint(bias[i]))),
                                    intBitsToFloat(multipliers[i]));
    if (floats || holds_floats(p.y))
      y[i] = clamp_float(real, p.bounds);
    else if (p.gate != QC_GPU_ABSENT)
      y[i] = apply_gate(real, constant_words(p.gate_channels + QC_GPU_VECTOR * (slot + i)));
    else
      y[i] = saturate_to_byte(real, p.bounds);
  }
  if (!floats && p.table != QC_GPU_ABSENT) {
    QC_UNROLL
    for (int i = 0; i < 4; i++)
      y[i] = constant_byte(p.table + y[i]);
  }
  if (p.b.address != QC_GPU_ABSENT) {
    ivec4 other = load_quad(p.b, address_of(p.b, pixel, channel), count);
    QC_UNROLL
    for (int i = 0; i < 4; i++)
      y[i] = add_elements(y[i], other[i]);
  }
  store_quad(address_of(p.y, pixel, channel), count, y);
}

QC_FUNCTION void
depthwise(bool floats)
{
  OutputQuad target = find_own_quad();
  int tap_bytes = (p.y.channels + 3) / 4 * 16;
  ivec4 sums = splat(0);

  for (int y = 0; y < p.rows.kernel; y++) {
    for (int x = 0; x < p.columns.kernel; x++) {
      int row = tap_position(p.rows, target.row, y),
          column = tap_position(p.columns, target.column, x);
      if (!is_inside(row, column))
        continue;

      ivec4 a = load_input(target, row, column);
      ivec4 w =
          constant_words(p.weights + (y * p.columns.kernel + x) * tap_bytes + 4 * target.channel);
      QC_UNROLL
      for (int i = 0; i < 4; i++)
        sums[i] = floats ? fma_bits(a[i], w[i], sums[i]) : sums[i] + (a[i] - p.a_zero_point) * w[i];
    }
  }
  finish_convolution(floats, target.pixel, target.channel, target.count, target.channel, sums);
}

/* A block's part of the product, and the window that this thread fetches for it. */
struct Tile {
  int first_pixel, panel, group;
  int row, column, address;
};

QC_FUNCTION Tile
find_tile()
{
  Tile tile;
  int n_panels = p.n_groups * p.n_tiles;

  tile.first_pixel = block_index() / n_panels * QC_GPU_TILE;
  tile.panel = block_index() % n_panels;
  tile.group = tile.panel / p.n_tiles;

  OutputQuad target = find_quad(min(tile.first_pixel + thread_index() / 4, p.n_pixels - 1), 0, 0);
  tile.row = tap_position(p.rows, target.row, 0);
  tile.column = tap_position(p.columns, target.column, 0);
  tile.address =
      address_of(p.a, (target.image * p.a.height + tile.row) * p.a.width + tile.column, 0) +
      tile.group * p.group_bytes;
  return tile;
}

/* A tap is a word of depth: rows down, columns across, bytes on, and how many bytes it has. */
QC_FUNCTION bool
reads_input(Tile tile, ivec4 tap)
{
  return tap[3] > 0 && is_inside(tile.row + tap[0], tile.column + tap[1]);
}

/* Bytes that only fill the word become 0, so that they add nothing to any sum. */
QC_FUNCTION int
make_operand(int word, int n_bytes)
{
  return (word ^ p.sign_bits) & (n_bytes == 4 ? -1 : (1 << (8 * n_bytes)) - 1);
}

QC_FUNCTION ivec4
fetch_pixels(Tile tile, int chunk)
{
  int taps = p.taps + 16 * (chunk * QC_GPU_CHUNK + thread_index() % 4 * 4);
  ivec4 words = splat(p.padding);

  if (p.a.alignment == 16) {
    ivec4 tap = constant_words(taps);
    if (reads_input(tile, tap))
      words = load_words(tile.address + tap[2]);
    QC_UNROLL
    for (int i = 0; i < 4; i++)
      words[i] = make_operand(words[i], tap[3]);
    return words;
  }
  QC_UNROLL
  for (int i = 0; i < 4; i++) {
    ivec4 tap = constant_words(taps + 16 * i);
    int address = tile.address + tap[2];
    if (reads_input(tile, tap) && p.a.alignment >= 4)
      words[i] = load_word(address);
    else if (reads_input(tile, tap))
      words[i] = pack_bytes(ivec4(load_byte(address), tap[3] > 1 ? load_byte(address + 1) : 0,
                                  tap[3] > 2 ? load_byte(address + 2) : 0,
                                  tap[3] > 3 ? load_byte(address + 3) : 0));
    words[i] = make_operand(words[i], tap[3]);
  }
  return words;
}

QC_FUNCTION ivec4
fetch_weights(Tile tile, int chunk)
{
  return constant_words(p.weights +
                        16 * ((tile.panel * p.n_chunks + chunk) * QC_GPU_BLOCK + thread_index()));
}

QC_FUNCTION int
pixel_slice(int slice)
{
  return slice * QC_GPU_SLICE;
}

QC_FUNCTION int
weight_slice(int slice)
{
  return (4 + slice) * QC_GPU_SLICE;
}

QC_FUNCTION void
stage_chunk(ivec4 pixels, ivec4 weights)
{
  barrier();
  scratch[pixel_slice(thread_index() % 4) + thread_index() / 4] = pixels;
  scratch[weight_slice(thread_index() / QC_GPU_TILE) + thread_index() % QC_GPU_TILE] = weights;
  barrier();
}

/* A thread has the sums of four rows of pixels by four rows of weights, each 16 apart. Weights are
 * packed so that those rows are neighbouring channels. */
QC_FUNCTION int
own_pixel_row(int i)
{
  return thread_index() / 16 + 16 * i;
}

QC_FUNCTION int
own_weight_row(int j)
{
  return thread_index() % 16 + 16 * j;
}

QC_FUNCTION int
own_slot(Tile tile)
{
  return tile.panel * QC_GPU_TILE + thread_index() % 16 * 4;
}

QC_FUNCTION void
finish_row(bool floats, Tile tile, int i, ivec4 sums)
{
  int pixel = tile.first_pixel + own_pixel_row(i);
  int channel = own_slot(tile) - tile.group * p.n_tiles * QC_GPU_TILE;

  if (pixel < p.n_pixels && channel < p.group_channels)
    finish_convolution(floats, pixel, tile.group * p.group_channels + channel,
                       min(p.group_channels - channel, 4), own_slot(tile), sums);
}

QC_FUNCTION int
accumulate(bool floats, ivec4 a, ivec4 b, int sum)
{
  QC_UNROLL
  for (int k = 0; k < 4; k++)
    sum = floats ? fma_bits(a[k], b[k], sum) : dot4(a[k], b[k], sum);
  return sum;
}

QC_FUNCTION void
gemm(bool floats)
{
  Tile tile = find_tile();
  bool asymmetric = !floats && p.weight_zero_points != QC_GPU_ABSENT;
  ivec4 sums[4], weights[4], pixel_sums = splat(0);
  ivec4 next_pixels = fetch_pixels(tile, 0), next_weights = fetch_weights(tile, 0);

  QC_UNROLL
  for (int i = 0; i < 4; i++)
    sums[i] = splat(0);
  for (int chunk = 1; chunk <= p.n_chunks; chunk++) {
    stage_chunk(next_pixels, next_weights);
    /* These loads are under way while the staged chunk is multiplied. */
    if (chunk < p.n_chunks) {
      next_pixels = fetch_pixels(tile, chunk);
      next_weights = fetch_weights(tile, chunk);
    }
    for (int slice = 0; slice < 4; slice++) {
      QC_UNROLL
      for (int j = 0; j < 4; j++)
        weights[j] = scratch[weight_slice(slice) + own_weight_row(j)];
      QC_UNROLL
      for (int i = 0; i < 4; i++) {
        ivec4 pixels = scratch[pixel_slice(slice) + own_pixel_row(i)];
        QC_UNROLL
        for (int j = 0; j < 4; j++)
          sums[i][j] = accumulate(floats, pixels, weights[j], sums[i][j]);
        if (asymmetric)
          pixel_sums[i] = accumulate(false, pixels, splat(0x01010101), pixel_sums[i]);
      }
    }
  }

  ivec4 zero_points =
      asymmetric ? constant_words(p.weight_zero_points + 4 * own_slot(tile)) : splat(0);
  QC_UNROLL
  for (int i = 0; i < 4; i++) {
    QC_UNROLL
    for (int j = 0; j < 4; j++)
      sums[i][j] = int(uint(sums[i][j]) - uint(zero_points[j]) * uint(pixel_sums[i]));
    finish_row(floats, tile, i, sums[i]);
  }
}
