/* The int8 product on the tensor cores, as members of the kernels' Thread.
 *
 * A warp makes one or two bands of 16 pixels, by a panel of 64 channels. Chunks reach shared memory
 * by asynchronous copies, several ahead of the one that is multiplied. Weights are packed so that a
 * lane's sums are 16 neighbouring channels, which it finishes in its registers. */

static constexpr int WARP = 32, BAND = 16;

/* Each stage holds a chunk: rows of four vectors, the pixels' and then the weights'. */
template <int WARPS_DOWN_, int PANELS_, int BANDS_, int STAGES_> struct Shape {
  static constexpr int PANELS = PANELS_, BANDS = BANDS_, STAGES = STAGES_;
  static constexpr int THREADS = WARPS_DOWN_ * PANELS * WARP;
  static constexpr int PIXELS = WARPS_DOWN_ * BANDS * BAND;
  static constexpr int ROWS_AT_ONCE = THREADS / 4, WINDOWS = PIXELS / ROWS_AT_ONCE;
  using Stage = int4[4 * (PIXELS + PANELS * QC_GPU_TILE)];
};

/* As multiply_matrices() leaves them, for each eight rows of weights. */
struct BandSums {
  int of_rows[QC_GPU_TILE / 8][4];
  int of_pixels[4];

  /* `half` 0 is the band's pixel lane / 4, and 1 is the one 8 further on. */
  QC_FUNCTION int &at(int half, int channel)
  {
    return of_rows[channel / 2][2 * half + channel % 2];
  }
  QC_FUNCTION ivec4 quad(int half, int number)
  {
    return ivec4(at(half, 4 * number), at(half, 4 * number + 1), at(half, 4 * number + 2),
                 at(half, 4 * number + 3));
  }
};

QC_FUNCTION int
lane()
{
  return threadIdx.x % WARP;
}

/* Slices change places from row to row, so that the same one of eight rows is in all the banks. */
QC_FUNCTION int
staged_vector(unsigned row, unsigned slice)
{
  return 4 * row + (slice ^ (row / 2 % 4));
}

template <typename S, typename T>
QC_FUNCTION void
copy_pixels(int4 *first_vector, int word, const Place (&windows)[S::WINDOWS], int chunk, T padding)
{
  Place tap = find_tap(own_depth(chunk) + word);

  QC_UNROLL
  for (int i = 0; i < S::WINDOWS; i++) {
    T *to = reinterpret_cast<T *>(first_vector + 4 * S::ROWS_AT_ONCE * i) + word;
    if (reads_input(windows[i], tap))
      start_copy(to, &at<T>(windows[i].address + tap.address));
    else
      *to = padding;
  }
}

/* A group is committed even past the last chunk, so that each wait counts the same way. */
template <typename S>
QC_FUNCTION void
copy_chunk(int4 *stage, Tile tile, const Place (&windows)[S::WINDOWS], int chunk)
{
  int4 *first_vector = stage + staged_vector(threadIdx.x / 4, threadIdx.x % 4);

  if (chunk < tile.end_chunk) {
    QC_UNROLL
    for (int row = 0; row < S::PANELS * QC_GPU_TILE; row += S::ROWS_AT_ONCE) {
      int address = weights_address(tile.first_panel + row / QC_GPU_TILE, chunk,
                                    4 * (row % QC_GPU_TILE) + thread_index());
      start_copy(first_vector + 4 * (S::PIXELS + row),
                 reinterpret_cast<const int4 *>(constants + address));
    }
    if (p.a.alignment == QC_GPU_VECTOR) {
      copy_pixels<S>(first_vector, 0, windows, chunk,
                     int4{p.padding, p.padding, p.padding, p.padding});
    } else {
      QC_ROLLED
      for (int word = 0; word < 4; word++)
        copy_pixels<S>(first_vector, word, windows, chunk, p.padding);
    }
  }
  commit_copies();
}

template <int BANDS>
QC_FUNCTION void
multiply_chunk(BandSums (&sums)[BANDS], const int4 *pixels, const int4 *weights, bool sums_pixels)
{
  int a[BANDS][2][4], b[4];

  QC_UNROLL
  for (int i = 0; i < 2 * BANDS; i++)
    load_matrices(a[i / 2][i % 2], pixels + 4 * BAND * (i / 2) +
                                       staged_vector(lane() % BAND, i % 2 * 2 + lane() / BAND));
  QC_UNROLL
  for (int j = 0; j < QC_GPU_TILE / 8; j++) {
    load_matrices(b, weights + 4 * 8 * j + staged_vector(lane() % 8, lane() / 8));
    QC_UNROLL
    for (int i = 0; i < 2 * BANDS; i++) {
      int band = i % BANDS, step = i / BANDS;
      multiply_matrices(sums[band].of_rows[j], a[band][step], b[2 * step], b[2 * step + 1]);
    }
  }
  if (sums_pixels) {
    QC_UNROLL
    for (int i = 0; i < 2 * BANDS; i++)
      multiply_matrices(sums[i / 2].of_pixels, a[i / 2][i % 2], 0x01010101, 0x01010101);
  }
}

/* These move 16 channels of a pixel, of which `count` exist: a multiple of the alignment, which is
 * 8 or 16, and perhaps none. In place of those that do not, a load takes any others. */

QC_FUNCTION ivec4
load_residuals(int pixel, int channel, int count)
{
  int address = address_of(p.b, min(pixel, p.n_pixels - 1), count > 0 ? channel : 0);
  const int2 *halves = &at<int2>(address);
  int2 low = halves[0], high = halves[count > 8];

  return ivec4(low.x, low.y, high.x, high.y);
}

QC_FUNCTION void
store_channels(int pixel, int channel, int count, ivec4 words)
{
  int2 *halves = reinterpret_cast<int2 *>(memory + address_of(p.y, pixel, channel));

  if (pixel >= p.n_pixels || count <= 0)
    return;
  if (p.y.alignment == QC_GPU_VECTOR) {
    *reinterpret_cast<int4 *>(halves) = int4{words[0], words[1], words[2], words[3]};
    return;
  }
  halves[0] = int2{words[0], words[1]};
  if (count > 8)
    halves[1] = int2{words[2], words[3]};
}

template <int BANDS>
QC_FUNCTION void
finish_in_registers(int ending, BandSums (&sums)[BANDS], Tile tile, int first_pixel, int first_slot)
{
  int pixel = first_pixel + lane() / 4, slot = first_slot + lane() % 4 * 16;
  int in_group = channel_in_group(tile.group, slot);
  int channel = tile.group * p.group_channels + in_group, count = p.group_channels - in_group;
  ivec4 words[2 * BANDS];

  QC_UNROLL
  for (int i = 0; i < 2 * BANDS; i++)
    words[i] =
        ending == QC_GPU_END_RESIDUAL ? load_residuals(pixel + 8 * i, channel, count) : splat(0);
  QC_UNROLL
  for (int quad = 0; quad < 4; quad++) {
    /* The branch also keeps the compiler from working on more gates than it has registers for. */
    if (ending == QC_GPU_END_GATE && 4 * quad >= count)
      break;

    QuadConstants quad_constants = load_quad_constants(ending, slot, quad);
    QC_UNROLL
    for (int i = 0; i < 2 * BANDS; i++)
      words[i][quad] =
          make_word(ending, quad_constants, sums[i / 2].quad(i % 2, quad), words[i][quad]);
  }
  /* Only now are there registers for it. */
  if (ending == QC_GPU_END_GATE && has_residual(ending)) {
    QC_UNROLL
    for (int i = 0; i < 2 * BANDS; i++) {
      ivec4 residuals = load_residuals(pixel + 8 * i, channel, count);
      QC_UNROLL
      for (int quad = 0; quad < 4; quad++)
        words[i][quad] = add_words(words[i][quad], residuals[quad]);
    }
  }
  QC_UNROLL
  for (int i = 0; i < 2 * BANDS; i++)
    store_channels(pixel + 8 * i, channel, count, words[i]);
}

/* A pixel's quads, and the sum of its bytes. */
static constexpr int PASSED_ROW = QC_GPU_TILE / 4 + 1;

/* The general ending is long, so a band passes through shared memory to a loop. That also has
 * neighbouring lanes store neighbouring floats. */
QC_FUNCTION void
finish_in_loop(BandSums &sums, ivec4 *passed, Tile tile, int first_pixel, int first_slot)
{
  int quad = lane() % 16, slot = first_slot + 4 * quad;
  QuadConstants quad_constants = load_quad_constants(QC_GPU_END_ANY, slot, 0);

  QC_UNROLL
  for (int half = 0; half < 2; half++) {
    ivec4 *row = passed + PASSED_ROW * (lane() / 4 + 8 * half);
    QC_UNROLL
    for (int i = 0; i < 4; i++)
      row[lane() % 4 * 4 + i] = sums.quad(half, i);
    if (lane() % 4 == 0)
      row[PASSED_ROW - 1][0] = sums.of_pixels[2 * half];
  }
  __syncwarp();
  QC_ROLLED
  for (int pixel = lane() / 16; pixel < BAND; pixel += 2) {
    ivec4 *row = passed + PASSED_ROW * pixel, totals = row[quad];
    if (p.weight_zero_points != QC_GPU_ABSENT)
      totals = subtract_zero_points(totals, slot, row[PASSED_ROW - 1][0]);
    finish_product(QC_GPU_END_ANY, quad_constants, tile, first_pixel + pixel, slot, totals, 0);
  }
  __syncwarp();
}

template <typename S>
QC_FUNCTION void
gemm_mma(int ending)
{
  __shared__ __align__(128) typename S::Stage stages[S::STAGES];
  static_assert(sizeof stages >= S::THREADS / WARP * BAND * PASSED_ROW * sizeof(ivec4));

  Tile tile = find_tile(S::PIXELS, S::PANELS);
  int warp = threadIdx.x / WARP, pixel_row = warp / S::PANELS * S::BANDS * BAND;
  int weight_row = warp % S::PANELS * QC_GPU_TILE;
  int first_slot = tile.first_panel * QC_GPU_TILE + weight_row;
  /* Two panels leave no registers for the pixels' sums. */
  bool asymmetric =
      S::PANELS == 1 && ending == QC_GPU_END_ANY && p.weight_zero_points != QC_GPU_ABSENT;
  Place windows[S::WINDOWS];
  BandSums sums[S::BANDS] = {};

  QC_UNROLL
  for (int i = 0; i < S::WINDOWS; i++)
    windows[i] = find_window(tile, threadIdx.x / 4 + S::ROWS_AT_ONCE * i);
  QC_ROLLED
  for (int stage = 0; stage < S::STAGES - 1; stage++)
    copy_chunk<S>(stages[stage], tile, windows, tile.first_chunk + stage);
  QC_UNROLL
  for (int quad = 0; quad < 4; quad++) {
    ivec4 bias = start_sums(tile, first_slot + lane() % 4 * 16 + 4 * quad);
    QC_UNROLL
    for (int i = 0; i < 4 * 2 * S::BANDS; i++)
      sums[i / 8].at(i / 4 % 2, 4 * quad + i % 4) = bias[i % 4];
  }

  int stage = 0, spare = S::STAGES - 1;
  QC_ROLLED
  for (int chunk = tile.first_chunk; chunk < tile.end_chunk; chunk++) {
    wait_for_copies<S::STAGES - 2>();
    /* Now all threads' parts of this chunk have arrived, and all are done with the last one. */
    barrier();
    copy_chunk<S>(stages[spare], tile, windows, chunk + S::STAGES - 1);
    multiply_chunk(sums, stages[stage] + 4 * pixel_row,
                   stages[stage] + 4 * (S::PIXELS + weight_row), asymmetric);
    spare = stage;
    stage = stage + 1 < S::STAGES ? stage + 1 : 0;
  }

  if (ends_in_words(ending)) {
    finish_in_registers(ending, sums, tile, tile.first_pixel + pixel_row, first_slot);
    return;
  }
  barrier();
  QC_UNROLL
  for (int band = 0; band < S::BANDS; band++)
    finish_in_loop(sums[band], reinterpret_cast<ivec4 *>(stages) + warp * BAND * PASSED_ROW, tile,
                   tile.first_pixel + pixel_row + band * BAND, first_slot);
}

QC_BLOCK_KERNEL(run_mma_small, (gemm_mma<Shape<4, 1, 1, 4>>(ending)))
QC_BLOCK_KERNEL(run_mma_tall, (gemm_mma<Shape<4, 1, 2, 3>>(ending)))
QC_BLOCK_KERNEL(run_mma_large, (gemm_mma<Shape<4, 2, 2, 3>>(ending)))
