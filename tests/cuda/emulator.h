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
#define __launch_bounds__(...)
#define __noinline__
#define __popc __builtin_popcount
#define __popcll __builtin_popcountll

struct Index { unsigned x, y, z; };
static Index threadIdx, blockIdx, gridDim;

template <class T> T atomicAdd(T* at, T value) {
  return __atomic_fetch_add(at, value, __ATOMIC_RELAXED);
}
template <class T> T atomicCAS(T* at, T expected, T value) {
  __atomic_compare_exchange_n(at, &expected, value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
  return expected;
}
// Fibres never run at once, so the two steps cannot be parted.
template <class T> void atomicMax(T* at, T value) {
  if (__atomic_load_n(at, __ATOMIC_RELAXED) < value) __atomic_store_n(at, value, __ATOMIC_RELAXED);
}

namespace emulator {
constexpr int CREWS = 3, SIZE = 256, STACK = 1 << 15, NO_SYNC = 1;
struct Fibre { ucontext_t context; void* watched; bool finished; int phase, exchanges; };
static Fibre fibres[CREWS][SIZE];
static ucontext_t scheduler;
static void* watched_scheduler;
static int crew;
static long block_number;
static char barriers[CREWS][2], launched, ended;
static void (*kernel)(void**);
static void* arguments[32];

UNWATCHED static void give_way(Fibre& self, bool finished) {
  self.finished = finished;
  __tsan_switch_to_fiber(watched_scheduler, NO_SYNC);
  swapcontext(&self.context, &scheduler);
}

UNWATCHED static void wait(bool finished) {
  Fibre& self = fibres[crew][threadIdx.x];
  char* barrier = &barriers[crew][self.phase++ & 1];
  __tsan_release(barrier);
  give_way(self, finished);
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

// The registers that each lane of this thread's warp gives to a matrix instruction. It orders no
// access to memory, so ThreadSanitizer is told nothing.
struct Operands { unsigned a[4], b[2]; };
UNWATCHED static const Operands* exchange(Operands own) {
  static Operands given[2][SIZE];
  Fibre& self = fibres[crew][threadIdx.x];
  Operands* all = given[self.exchanges++ & 1];
  all[threadIdx.x] = own;
  give_way(self, false);
  return all + threadIdx.x / 32 * 32;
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

// The one-bit matrix instructions; CUTLASS's MMA_Traits give m16n8k256 this layout. A lane is in
// group lane / 4, at place lane % 4. A register holds 32 neighbouring bits from bit 32 * place on:
// - of A, in row `group`; a[1] and a[3] are 8 rows down, and a[2] and a[3] are 128 bits further on;
// - of B, in column `group`; b[1] is 128 bits further on.
// It receives columns 2 * place and 2 * place + 1 of row `group`; c[2] and c[3] are 8 rows down.
UNWATCHED void mma_and_m16n8k256(int (&c)[4], const unsigned (&a)[4], const unsigned (&b)[2]) {
  const auto* lanes = emulator::exchange({{a[0], a[1], a[2], a[3]}, {b[0], b[1]}});
  for (int at = 0, lane = threadIdx.x % 32; at < 4; ++at) {
    const int row = lane / 4 + 8 * (at / 2), column = 2 * (lane % 4) + at % 2;
    for (int word = 0; word < 8; ++word)
      c[at] += __popc(lanes[4 * (row % 8) + word % 4].a[row / 8 + 2 * (word / 4)] &
                      lanes[4 * column + word % 4].b[word / 4]);
  }
}

UNWATCHED void mma_xor_m8n8k128(int (&c)[2], unsigned a, unsigned b) {
  const auto* lanes = emulator::exchange({{a}, {b}});
  for (int at = 0, lane = threadIdx.x % 32; at < 2; ++at) {
    const int row = lane / 4, column = 2 * (lane % 4) + at;
    for (int word = 0; word < 4; ++word)
      c[at] += __popc(lanes[4 * row + word].a[0] ^ lanes[4 * column + word].b[0]);
  }
}
