/* Emulates what plugins/cuda/qc-cuda-ptx.h declares, by the rules of the PTX manual. */
#include "cuda-on-host.h"

#include <vector>

namespace
{

struct Copy {
  void *to;
  const void *from;
  size_t size;
  long group;
};

struct ThreadState {
  std::vector<Copy> copies;
  long next_group;
  unsigned turn;
};

/* What the lanes hand to an instruction of the whole warp. There are two, since a lane may be one
 * instruction ahead of the others. */
struct Exchange {
  const int *rows[WARP_SIZE];
  int16_t a[16][32], b[8][32];
};

ThreadState states[MAX_THREADS];
Exchange exchanges[2];

Exchange &
next_exchange()
{
  return exchanges[states[threadIdx.x].turn++ % 2];
}

} // namespace

/* The destination is garbage from the first moment that the copy could begin, and right only at the
 * last moment that it could end. */
void
start_copy_of(void *to, const void *from, size_t size)
{
  ThreadState &state = states[threadIdx.x];

  require((uintptr_t(to) | uintptr_t(from)) % size == 0, "an asynchronous copy is misaligned");
  memset(to, 0x5b, size);
  state.copies.push_back({to, from, size, state.next_group});
}

void
commit_copies()
{
  states[threadIdx.x].next_group++;
}

void
finish_copies(int n_pending_groups)
{
  ThreadState &state = states[threadIdx.x];
  auto copy = state.copies.begin();

  for (; copy != state.copies.end() && copy->group < state.next_group - n_pending_groups; ++copy)
    memcpy(copy->to, copy->from, copy->size);
  state.copies.erase(state.copies.begin(), copy);
}

void
check_no_copies()
{
  require(states[threadIdx.x].copies.empty(), "a thread ends while its copies are under way");
}

void
load_matrices(int (&words)[4], const void *row)
{
  Exchange &exchange = next_exchange();
  unsigned lane = threadIdx.x % WARP_SIZE;

  require(uintptr_t(row) % 16 == 0, "a matrix's row is misaligned");
  exchange.rows[lane] = static_cast<const int *>(row);
  __syncwarp();
  for (int matrix = 0; matrix < 4; matrix++)
    words[matrix] = exchange.rows[8 * matrix + lane / 4][lane % 4];
}

/* The checks of alignment would keep its loops from being vectorised. */
__attribute__((no_sanitize("alignment"))) void
multiply_matrices(int (&sums)[4], const int (&a)[4], int b_first, int b_second)
{
  Exchange &exchange = next_exchange();
  unsigned group = threadIdx.x % WARP_SIZE / 4, member = threadIdx.x % 4;

  for (int byte = 0; byte < 4; byte++) {
    unsigned k = 4 * member + byte;
    for (int i = 0; i < 4; i++)
      exchange.a[group + i % 2 * 8][k + i / 2 * 16] = uint8_t(a[i] >> 8 * byte);
    exchange.b[group][k] = int8_t(b_first >> 8 * byte);       // NOLINT(bugprone-signed-char-misuse)
    exchange.b[group][k + 16] = int8_t(b_second >> 8 * byte); // NOLINT(*-signed-char-misuse)
  }
  __syncwarp();
  for (int i = 0; i < 4; i++) {
    const int16_t *row = exchange.a[group + i / 2 * 8], *column = exchange.b[2 * member + i % 2];
    int sum = 0;
    for (int k = 0; k < 32; k++)
      sum += row[k] * column[k];
    sums[i] += sum;
  }
}
