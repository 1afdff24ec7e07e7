/* Runs a grid of CUDA threads on one host thread. */
#pragma once

#include <cstdio>
#include <cstdlib>
#include <functional>

struct Index {
  unsigned x;
};

constexpr unsigned WARP_SIZE = 32, MAX_THREADS = 256;

extern Index blockIdx, threadIdx;

void __syncthreads();
void __syncwarp();
void run_grid(unsigned n_blocks, unsigned n_threads, const std::function<void()> &kernel);

inline void
require(bool condition, const char *problem)
{
  if (!condition) {
    fprintf(stderr, "CUDA shim: %s\n", problem);
    abort();
  }
}
