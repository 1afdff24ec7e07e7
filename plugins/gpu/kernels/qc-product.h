/* Convolution as an implicit matrix product. qc-gpu-convolution.c packs the weights, and
 * qc-gpu-variants.c lays out the launches. Depth is counted in words of the input. Whatever is not
 * in the image, the end of the last chunk included, reads as p.padding. */

/* Gives each group of each pixel whole words, so that three channels become four. */
QC_FUNCTION void
widen()
{
  int run = divide(item_index(), p.tap_words), byte = 4 * (item_index() - run * p.tap_words.value);
  int pixel = divide(run, p.groups), group = run - pixel * p.groups.value;
  int address = address_of(p.a, pixel, group * p.group_bytes + byte);
  ivec4 bytes = splat(p.padding & 255);

  QC_UNROLL
  for (int i = 0; i < 4; i++)
    if (byte + i < p.group_bytes)
      bytes[i] = load_byte(address + i);
  store_word(p.y.address + 4 * item_index(), pack_bytes(bytes));
}

/* A block's part of the product. A panel is QC_GPU_TILE channels of one group. */
struct Tile {
  int first_pixel, first_panel, group;
  int split, first_chunk, end_chunk;
};

QC_FUNCTION Tile
find_tile(int n_pixels, int n_panels)
{
  Tile tile;
  int line = divide(block_index(), p.tiles_across), down = divide(line, p.splits);

  tile.first_pixel = down * n_pixels;
  tile.first_panel = (block_index() - line * p.tiles_across.value) * n_panels;
  tile.group = divide(tile.first_panel, p.group_panels);
  tile.split = line - down * p.splits.value;
  tile.first_chunk = tile.split * p.split_chunks;
  tile.end_chunk = min(tile.first_chunk + p.split_chunks, p.n_chunks);
  return tile;
}

/* A place in the input: where a pixel's window starts, or how far from there a word of depth is. */
struct Place {
  int row, column, address;
};

QC_FUNCTION Place
find_window(Tile tile, int pixel_row)
{
  OutputQuad target = find_quad(min(tile.first_pixel + pixel_row, p.n_pixels - 1), 0, 0);
  Place window;

  window.row = tap_position(p.rows, target.row, 0);
  window.column = tap_position(p.columns, target.column, 0);
  window.address =
      address_of(p.a, (target.image * p.a.height + window.row) * p.a.width + window.column, 0) +
      4 * tile.group * p.tap_words.value;
  return window;
}

/* Worked out, since looking it up would put one load ahead of the other. */
QC_FUNCTION Place
find_tap(int word)
{
  int number = divide(word, p.tap_words), down = divide(number, p.kernel_width);
  Place tap;

  tap.row = down * p.rows.dilation;
  tap.column = (number - down * p.kernel_width.value) * p.columns.dilation;
  tap.address = (tap.row * p.a.width + tap.column) * p.a.pixel_stride +
                4 * (word - number * p.tap_words.value);
  if (down >= p.rows.kernel)
    tap.row = p.rows.pad + p.a.height;
  return tap;
}

QC_FUNCTION bool
reads_input(Place window, Place tap)
{
  return is_inside(window.row + tap.row, window.column + tap.column);
}

/* Four threads fetch a chunk of each pixel. This is the first word of this one's slice. */
QC_FUNCTION int
own_depth(int chunk)
{
  return chunk * QC_GPU_CHUNK + thread_index() % 4 * 4;
}

QC_FUNCTION int
weights_address(int panel, int chunk, int vector)
{
  return p.weights + QC_GPU_VECTOR * ((panel * p.n_chunks + chunk) * 4 * QC_GPU_TILE + vector);
}

/* The bias goes into one split of the depth. */
QC_FUNCTION ivec4
start_sums(Tile tile, int slot)
{
  return tile.split == 0 ? load_bias(slot) : splat(0);
}

QC_FUNCTION int
channel_in_group(int group, int slot)
{
  return slot - group * p.group_panels.value * QC_GPU_TILE;
}

QC_FUNCTION int
partial_sums_address(int split, int pixel, int slot)
{
  return p.partial_sums + QC_GPU_VECTOR * (split * p.n_pixels + pixel) * p.quads.value + 4 * slot;
}

/* `pixel_sum` is the sum of the bytes that were multiplied. */
QC_FUNCTION ivec4
subtract_zero_points(ivec4 sums, int slot, int pixel_sum)
{
  ivec4 zero_points = constant_words(p.weight_zero_points + 4 * slot);

  QC_UNROLL
  for (int i = 0; i < 4; i++)
    sums[i] = int(uint(sums[i]) - uint(zero_points[i]) * uint(pixel_sum));
  return sums;
}

/* Only QC_GPU_END_ANY takes a split depth, whose sums it leaves to join(). */
QC_FUNCTION void
finish_product(int ending, QuadConstants constants, Tile tile, int pixel, int slot, ivec4 sums,
               int residual_word)
{
  int channel = channel_in_group(tile.group, slot);

  if (pixel >= p.n_pixels || channel >= p.group_channels)
    return;
  if (ending == QC_GPU_END_ANY && p.splits.value > 1)
    store_words(partial_sums_address(tile.split, pixel, slot), sums);
  else
    finish_quad(ending, constants, pixel, tile.group * p.group_channels + channel,
                min(p.group_channels - channel, 4), sums, residual_word);
}

QC_FUNCTION void
join()
{
  int pixel = divide(item_index(), p.quads), slot = 4 * (item_index() - pixel * p.quads.value);
  int group = divide(slot / QC_GPU_TILE, p.group_panels), channel = channel_in_group(group, slot);
  ivec4 sums = splat(0);

  if (channel >= p.group_channels)
    return;
  for (int split = 0; split < p.splits.value; split++) {
    ivec4 part = load_words(partial_sums_address(split, pixel, slot));
    QC_UNROLL
    for (int i = 0; i < 4; i++)
      sums[i] = add_wrapping(sums[i], part[i]);
  }
  finish_quad(QC_GPU_END_ANY, load_quad_constants(QC_GPU_END_ANY, slot, 0), pixel,
              group * p.group_channels + channel, min(p.group_channels - channel, 4), sums, 0);
}

/* Nothing uses the result before it is staged, so the thread does not wait for it. */
QC_FUNCTION ivec4
fetch_pixels(Place window, int chunk)
{
  ivec4 words = splat(p.padding);

  if (p.a.alignment == QC_GPU_VECTOR) {
    Place tap = find_tap(own_depth(chunk));
    if (reads_input(window, tap))
      words = load_words(window.address + tap.address);
    return words;
  }
  QC_UNROLL
  for (int i = 0; i < 4; i++) {
    Place tap = find_tap(own_depth(chunk) + i);
    if (reads_input(window, tap))
      words[i] = load_word(window.address + tap.address);
  }
  return words;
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
  QC_UNROLL
  for (int i = 0; i < 4; i++)
    pixels[i] ^= p.sign_bits;
  scratch[pixel_slice(thread_index() % 4) + thread_index() / 4] = pixels;
  scratch[weight_slice(thread_index() / QC_GPU_TILE) + thread_index() % QC_GPU_TILE] = weights;
  barrier();
}

QC_FUNCTION int
accumulate(bool floats, ivec4 a, ivec4 b, int sum)
{
  QC_UNROLL
  for (int k = 0; k < 4; k++)
    sum = floats ? fma_bits(a[k], b[k], sum) : dot4(a[k], b[k], sum);
  return sum;
}

/* Without tensor cores. A thread has the sums of four rows of pixels by four rows of weights, each
 * 16 apart. Weights are packed so that those rows are neighbouring channels. */
QC_FUNCTION void
gemm(int ending)
{
  Tile tile = find_tile(QC_GPU_TILE, 1);
  Place window = find_window(tile, thread_index() / 4);
  bool floats = ending == QC_GPU_END_FLOATS;
  bool asymmetric = ending == QC_GPU_END_ANY && p.weight_zero_points != QC_GPU_ABSENT;
  int pixel_row = thread_index() / 16, weight_row = thread_index() % 16;
  int slot = tile.first_panel * QC_GPU_TILE + 4 * weight_row;
  ivec4 next_weights =
      constant_words(weights_address(tile.first_panel, tile.first_chunk, thread_index()));
  ivec4 next_pixels = fetch_pixels(window, tile.first_chunk);
  ivec4 sums[4], weights[4], pixel_sums = splat(0), residuals;

  sums[0] = sums[1] = sums[2] = sums[3] = start_sums(tile, slot);
  for (int next = tile.first_chunk + 1; next <= tile.end_chunk; next++) {
    stage_chunk(next_pixels, next_weights);
    if (next < tile.end_chunk) {
      next_weights = constant_words(weights_address(tile.first_panel, next, thread_index()));
      next_pixels = fetch_pixels(window, next);
    }
    for (int slice = 0; slice < 4; slice++) {
      QC_UNROLL
      for (int j = 0; j < 4; j++)
        weights[j] = scratch[weight_slice(slice) + weight_row + 16 * j];
      QC_UNROLL
      for (int i = 0; i < 4; i++) {
        ivec4 pixels = scratch[pixel_slice(slice) + pixel_row + 16 * i];
        QC_UNROLL
        for (int j = 0; j < 4; j++)
          sums[i][j] = accumulate(floats, pixels, weights[j], sums[i][j]);
        if (asymmetric)
          pixel_sums[i] = accumulate(false, pixels, splat(0x01010101), pixel_sums[i]);
      }
    }
  }

  QuadConstants constants = load_quad_constants(ending, slot, 0);
  int pixel = tile.first_pixel + pixel_row;
  int channel = min(channel_in_group(tile.group, slot), p.group_channels - 4);
  QC_UNROLL
  for (int i = 0; i < 4; i++)
    residuals[i] = load_residual_word(ending, min(pixel + 16 * i, p.n_pixels - 1),
                                      tile.group * p.group_channels + channel);
  QC_UNROLL
  for (int i = 0; i < 4; i++)
    finish_product(ending, constants, tile, pixel + 16 * i, slot,
                   asymmetric ? subtract_zero_points(sums[i], slot, pixel_sums[i]) : sums[i],
                   residuals[i]);
}
