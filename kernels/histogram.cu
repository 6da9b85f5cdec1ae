// Counting tasks of many cells, or with large weights: one histogram for each task and variable.
#include "common.cuh"

constexpr int SHARED_COUNTERS = 8192;

// Grid: (tasks, rows / THREADS).
extern "C" __global__ void number_cells(
    const u8* codes, const int* members, const int* arities, int n_members, int n_rows,
    int* cells) {
  const int row = blockIdx.y * THREADS + threadIdx.x;
  if (row >= n_rows) return;
  int cell = 0;
  for (int place = n_members - 1; place >= 0; --place) {
    const int member = members[(i64)blockIdx.x * n_members + place];
    if (member >= 0) cell = cell * arities[member] + codes[(i64)member * n_rows + row];
  }
  cells[(i64)blockIdx.x * n_rows + row] = cell;
}

// Grid: (variables from `first` to n, tasks, parts of the rows). Variable n gets the cells' totals.
// A row whose cell is -1 is left out. `heaviest` is 0 where every row weighs 1.
extern "C" __global__ void count_rows(
    const u8* codes, const i64* weights, const int* cells, const int* offsets, const int* starts,
    const int* firsts, int first, int n, int n_rows, int rows_a_part, i64 heaviest, i64* counts) {
  __shared__ u32 counters[SHARED_COUNTERS];
  const int y = first + blockIdx.x, task = blockIdx.y;
  const int left = offsets[first], stride = offsets[n] + 1 - left;
  const int n_states = y < n ? offsets[y + 1] - offsets[y] : 1;
  if (y < firsts[task] || !n_states) return;
  const i64 size = (i64)(starts[task + 1] - starts[task]) * n_states;
  const bool in_shared = size <= SHARED_COUNTERS && heaviest <= 0xFFFFFFFFu / rows_a_part;
  u64* table = (u64*)counts + (i64)starts[task] * stride + (offsets[y] - left);

  if (in_shared) {
    for (int at = threadIdx.x; at < size; at += THREADS) counters[at] = 0;
    __syncthreads();
  }
  const int begin = blockIdx.z * rows_a_part;
  const int end = begin + rows_a_part < n_rows ? begin + rows_a_part : n_rows;
  for (int row = begin + threadIdx.x; row < end; row += THREADS) {
    const int cell = cells[(i64)task * n_rows + row];
    const int state = y < n ? codes[(i64)y * n_rows + row] - 1 : 0;
    if (cell < 0 || state < 0) continue;
    const u64 weight = heaviest ? weights[row] : 1;
    if (in_shared)
      atomicAdd(counters + cell * n_states + state, (u32)weight);
    else
      atomicAdd(table + (i64)cell * stride + state, weight);
  }
  if (in_shared) {
    __syncthreads();
    for (int at = threadIdx.x; at < size; at += THREADS)
      if (counters[at])
        atomicAdd(table + (i64)(at / n_states) * stride + at % n_states, (u64)counters[at]);
  }
}
