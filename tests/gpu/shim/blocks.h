/* Runs a grid of CUDA threads on one host thread. */
#pragma once

#include <cstdio>
#include <cstdlib>
#include <functional>

struct Index {
  unsigned x;
};

extern Index blockIdx, threadIdx;

void __syncthreads();
void run_grid(unsigned n_blocks, unsigned n_threads, const std::function<void()> &kernel);

inline void
require(bool condition, const char *problem)
{
  if (!condition) {
    fprintf(stderr, "CUDA shim: %s\n", problem);
    abort();
  }
}
