/* A thread is a coroutine that runs from one barrier to the next, and a warp runs alone until the
 * block's next barrier. Warps and lanes take their turns forwards in even blocks and backwards in
 * odd ones, so a missing barrier changes the result. */

/* Its longjmp() refuses to change stacks, and swapcontext() makes a system call each time. */
#undef _FORTIFY_SOURCE

#include "blocks.h"

#include <csetjmp>
#include <mutex>
#include <ucontext.h>

Index blockIdx, threadIdx;

namespace
{

enum Stop {
  END,
  WARP_BARRIER,
  BLOCK_BARRIER,
};

struct Coroutine {
  jmp_buf place;
  bool started;
  alignas(16) char stack[32 << 10];
};

Coroutine threads[MAX_THREADS];
jmp_buf scheduler;
const std::function<void()> *current_kernel;
Stop last_stop;
bool in_coroutine;

void
stop(Stop reason)
{
  require(in_coroutine, "only some threads reach a barrier");
  last_stop = reason;
  if (!_setjmp(threads[threadIdx.x].place))
    _longjmp(scheduler, 1);
}

void
serve()
{
  while (true) {
    (*current_kernel)();
    stop(END);
  }
}

[[noreturn]] void
enter(Coroutine &thread)
{
  static ucontext_t start;

  if (thread.started)
    _longjmp(thread.place, 1);
  thread.started = true;
  getcontext(&start);
  start.uc_stack = {thread.stack, 0, sizeof thread.stack};
  makecontext(&start, serve, 0);
  setcontext(&start);
  abort();
}

Stop
resume(unsigned thread)
{
  threadIdx.x = thread;
  in_coroutine = true;
  if (!_setjmp(scheduler))
    enter(threads[threadIdx.x]);
  in_coroutine = false;
  return last_stop;
}

unsigned
in_turn(unsigned turn, unsigned count)
{
  return blockIdx.x % 2 ? count - 1 - turn : turn;
}

Stop
run_warp(unsigned warp)
{
  Stop reason = WARP_BARRIER;

  while (reason == WARP_BARRIER) {
    reason = resume(warp * WARP_SIZE + in_turn(0, WARP_SIZE));
    for (unsigned turn = 1; turn < WARP_SIZE; turn++)
      require(resume(warp * WARP_SIZE + in_turn(turn, WARP_SIZE)) == reason,
              "only some lanes reach a barrier");
  }
  return reason;
}

void
run_block(unsigned n_warps)
{
  Stop reason = BLOCK_BARRIER;

  while (reason == BLOCK_BARRIER) {
    reason = run_warp(in_turn(0, n_warps));
    for (unsigned turn = 1; turn < n_warps; turn++)
      require(run_warp(in_turn(turn, n_warps)) == reason, "only some warps reach a barrier");
  }
}

} // namespace

void
__syncthreads()
{
  stop(BLOCK_BARRIER);
}

void
__syncwarp()
{
  stop(WARP_BARRIER);
}

void
run_grid(unsigned n_blocks, unsigned n_threads, const std::function<void()> &kernel)
{
  static std::mutex one_at_a_time;
  std::lock_guard lock(one_at_a_time);

  require(n_blocks > 0 && n_threads <= MAX_THREADS && n_threads % WARP_SIZE == 0,
          "the grid has a wrong size");
  current_kernel = &kernel;
  for (blockIdx.x = 0; blockIdx.x < n_blocks; blockIdx.x++)
    run_block(n_threads / WARP_SIZE);
}
