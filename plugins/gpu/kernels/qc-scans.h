/* Calibration statistics of p.a, a matrix of floats, as QcScan in runtime/qc-backend.h defines
 * them. They go to p.y.address. All are integer maxima and sums, so no order matters. */

QC_FUNCTION void
clear()
{
  store_words(p.y.address + QC_GPU_VECTOR * item_index(), splat(0));
}

QC_FUNCTION int
scan_channel()
{
  return item_index() % p.a.channels;
}

QC_FUNCTION int
channel_results()
{
  return p.y.address + QC_GPU_SCAN_CHANNELS + QC_GPU_SCAN_CHANNEL_SIZE * scan_channel();
}

/* A thread takes every so many rows, so that neighbouring threads read neighbouring values. */
QC_FUNCTION int
scan_stride()
{
  return p.n_items / p.a.channels;
}

/* Extremes are kept as unsigned keys, the minimum's inverted, so that both grow from 0. */
QC_FUNCTION void
extremes()
{
  int low = 0x7fffffff, high = ~low, peak = 0;

  for (int row = item_index() / p.a.channels; row < p.n_pixels; row += scan_stride()) {
    int bits = load_word(address_of(p.a, row, scan_channel()));
    low = min(low, order_key(bits));
    high = max(high, order_key(bits));
    peak = max(peak, bits & 0x7fffffff);
  }
  atomic_max(p.y.address, uint(peak));
  atomic_max(channel_results(), uint(low) ^ 0x7fffffffu);
  atomic_max(channel_results() + 4, uint(high) ^ 0x80000000u);
}

QC_FUNCTION void
histogram()
{
  int peak = load_word(p.y.address), sum = 0;
  /* As qc_exponent_for(): the peak is below 2^(its biased exponent - 126), and 2^13 bins reach it.
   */
  int exponent = max((peak >> 23) - 126 - 13, QC_GPU_SCAN_MIN_EXPONENT);
  float scale = intBitsToFloat((127 + QC_GPU_SCAN_FINE_BITS - exponent) << 23);

  if (peak >= 0x7f800000)
    return;
  for (int row = item_index() / p.a.channels; row < p.n_pixels; row += scan_stride()) {
    int bits = load_word(address_of(p.a, row, scan_channel()));
    int whole = int(floor(exact_mul(intBitsToFloat(bits), scale)));
    int bin = (whole >> QC_GPU_SCAN_FINE_BITS) + QC_GPU_SCAN_N_BINS / 2;
    sum += whole;
    if ((bits & 0x7fffffff) != 0)
      atomic_add(p.y.address + QC_GPU_SCAN_BINS + 4 * bin, 1u);
  }

  /* 64 bits in two halves: whoever makes the low one wrap adds the carry. */
  uint after = atomic_add(channel_results() + 8, uint(sum)) + uint(sum);
  atomic_add(channel_results() + 12, uint(sum >> 31) + (after < uint(sum) ? 1u : 0u));
}
