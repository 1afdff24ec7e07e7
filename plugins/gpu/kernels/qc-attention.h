/* QcAttentionStep, with the queries in p.a and the keys in p.b. A block makes QC_GPU_TILE queries
 * by as many features of one head, and goes through the keys a few at a time, so no score is
 * stored. Integer shares depend on the largest score, so a first pass finds that. */

#define QC_GPU_KEYS 32
/* A thread scores one key for this many queries, and then mixes values for four. */
#define QC_GPU_QUERIES 8

struct Head {
  int batch, number, first_query, first_feature;
};

QC_FUNCTION Head
find_head()
{
  int line = divide(block_index(), p.tiles_across), whole = divide(line, p.height);
  Head head;

  head.first_feature = (block_index() - line * p.tiles_across.value) * QC_GPU_TILE;
  head.first_query = (line - whole * p.height.value) * QC_GPU_TILE;
  head.batch = divide(whole, p.groups);
  head.number = whole - head.batch * p.groups.value;
  return head;
}

/* Past the end, it is the last token's. */
QC_FUNCTION int
token_address(QcGpuTensor tensor, Head head, int token)
{
  return tensor.address + head.batch * tensor.batch_stride + head.number * tensor.head_stride +
         min(token, tensor.width - 1) * tensor.pixel_stride;
}

/* Sixteen bytes, which are 0 from `n_bytes` on. */
QC_FUNCTION ivec4
load_features(bool floats, int alignment, int address, int n_bytes)
{
  ivec4 words = splat(0);

  if (alignment == QC_GPU_VECTOR)
    return load_words(address);
  QC_UNROLL
  for (int i = 0; i < 4; i++) {
    int at = address + 4 * i;
    if (4 * i < n_bytes && (floats || alignment >= 4))
      words[i] = load_word(at);
    else if (4 * i < n_bytes)
      words[i] =
          pack_bytes(ivec4(load_byte(at), load_byte(at + 1), load_byte(at + 2), load_byte(at + 3)));
  }
  return words;
}

struct Scores {
  float of_queries[QC_GPU_QUERIES];
};

/* Among the block's. */
QC_FUNCTION int
first_scored_query()
{
  return thread_index() / QC_GPU_KEYS * QC_GPU_QUERIES;
}

QC_FUNCTION Scores
score_key(bool floats, Head head, int key)
{
  int first = head.first_query + first_scored_query(), n_bytes = p.a.channels * p.a.element_size;
  int sums[QC_GPU_QUERIES], key_sum = 0;
  Scores scores;

  QC_UNROLL
  for (int i = 0; i < QC_GPU_QUERIES; i++)
    sums[i] = 0;
  QC_ROLLED
  for (int byte = 0; byte < n_bytes; byte += QC_GPU_VECTOR) {
    ivec4 k =
        load_features(floats, p.b.alignment, token_address(p.b, head, key) + byte, n_bytes - byte);
    QC_UNROLL
    for (int i = 0; i < QC_GPU_QUERIES; i++) {
      ivec4 q = load_features(floats, p.a.alignment, token_address(p.a, head, first + i) + byte,
                              n_bytes - byte);
      QC_UNROLL
      for (int j = 0; j < 4; j++)
        sums[i] = floats ? fma_bits(q[j], k[j], sums[i]) : unsigned_dot4(q[j], k[j], sums[i]);
    }
    QC_UNROLL
    for (int j = 0; j < 4; j++)
      key_sum = floats ? 0 : unsigned_dot4(0x01010101, k[j], key_sum);
  }
  QC_UNROLL
  for (int i = 0; i < QC_GPU_QUERIES; i++) {
    float score = floats ? intBitsToFloat(sums[i]) : float(sums[i] - p.a_zero_point * key_sum);
    score = exact_mul(score, p.a_scale);
    if (p.score_bias.address != QC_GPU_ABSENT) {
      int address =
          token_address(p.score_bias, head, first + i) + key * p.score_bias.element_stride;
      score = exact_add(score, intBitsToFloat(load_word(address)));
    }
    scores.of_queries[i] = score;
  }
  return scores;
}

/* Unsigned, and in the order of the floats. */
QC_FUNCTION uint
encode_score(float score)
{
  return uint(order_key(floatBitsToInt(score))) ^ 0x80000000u;
}

QC_FUNCTION float
largest_score(int query)
{
  return intBitsToFloat(order_key(int(counters[query] ^ 0x80000000u)));
}

QC_FUNCTION void
find_largest_scores(bool floats, Head head)
{
  float largest[QC_GPU_QUERIES];

  counters[thread_index()] = 0u;
  barrier();
  QC_UNROLL
  for (int i = 0; i < QC_GPU_QUERIES; i++)
    largest[i] = -3.402823466e38f;
  for (int key = thread_index() % QC_GPU_KEYS; key < p.b.width; key += QC_GPU_KEYS) {
    Scores scores = score_key(floats, head, key);
    QC_UNROLL
    for (int i = 0; i < QC_GPU_QUERIES; i++)
      largest[i] = at_least(scores.of_queries[i], largest[i]);
  }
  QC_UNROLL
  for (int i = 0; i < QC_GPU_QUERIES; i++)
    counter_max(first_scored_query() + i, encode_score(largest[i]));
}

/* An integer, or a float's bits. */
QC_FUNCTION int
find_share(bool floats, float score, float largest)
{
  float t = exact_mul(exact_add(score, -largest), 1.44269504f);

  if (!floats) {
    float share = exact_mul(power_of_two(at_least(t, -32.0f), true), p.share_scale);
    return floatBitsToInt(exact_add(share, QC_GPU_ROUNDER)) - QC_GPU_ROUNDER_BITS;
  }
  /* A NaN stays. */
  return t < -64.0f ? 0 : floatBitsToInt(t >= -64.0f ? power_of_two(t, false) : t);
}

/* Where a key's shares of four queries are in `scratch`. */
QC_FUNCTION int
staged_shares(int four_queries, int key)
{
  return four_queries * (QC_GPU_KEYS + 1) + key % QC_GPU_KEYS;
}

QC_FUNCTION void
stage_shares(bool floats, Head head, int key)
{
  Scores scores = score_key(floats, head, key);

  QC_UNROLL
  for (int first = 0; first < QC_GPU_QUERIES; first += 4) {
    int query = first_scored_query() + first;
    ivec4 shares;
    QC_UNROLL
    for (int i = 0; i < 4; i++)
      shares[i] = find_share(floats, scores.of_queries[first + i], largest_score(query + i));
    scratch[staged_shares(query / 4, key)] = shares;
  }
}

/* `total` is the sum of the query's shares. */
QC_FUNCTION void
finish_query(bool floats, Head head, int query, int feature, ivec4 sums, int total)
{
  float real_total = floats ? intBitsToFloat(total) : float(total);
  float factor = exact_mul(p.multiplier, reciprocal(at_least(real_total, 1.0f)));

  QC_UNROLL
  for (int i = 0; i < 4; i++) {
    float sum = floats ? intBitsToFloat(sums[i])
                       : float(int(uint(sums[i]) - uint(p.b_zero_point) * uint(total)));
    sums[i] = make_result(exact_mul(sum, factor));
  }
  if (query < p.y.width && feature < p.y.channels)
    store_quad(token_address(p.y, head, query) + feature * p.y.element_size, p.y.channels - feature,
               sums);
}

QC_FUNCTION void
attention(bool floats)
{
  Head head = find_head();
  int four_queries = thread_index() / 16, feature = head.first_feature + thread_index() % 16 * 4;
  int loaded = feature < p.y.channels ? feature : 0;
  ivec4 sums[4], totals = splat(0);

  sums[0] = sums[1] = sums[2] = sums[3] = splat(0);
  find_largest_scores(floats, head);
  for (int first_key = 0; first_key < p.b.width; first_key += QC_GPU_KEYS) {
    int end_key = min(first_key + QC_GPU_KEYS, p.b.width);
    barrier();
    if (first_key + thread_index() % QC_GPU_KEYS < end_key)
      stage_shares(floats, head, first_key + thread_index() % QC_GPU_KEYS);
    barrier();
    for (int key = first_key; key < end_key; key++) {
      int address = token_address(p.values, head, key) + loaded * p.values.element_size;
      ivec4 values = load_quad(p.values, address, p.y.channels - loaded);
      ivec4 shares = scratch[staged_shares(four_queries, key)];
      QC_UNROLL
      for (int i = 0; i < 4; i++) {
        totals[i] =
            floats ? fma_bits(shares[i], floatBitsToInt(1.0f), totals[i]) : totals[i] + shares[i];
        QC_UNROLL
        for (int j = 0; j < 4; j++)
          sums[i][j] = floats ? fma_bits(shares[i], values[j], sums[i][j])
                              : add_wrapping(sums[i][j], shares[i] * values[j]);
      }
    }
  }
  QC_UNROLL
  for (int i = 0; i < 4; i++)
    finish_query(floats, head, head.first_query + 4 * four_queries + i, feature, sums[i],
                 totals[i]);
}
