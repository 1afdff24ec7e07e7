/* Samples from YUV frames, by the arithmetic of image/qc-yuv-plan.h. A thread makes one pixel. The
 * frames' sizes change from run to run, so all about them is in working memory, as
 * qc-gpu-frames.c lays it out. p.a.address has the address of each sample's header. */

QC_FUNCTION ivec4
header_field(int header, int field)
{
  return load_words(header + QC_GPU_VECTOR * field);
}

QC_FUNCTION int
finish_pass(int sum)
{
  return min(max((sum + 8192) >> 14, -32768), 32767);
}

/* `format` has the bytes in a sample, and its unused high bits. */
QC_FUNCTION int
load_sample(int address, ivec4 format)
{
  if (format[0] == 1)
    return load_byte(address) << 6;
  return (((load_byte(address) | (load_byte(address + 1) << 8)) << format[1]) & 0xffff) >> 2;
}

/* A window has its first sample, their number, and the address of their weights. */
QC_FUNCTION int
scale_component(int header, int component, int column, int row)
{
  ivec4 format = header_field(header, QC_GPU_FRAME_FORMAT);
  ivec4 samples = header_field(header, QC_GPU_FRAME_COMPONENTS + component);
  ivec4 windows = header_field(header, QC_GPU_FRAME_WINDOWS + min(component, 1));
  ivec4 across = load_words(windows[0] + QC_GPU_VECTOR * column);
  ivec4 down = load_words(windows[1] + QC_GPU_VECTOR * row);
  int corner = samples[0] + across[0] * samples[1] + down[0] * samples[2], total = 0;

  for (int x = 0; x < across[1]; x++) {
    int sum = 0;
    for (int y = 0; y < down[1]; y++)
      sum += load_word(down[2] + 4 * y) *
             load_sample(corner + x * samples[1] + y * samples[2], format);
    total += load_word(across[2] + 4 * x) * finish_pass(sum);
  }
  return finish_pass(total);
}

/* There is a thread for each byte of a sample, which is enough for any number of channels. */
QC_FUNCTION void
frames()
{
  int number = divide(item_index(), p.width), pixel = item_index() - number * p.width.value;
  int header = load_word(p.a.address + 4 * number);
  ivec4 size = header_field(header, QC_GPU_FRAME_SIZE), yuv = splat(0);

  if (pixel >= size[0] * size[1])
    return;

  ivec4 area = header_field(header, QC_GPU_FRAME_AREA);
  ivec4 steps = header_field(header, QC_GPU_FRAME_STEPS);
  int row = pixel / size[0], column = pixel - row * size[0];
  int tables = header_field(header, QC_GPU_FRAME_FORMAT)[2];
  int address =
      p.y.address + number * p.width.value + steps[0] + column * steps[1] + row * steps[2];
  bool inside = uint(column - area[0]) < uint(area[2]) && uint(row - area[1]) < uint(area[3]);

  if (inside) {
    QC_UNROLL
    for (int i = 0; i < 3; i++)
      yuv[i] = scale_component(header, i, column - area[0], row - area[1]);
  }
  for (int channel = 0; channel < size[2]; channel++) {
    ivec4 gains = header_field(header, QC_GPU_FRAME_CHANNELS + channel);
    int sum = gains[0] * yuv[0] + gains[1] * yuv[1] + gains[2] * yuv[2] + gains[3];
    int level = inside ? min(max(sum >> 19, 0), 255) : size[3];
    store_byte(address + channel * steps[3], load_byte(tables + 256 * channel + level));
  }
}
