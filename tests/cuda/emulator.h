// Just enough of CUDA to run the kernels on a CPU: each thread of a block is a fibre.
//
// The process reads launches from standard input and writes the arrays back. Each array has an
// allocation of its own, so AddressSanitizer sees any overrun. ThreadSanitizer is told of no
// order between fibres but __syncthreads, and neighbouring blocks run on different crews.
#include <ucontext.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <utility>
#include <vector>

#define UNWATCHED __attribute__((no_sanitize("thread"), noinline))
#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#else
inline void __tsan_acquire(void*) {}
inline void __tsan_release(void*) {}
inline void* __tsan_create_fiber(unsigned) { return nullptr; }
inline void* __tsan_get_current_fiber() { return nullptr; }
inline void __tsan_switch_to_fiber(void*, unsigned) {}
#endif

#define __global__
#define __device__
#define __launch_bounds__(threads)
#define __popc __builtin_popcount

struct Index { unsigned x, y, z; };
static Index threadIdx, blockIdx, gridDim;

template <class T> T atomicAdd(T* at, T value) {
  return __atomic_fetch_add(at, value, __ATOMIC_RELAXED);
}

namespace emulator {
constexpr int CREWS = 3, SIZE = 256, STACK = 1 << 15, NO_SYNC = 1;
struct Fibre { ucontext_t context; void* watched; bool finished; int phase; };
static Fibre fibres[CREWS][SIZE];
static ucontext_t scheduler;
static void* watched_scheduler;
static int crew;
static long block_number;
static char barriers[CREWS][2], launched, ended;
static void (*kernel)(void**);
static void* arguments[32];

UNWATCHED static void wait(bool finished) {
  Fibre& self = fibres[crew][threadIdx.x];
  char* barrier = &barriers[crew][self.phase++ & 1];
  self.finished = finished;
  __tsan_release(barrier);
  __tsan_switch_to_fiber(watched_scheduler, NO_SYNC);
  swapcontext(&self.context, &scheduler);
  __tsan_acquire(barrier);
}

UNWATCHED static void work() {
  for (;;) {
    __tsan_acquire(&launched);
    kernel(arguments);
    __tsan_release(&ended);
    wait(true);
  }
}

UNWATCHED static void run_block(bool backwards) {
  crew = (blockIdx.x + blockIdx.y + blockIdx.z) % CREWS;
  ++block_number;
  for (int finished = 0; finished < SIZE;) {
    finished = 0;
    for (int turn = 0; turn < SIZE; ++turn) {
      Fibre& fibre = fibres[crew][threadIdx.x = backwards ? SIZE - 1 - turn : turn];
      __tsan_switch_to_fiber(fibre.watched, NO_SYNC);
      swapcontext(&scheduler, &fibre.context);
      finished += fibre.finished;
    }
    if (finished % SIZE) {
      fputs("Only some threads of a block reached __syncthreads.\n", stderr);
      exit(1);
    }
  }
}

// A block finds its shared memory full of rubbish.
template <class T> UNWATCHED T& shared(T (&first), T (&second), T (&third), long& last_block) {
  T& own = crew == 0 ? first : crew == 1 ? second : third;
  if (last_block != block_number)
    for (size_t at = 0; at < sizeof(T); ++at) ((volatile char*)&own)[at] = 0x5A;
  last_block = block_number;
  return own;
}

template <class T> T argument(void* bytes) {
  if constexpr (std::is_pointer_v<T>) return (T)bytes; else return *(T*)bytes;
}
template <class... T, size_t... at>
void unpack(void (*function)(T...), void** all, std::index_sequence<at...>) {
  function(argument<T>(all[at])...);
}
template <class... T> void call(void (*function)(T...), void** all) {
  unpack(function, all, std::index_sequence_for<T...>());
}

// A launch is six numbers (kernel, grid, direction, arguments), then each argument's size and bytes.
UNWATCHED static int serve(void (**kernels)(void**)) {
  watched_scheduler = __tsan_get_current_fiber();
  for (auto& members : fibres)
    for (Fibre& fibre : members) {
      getcontext(&fibre.context);
      fibre.context.uc_stack = {malloc(STACK), 0, STACK};
      makecontext(&fibre.context, work, 0);
      fibre.watched = __tsan_create_fiber(0);
    }
  for (long head[6], sizes[32]; fread(head, sizeof head, 1, stdin);) {
    for (int at = 0; at < head[5]; ++at) {
      if (!fread(sizes + at, sizeof(long), 1, stdin)) return 1;
      arguments[at] = malloc(sizes[at]);
      if (fread(arguments[at], 1, sizes[at], stdin) != (size_t)sizes[at]) return 1;
    }
    kernel = kernels[head[0]];
    gridDim = {(unsigned)head[1], (unsigned)head[2], (unsigned)head[3]};
    __tsan_release(&launched);
    for (blockIdx.z = 0; blockIdx.z < gridDim.z; ++blockIdx.z)
      for (blockIdx.y = 0; blockIdx.y < gridDim.y; ++blockIdx.y)
        for (blockIdx.x = 0; blockIdx.x < gridDim.x; ++blockIdx.x) run_block(head[4]);
    __tsan_acquire(&ended);
    for (int at = 0; at < head[5]; ++at) {
      fwrite(arguments[at], 1, sizes[at], stdout);
      free(arguments[at]);
    }
    fflush(stdout);
  }
  return 0;
}
}  // namespace emulator

inline void __syncthreads() { emulator::wait(false); }
