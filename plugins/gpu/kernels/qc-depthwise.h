/* Depthwise convolution. qc-gpu-convolution.c packs the weights: a word for each tap and channel.
 */

QC_FUNCTION ivec4
load_tap_weights(int tap, int channel)
{
  return constant_words(p.weights + QC_GPU_VECTOR * tap * p.quads.value + 4 * channel);
}

/* For any window and alignment. */
QC_FUNCTION void
depthwise(int ending)
{
  OutputQuad target = find_own_quad();
  ivec4 sums = load_bias(target.channel);

  for (int y = 0; y < p.rows.kernel; y++) {
    for (int x = 0; x < p.columns.kernel; x++) {
      int row = tap_position(p.rows, target.row, y),
          column = tap_position(p.columns, target.column, x);
      if (!is_inside(row, column))
        continue;

      ivec4 a = load_input(target, row, column);
      ivec4 w = load_tap_weights(y * p.columns.kernel + x, target.channel);
      QC_UNROLL
      for (int i = 0; i < 4; i++)
        sums[i] = ending == QC_GPU_END_FLOATS
                      ? fma_bits(a[i], w[i], sums[i])
                      : add_wrapping(sums[i], (a[i] - p.a_zero_point) * w[i]);
    }
  }
  finish_quad(ending, load_quad_constants(ending, target.channel, 0), target.pixel, target.channel,
              target.count, sums, 0);
}

/* The pixels that a strip takes from one row of a patch, at a stride of 2. */
#define QC_GPU_STRIP_REACH (2 * (QC_GPU_STRIP - 1) + QC_GPU_PATCH)

/* Outside the image it loads a pixel of the edge and drops it, which costs less than a branch. */
QC_FUNCTION int
load_signed_quad(OutputQuad strip, int row, int column)
{
  int line = strip.image * p.a.height + int(min(uint(row), uint(p.a.height - 1)));
  int across = int(min(uint(column), uint(p.a.width - 1))) * p.a.pixel_stride;
  int word = load_word(address_of(p.a, line * p.a.width, strip.channel) + across);

  return (is_inside(row, column) ? word : p.padding) ^ p.sign_bits;
}

/* A thread makes a quad for each pixel of a strip along a row, whose windows share their loads. It
 * takes the window in square patches, and the usual one is a single patch. A weight's word is zero
 * but for its own channel's byte, so a dot product multiplies that byte without unpacking it.
 * `stride` is that of the columns, and known at compile time. */
QC_FUNCTION void
depthwise_strip(int ending, int stride)
{
  OutputQuad strip = find_own_quad();
  int first_column = strip.column * QC_GPU_STRIP, tap = 0;
  ivec4 sums[QC_GPU_STRIP];

  QC_UNROLL
  for (int x = 0; x < QC_GPU_STRIP; x++)
    sums[x] = load_bias(strip.channel);
  QC_ROLLED
  for (int top = 0; top < p.rows.kernel; top += QC_GPU_PATCH) {
    QC_ROLLED
    for (int left = 0; left < p.columns.kernel; left += QC_GPU_PATCH) {
      int column = first_column * stride - p.columns.pad + left;
      QC_UNROLL
      for (int down = 0; down < QC_GPU_PATCH; down++) {
        int row = tap_position(p.rows, strip.row, top + down), pixels[QC_GPU_STRIP_REACH];
        QC_UNROLL
        for (int x = 0; x < stride * (QC_GPU_STRIP - 1) + QC_GPU_PATCH; x++)
          pixels[x] = load_signed_quad(strip, row, column + x);
        QC_UNROLL
        for (int across = 0; across < QC_GPU_PATCH; across++) {
          ivec4 weights = load_tap_weights(tap++, strip.channel);
          QC_UNROLL
          for (int x = 0; x < QC_GPU_STRIP; x++) {
            QC_UNROLL
            for (int i = 0; i < 4; i++)
              sums[x][i] = dot4(pixels[x * stride + across], weights[i], sums[x][i]);
          }
        }
      }
    }
  }

  QuadConstants constants = load_quad_constants(ending, strip.channel, 0);
  int pixel = (strip.image * p.y.height + strip.row) * p.y.width + first_column;
  QC_UNROLL
  for (int x = 0; x < QC_GPU_STRIP; x++)
    if (first_column + x < p.y.width)
      finish_quad(ending, constants, pixel + x, strip.channel, 4, sums[x],
                  load_residual_word(ending, pixel + x, strip.channel));
}
