/* A stand-in for libcuda.so.1, for tests only. It runs the backend's own kernel source on the host,
 * and is strict where a real driver might be lenient: nothing runs before a stream is waited for,
 * fresh memory is garbage between inaccessible pages, and whatever is not freed is fatal. */
#include "../faults.h"
#include "cuda-on-host.h"
#include "qc-cuda-api.h"
#include "qc-cuda-kernels.cu" // NOLINT(bugprone-suspicious-include)

#include <atomic>
#include <climits>
#include <map>
#include <memory>
#include <mutex>
#include <sys/mman.h>
#include <unistd.h>
#include <vector>

using Commands = std::vector<std::function<void()>>;

struct CUctx_st {
  std::atomic<int> users, objects;
};
struct CUmod_st {
};
struct CUfunc_st {
  const char *name;
  void (*entry)(QcGpuParameters, unsigned char *, const unsigned char *);
};
struct CUgraph_st {
  Commands commands;
};
struct CUgraphExec_st : CUgraph_st {
};
struct CUstream_st : CUgraph_st {
};
struct CUevent_st {
  CUstream_st *stream;
};

namespace
{

constexpr QcCudaResult NOT_FOUND = 500, LAUNCH_FAILED = 719;

struct Allocation {
  size_t size;
  bool pinned;
};

CUctx_st context;
thread_local int context_depth;
thread_local unsigned capture_mode;
std::mutex allocations_lock;
std::map<const char *, Allocation, std::greater<>> allocations;

template <typename T>
QcCudaResult
create(T **handle, T value = {})
{
  *handle = new T(std::move(value));
  context.objects++;
  return 0;
}

template <typename T>
QcCudaResult
destroy(T *handle)
{
  delete handle;
  context.objects--;
  return 0;
}

size_t
whole_pages(size_t size)
{
  return (size + getpagesize() - 1) / getpagesize() * getpagesize();
}

void *
allocate(size_t size, bool pinned)
{
  size_t page = getpagesize(), usable = whole_pages(size);
  void *mapping = mmap(nullptr, usable + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  char *first = static_cast<char *>(mapping) + page, *data = first + (usable - size) / 256 * 256;
  std::lock_guard lock(allocations_lock);

  require(size > 0 && mapping != MAP_FAILED && mprotect(first, usable, PROT_READ | PROT_WRITE) == 0,
          "an allocation has a wrong size");
  memset(first, pinned ? 0xa5 : 0xcd, usable);
  allocations[data] = {size, pinned};
  context.objects++;
  return data;
}

void
check_range(const void *address, size_t size, bool pinned)
{
  const char *start = static_cast<const char *>(address);
  std::lock_guard lock(allocations_lock);
  auto found = allocations.lower_bound(start);

  require(found != allocations.end() && found->second.pinned == pinned &&
              start + size <= found->first + found->second.size,
          "an address is not in memory of the right kind");
}

QcCudaResult
release(void *data, bool pinned)
{
  size_t page = getpagesize();

  check_range(data, 1, pinned);
  std::lock_guard lock(allocations_lock);
  size_t size = allocations.extract(static_cast<char *>(data)).mapped().size;
  munmap(static_cast<char *>(data) - uintptr_t(data) % page - page, whole_pages(size) + 2 * page);
  context.objects--;
  return 0;
}

/* With QC_TEST_REAL_RUNS=N, each command does nothing after its first N times. That stands for a
 * device that takes no time, and leaves the host's own work to be measured. */
void
add_command(QcCudaGraph graph, const std::function<void()> &command)
{
  const char *setting = getenv("QC_TEST_REAL_RUNS");
  auto runs_left = std::make_shared<long>(setting ? strtol(setting, nullptr, 10) : LONG_MAX);

  graph->commands.emplace_back([=] {
    if (--*runs_left >= 0)
      command();
  });
}

void
copy(void *to, const void *from, size_t size, bool to_host, QcCudaGraph graph)
{
  check_range(to, size, to_host);
  check_range(from, size, !to_host);
  add_command(graph, [=] { memcpy(to, from, size); });
  if (to_host && must_fail("results"))
    graph->commands.emplace_back([=] { ++*static_cast<char *>(to); });
}

/* A node's handle is the number of commands up to it. Each must wait for the one before. */
void
check_order(QcCudaGraph graph, const QcCudaNode *dependencies, size_t count)
{
  require(count ? size_t(*dependencies) == graph->commands.size() : graph->commands.empty(),
          "a node does not wait for the one before it");
}

} // namespace

#define DECLARE(name, ...) \
  extern "C" __attribute__((visibility("default"))) QcCudaResult name(__VA_ARGS__);
QC_CUDA_FUNCTIONS(DECLARE)

#define MAY_FAIL(result)   \
  if (must_fail(__func__)) \
  return result
#define NEEDS_CONTEXT() require(context_depth > 0 || getenv("QC_TEST_FAIL"), "there is no context")
#define ENTER(result)                                      \
  NEEDS_CONTEXT();                                         \
  require(capture_mode == QC_CUDA_CAPTURE_RELAXED,         \
          "a call could break the application's capture"); \
  MAY_FAIL(result)

QcCudaResult
cuGetErrorString(QcCudaResult result, const char **text)
{
  *text = result == QC_CUDA_OUT_OF_MEMORY ? "out of memory" : "unspecified launch failure";
  return 0;
}

QcCudaResult
cuDriverGetVersion(int *version)
{
  MAY_FAIL(LAUNCH_FAILED);
  *version = 12040;
  return 0;
}

QcCudaResult
cuInit(unsigned)
{
  MAY_FAIL(LAUNCH_FAILED);
  return 0;
}

QcCudaResult
cuDeviceGetCount(int *count)
{
  MAY_FAIL(LAUNCH_FAILED);
  *count = 2;
  return 0;
}

QcCudaResult
cuDeviceGet(int *device, int ordinal)
{
  MAY_FAIL(LAUNCH_FAILED);
  *device = ordinal;
  return 0;
}

QcCudaResult
cuDeviceGetName(char *name, int size, int device)
{
  MAY_FAIL(LAUNCH_FAILED);
  snprintf(name, size, "host shim %d", device);
  return 0;
}

QcCudaResult
cuDeviceGetAttribute(int *value, unsigned attribute, int)
{
  MAY_FAIL(LAUNCH_FAILED);
  *value = attribute == QC_CUDA_CAPABILITY_MAJOR ? 9 : 0;
  return 0;
}

QcCudaResult
cuDevicePrimaryCtxRetain(QcCudaContext *retained, int)
{
  MAY_FAIL(QC_CUDA_OUT_OF_MEMORY);
  context.users++;
  *retained = &context;
  return 0;
}

QcCudaResult
cuDevicePrimaryCtxRelease_v2(int)
{
  require(--context.users > 0 || context.objects == 0, "something was not freed");
  require(context_depth == 0, "the context was not popped");
  require(capture_mode == 0 || getenv("QC_TEST_FAIL"), "the capture mode was not restored");
  return 0;
}

QcCudaResult
cuCtxPushCurrent_v2(QcCudaContext)
{
  MAY_FAIL(LAUNCH_FAILED);
  context_depth++;
  return 0;
}

QcCudaResult
cuCtxPopCurrent_v2(QcCudaContext *)
{
  require(context_depth-- > 0, "there is no context to pop");
  return 0;
}

QcCudaResult
cuModuleLoadData(QcCudaModule *module, const void *)
{
  ENTER(QC_CUDA_OUT_OF_MEMORY);
  return create(module);
}

QcCudaResult
cuModuleGetFunction(QcCudaFunction *function, QcCudaModule, const char *name)
{
#define FUNCTION(entry, kernel, run, ending) {#entry, entry},
  static CUfunc_st functions[] = {QC_CUDA_KERNELS(FUNCTION)};

  ENTER(NOT_FOUND);
  *function = std::find_if(functions, std::end(functions),
                           [=](auto &f) { return strcmp(f.name, name) == 0; });
  return *function == std::end(functions) ? NOT_FOUND : 0;
}

QcCudaResult
cuModuleUnload(QcCudaModule module)
{
  NEEDS_CONTEXT();
  return destroy(module);
}

QcCudaResult
cuMemAlloc_v2(QcCudaAddress *address, size_t size)
{
  ENTER(QC_CUDA_OUT_OF_MEMORY);
  *address = QcCudaAddress(allocate(size, false));
  return 0;
}

QcCudaResult
cuMemFree_v2(QcCudaAddress address)
{
  NEEDS_CONTEXT();
  return release(reinterpret_cast<void *>(address), false);
}

QcCudaResult
cuMemHostAlloc(void **data, size_t size, unsigned)
{
  ENTER(QC_CUDA_OUT_OF_MEMORY);
  *data = allocate(size, true);
  return 0;
}

QcCudaResult
cuMemFreeHost(void *data)
{
  NEEDS_CONTEXT();
  return release(data, true);
}

QcCudaResult
cuStreamCreate(QcCudaStream *stream, unsigned)
{
  ENTER(QC_CUDA_OUT_OF_MEMORY);
  return create(stream);
}

QcCudaResult
cuStreamDestroy_v2(QcCudaStream stream)
{
  NEEDS_CONTEXT();
  return destroy(stream);
}

QcCudaResult
cuThreadExchangeStreamCaptureMode(unsigned *mode)
{
  MAY_FAIL(LAUNCH_FAILED);
  std::swap(*mode, capture_mode);
  return 0;
}

QcCudaResult
cuEventCreate(QcCudaEvent *event, unsigned flags)
{
  ENTER(QC_CUDA_OUT_OF_MEMORY);
  require(flags & QC_CUDA_EVENT_BLOCKING_SYNC, "waiting for this event would spin");
  return create(event);
}

QcCudaResult
cuEventRecord(QcCudaEvent event, QcCudaStream stream)
{
  ENTER(LAUNCH_FAILED);
  event->stream = stream;
  return 0;
}

QcCudaResult
cuEventSynchronize(QcCudaEvent event)
{
  ENTER(LAUNCH_FAILED);
  require(event->stream, "an event is waited for that was not recorded");
  for (const auto &command : Commands(std::move(event->stream->commands)))
    command();
  event->stream = nullptr;
  return 0;
}

QcCudaResult
cuEventDestroy_v2(QcCudaEvent event)
{
  NEEDS_CONTEXT();
  return destroy(event);
}

QcCudaResult
cuGraphCreate(QcCudaGraph *graph, unsigned)
{
  ENTER(QC_CUDA_OUT_OF_MEMORY);
  return create(graph);
}

QcCudaResult
cuGraphAddMemcpyNode(QcCudaNode *node, QcCudaGraph graph, const QcCudaNode *dependencies,
                     size_t count, const CUDA_MEMCPY3D_st *parameters, QcCudaContext)
{
  auto *job = reinterpret_cast<const QcCudaCopy *>(parameters);
  auto address = [](const QcCudaCopyEnd &end) {
    return end.memory_type == QC_CUDA_MEMORY_HOST ? end.host : reinterpret_cast<void *>(end.device);
  };

  ENTER(LAUNCH_FAILED);
  check_order(graph, dependencies, count);
  copy(address(job->to), address(job->from), job->width * job->height * job->depth,
       job->to.memory_type == QC_CUDA_MEMORY_HOST, graph);
  *node = QcCudaNode(graph->commands.size());
  return 0;
}

QcCudaResult
cuGraphAddKernelNode(QcCudaNode *node, QcCudaGraph graph, const QcCudaNode *dependencies,
                     size_t count, const CUDA_KERNEL_NODE_PARAMS_st *parameters)
{
  auto launch = *reinterpret_cast<const QcCudaLaunch *>(parameters);
  auto p = *static_cast<QcGpuParameters *>(launch.arguments[0]);
  auto *memory =
      reinterpret_cast<unsigned char *>(*static_cast<QcCudaAddress *>(launch.arguments[1]));
  auto *constants =
      reinterpret_cast<unsigned char *>(*static_cast<QcCudaAddress *>(launch.arguments[2]));

  ENTER(LAUNCH_FAILED);
  check_order(graph, dependencies, count);
  add_command(graph, [=] {
    run_grid(launch.grid[0], launch.block[0], [&] {
      launch.function->entry(p, memory, constants);
      check_no_copies();
    });
  });
  *node = QcCudaNode(graph->commands.size());
  return 0;
}

QcCudaResult
cuGraphInstantiateWithFlags(QcCudaGraphExec *ready, QcCudaGraph graph, unsigned long long)
{
  ENTER(QC_CUDA_OUT_OF_MEMORY);
  return create(ready, {*graph});
}

QcCudaResult
cuGraphDestroy(QcCudaGraph graph)
{
  return destroy(graph);
}

QcCudaResult
cuGraphLaunch(QcCudaGraphExec ready, QcCudaStream stream)
{
  ENTER(LAUNCH_FAILED);
  stream->commands.insert(stream->commands.end(), ready->commands.begin(), ready->commands.end());
  return 0;
}

QcCudaResult
cuGraphExecDestroy(QcCudaGraphExec ready)
{
  return destroy(ready);
}
