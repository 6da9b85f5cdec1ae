// Counting tasks of many cells, or with large weights: a histogram for each task and variable.
#include "common.cuh"

// A block finds each row's cell once for so many variables, and has so many words of counters.
constexpr int GROUP = 8, SHARED_WORDS = 8192;

// A thread for each row of each listed task. The rows that share a combination of the members after
// the child all get the number of one of them, through 2 * n_rows hash slots that start at 0.
extern "C" __global__ void number_combinations(
    const u8* bytes, int bits, int stripe, int n_rows, const int* members, int n_members,
    const int* listed, int n_listed, int* slots, int* numbers) {
  const i64 which = thread_number() / n_rows;
  if (which >= n_listed) return;
  const Codes codes{bytes, bits, stripe};
  const int row = thread_number() % n_rows, n_slots = 2 * n_rows;
  const int* own = members + (i64)listed[which] * n_members;
  u64 hash = 0;
  for (int place = 1; place < n_members && own[place] >= 0; ++place) {
    hash = (hash + codes.in_row(own[place], row) + 1) * 0x9E3779B97F4A7C15ull;
    hash ^= hash >> 32;
  }
  for (int slot = hash % n_slots;; slot = (slot + 1) % n_slots) {
    const int holder = atomicCAS(slots + which * n_slots + slot, 0, row + 1) - 1;
    bool is_same = true;
    for (int place = 1; holder >= 0 && is_same && place < n_members && own[place] >= 0; ++place)
      is_same = codes.in_row(own[place], row) == codes.in_row(own[place], holder);
    if (is_same) {
      numbers[thread_number()] = holder >= 0 ? holder : row;
      return;
    }
  }
}

// Counters in shared memory. Each has several copies, so that the lanes of a warp seldom collide.
struct SharedCounts {
  u32* words;
  int is_wide, copies;

  __device__ int n_words(int size) const { return (size * copies) << is_wide; }

  // A 64-bit atomic addition in shared memory is a loop that retries, so the halves go apart.
  __device__ void add(int at, u64 weight) const {
    u32* counter = words + ((at * copies + (threadIdx.x & (copies - 1))) << is_wide);
    const u32 low = (u32)weight, before = atomicAdd(counter, low);
    if (!is_wide) return;
    const u32 high = (u32)(weight >> 32) + (before + low < before);
    if (high) atomicAdd(counter + 1, high);
  }

  __device__ u64 total(int at) const {
    u64 sum = 0;
#pragma unroll 1
    for (int copy = 0; copy < copies; ++copy) {
      // Each thread begins at another copy, and so in another bank.
      const u32* counter = words + ((at * copies + ((copy + at) & (copies - 1))) << is_wide);
      sum += counter[0] + (is_wide ? (u64)counter[1] << 32 : 0);
    }
    return sum;
  }
};

// One block's rows, and the cells of its task that they fall in.
struct Histogram {
  Codes codes;
  Weights weights;
  RowMasks row_masks;
  // `numbers` is null unless the task is hashed. Variable `last` stands for the cell's total.
  const int *offsets, *members, *numbers;
  int has_missing, n_members, n_rows, first, last;

  // Where a variable's columns begin in a row of counts.
  __device__ int column(int variable) const {
    return (variable <= last ? offsets[variable] : offsets[last] + 1) - offsets[first];
  }

  __device__ int cell(int row, int byte, int shift) const {
    int cell = numbers ? numbers[row] : 0;
    // Unrolling these short loops would only use up registers.
#pragma unroll 1
    for (int place = numbers ? 0 : n_members - 1; place >= 0; --place)
      if (const int member = members[place]; member >= 0)
        cell = cell * arity(offsets, member, has_missing) + codes.in_byte(member, byte, shift);
    return cell;
  }

  // Call add(cell, column, weight) for each row and each variable from `begin` up to `end`.
  template <class Add>
  __device__ void tally(int begin, int end, Add add) const {
    const int step = gridDim.z * THREADS;
    for (int byte = blockIdx.z * THREADS + threadIdx.x; byte < codes.stripe; byte += step) {
      for (int row = byte, shift = 0; row < n_rows; row += codes.stripe, shift += codes.bits) {
        const u64 weight = weights[row];
        if (!weight || !row_masks.keep(row)) continue;
        const int own_cell = cell(row, byte, shift);
#pragma unroll 2
        for (int y = begin; y < end; ++y)
          if (const int state = y < last ? codes.in_byte(y, byte, shift) : 1)
            add(own_cell, column(y) + state - 1, weight);
      }
    }
  }
};

// Grid: (listed tasks, variables from `first` through `last` / GROUP, parts of the rows).
extern "C" __global__ void __launch_bounds__(THREADS, 3) count_rows(
    const u8* bytes, int bits, int stripe, int n_rows, const u8* weight_bytes, int weight_size,
    const int* offsets, int has_missing, const i64* records, int begin, const int* members,
    int n_members, const u32* row_words, int n_words, const int* row_masks, int n_row_masks,
    const int* listed, const int* numbers, int first, int last, u32* words, int is_wide) {
  __shared__ u32 counters[SHARED_WORDS];
  const Tasks tasks(records, begin);
  const Counts counts{words, is_wide};
  const i64 task = listed[blockIdx.x], n_cells = tasks.n_cells(task);
  const i64 hashed = tasks[task].hashed_before - tasks[begin].hashed_before;
  const int* own_numbers = tasks[task].route == BY_HASHING ? numbers + hashed * n_rows : nullptr;
  const RowMasks own_masks{row_words, n_words, row_masks + task * n_row_masks, n_row_masks};
  const Histogram rows{{bytes, bits, stripe}, {weight_bytes, weight_size}, own_masks, offsets,
                       members + task * n_members, own_numbers, has_missing, n_members, n_rows,
                       first, last};
  const i64 stride = rows.column(last + 1), origin = tasks.first_row(task) * stride;
  const int capacity = SHARED_WORDS >> is_wide, rows_a_block = n_rows / gridDim.z;

  const int group = first + blockIdx.y * GROUP, group_end = least(group + GROUP, last + 1);
  for (int y = greatest(group, least(tasks[task].first_added, last)), end; y < group_end; y = end) {
    // Take as many variables at once as fit in shared memory.
    const int left = rows.column(y);
    for (end = y; end < group_end && n_cells * (rows.column(end + 1) - left) <= capacity;) ++end;
    if (end == y) {
      rows.tally(y, group_end, [&](int cell, int column, u64 weight) {
        counts.add(origin + cell * stride + column, weight);
      });
      return;
    }
    const int width = rows.column(end) - left, size = n_cells * width;
    SharedCounts shared{counters, is_wide, 1};
    while (shared.copies < 32 && 2 * shared.copies * size <= least(capacity, rows_a_block))
      shared.copies *= 2;

    for (int at = threadIdx.x; at < shared.n_words(size); at += THREADS) counters[at] = 0;
    __syncthreads();
    rows.tally(y, end, [&](int cell, int column, u64 weight) {
      shared.add(cell * width + column - left, weight);
    });
    __syncthreads();
    for (int at = threadIdx.x; at < size; at += THREADS)
      if (const u64 count = shared.total(at))
        counts.add(origin + at / width * stride + left + at % width, count);
    __syncthreads();
  }
}
