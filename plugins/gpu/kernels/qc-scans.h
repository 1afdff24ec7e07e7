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
QC_FUNCTION uint
scan_extremes()
{
  int low = 0x7fffffff, high = ~low, peak = 0;

  for (int row = item_index() / p.a.channels; row < p.n_pixels; row += scan_stride()) {
    int bits = load_word(address_of(p.a, row, scan_channel()));
    low = min(low, order_key(bits));
    high = max(high, order_key(bits));
    peak = max(peak, bits & 0x7fffffff);
  }
  atomic_max(channel_results(), uint(low) ^ 0x7fffffffu);
  atomic_max(channel_results() + 4, uint(high) ^ 0x80000000u);
  return uint(peak);
}

/* A block finds its own peak first, since all would wait for the one word in working memory. */
QC_FUNCTION void
extremes()
{
  if (thread_index() == 0)
    counters[0] = 0u;
  barrier();
  if (item_index() < p.n_items)
    counter_max(0, scan_extremes());
  barrier();
  if (thread_index() == 0)
    atomic_max(p.y.address, counters[0]);
}

QC_FUNCTION void
add_to_bin(int counter, uint count)
{
  int bin = counter + (QC_GPU_SCAN_N_BINS - QC_GPU_COUNTERS) / 2;

  atomic_add(p.y.address + QC_GPU_SCAN_BINS + 4 * bin, count);
}

QC_FUNCTION void
count_values(int peak)
{
  /* As qc_exponent_for(): the peak is below 2^(its biased exponent - 126), and 2^13 bins reach it.
   */
  int exponent = max((peak >> 23) - 126 - 13, QC_GPU_SCAN_MIN_EXPONENT), sum = 0;
  float scale = intBitsToFloat((127 + QC_GPU_SCAN_FINE_BITS - exponent) << 23);

  for (int row = item_index() / p.a.channels; row < p.n_pixels; row += scan_stride()) {
    int bits = load_word(address_of(p.a, row, scan_channel()));
    int whole = int(floor(exact_mul(intBitsToFloat(bits), scale)));
    int counter = (whole >> QC_GPU_SCAN_FINE_BITS) + QC_GPU_COUNTERS / 2;
    sum += whole;
    if (uint(counter) >= uint(QC_GPU_COUNTERS))
      add_to_bin(counter, 1u);
    else if ((bits & 0x7fffffff) != 0)
      counter_add(counter, 1u);
  }

  /* 64 bits in two halves: whoever makes the low one wrap adds the carry. */
  uint after = atomic_add(channel_results() + 8, uint(sum)) + uint(sum);
  atomic_add(channel_results() + 12, uint(sum >> 31) + (after < uint(sum) ? 1u : 0u));
}

/* Activations crowd around zero, so a block counts those bins in shared memory. */
QC_FUNCTION void
histogram()
{
  int peak = load_word(p.y.address);

  for (int i = thread_index(); i < QC_GPU_COUNTERS; i += QC_GPU_BLOCK)
    counters[i] = 0u;
  barrier();
  if (item_index() < p.n_items && peak < 0x7f800000)
    count_values(peak);
  barrier();
  for (int i = thread_index(); i < QC_GPU_COUNTERS; i += QC_GPU_BLOCK)
    if (counters[i] > 0u)
      add_to_bin(i, counters[i]);
}
