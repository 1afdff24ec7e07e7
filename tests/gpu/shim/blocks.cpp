/* A thread is a coroutine that runs from one barrier to the next. Threads take their turns forwards
 * in even blocks and backwards in odd ones, so a missing barrier changes the result. */
#include "blocks.h"

#include <mutex>
#include <ucontext.h>

Index blockIdx, threadIdx;

namespace
{

constexpr unsigned MAX_THREADS = 256;

struct Coroutine {
  ucontext_t context;
  alignas(16) char stack[32 << 10];
};

Coroutine threads[MAX_THREADS];
ucontext_t scheduler;
const std::function<void()> *current_kernel;
unsigned n_waiting;
bool in_coroutine;

void
run_thread()
{
  (*current_kernel)();
}

void
start(Coroutine &thread)
{
  getcontext(&thread.context);
  thread.context.uc_stack = {thread.stack, 0, sizeof thread.stack};
  thread.context.uc_link = &scheduler;
  makecontext(&thread.context, run_thread, 0);
}

void
run_round(unsigned n_threads, bool first)
{
  n_waiting = 0;
  for (unsigned turn = 0; turn < n_threads; turn++) {
    threadIdx.x = blockIdx.x % 2 ? n_threads - 1 - turn : turn;
    /* If one thread ends without a barrier, all must; and plain calls are far quicker. */
    in_coroutine = !first || turn == 0 || n_waiting > 0;
    if (!in_coroutine) {
      run_thread();
      continue;
    }
    if (first)
      start(threads[threadIdx.x]);
    swapcontext(&scheduler, &threads[threadIdx.x].context);
  }
  require(n_waiting == 0 || n_waiting == n_threads, "only some threads reach a barrier");
}

} // namespace

void
__syncthreads()
{
  require(in_coroutine, "only some threads reach a barrier");
  n_waiting++;
  swapcontext(&threads[threadIdx.x].context, &scheduler);
}

void
run_grid(unsigned n_blocks, unsigned n_threads, const std::function<void()> &kernel)
{
  static std::mutex one_at_a_time;
  std::lock_guard lock(one_at_a_time);

  require(n_blocks > 0 && n_threads <= MAX_THREADS, "the grid has a wrong size");
  current_kernel = &kernel;
  for (blockIdx.x = 0; blockIdx.x < n_blocks; blockIdx.x++) {
    run_round(n_threads, true);
    while (n_waiting > 0)
      run_round(n_threads, false);
  }
}
