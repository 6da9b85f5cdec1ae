// Before and after the product. A cell mask has a 1 for each row that counts towards one cell of a
// task and has one bit of its weight set. The first `n_planes` masks are for all rows instead.
#include "common.cuh"

// The product takes TILE masks by TILE columns in a block, DEPTH words at a time.
constexpr int TILE = 64, DEPTH = 32;
// A thread makes so many words of a mask.
constexpr int RUN = 4;

struct Mask {
  // The task is -1 for all rows. `row` is where in the matrix of counts the mask is counted.
  int task, cell, plane, row;
};

struct alignas(4 * RUN) Run {
  u32 words[RUN];
};

// A thread for each mask. `reaches` starts at 0, and learns for each tile of masks how many
// columns before column `right` any of them needs.
extern "C" __global__ void list_masks(
    const i64* records, int begin, int end, const int* offsets, int right, int n_planes,
    int n_masks, int* listed, int* reaches) {
  const i64 mask = thread_number();
  if (mask >= n_masks) return;
  if (mask < n_planes) {
    ((Mask*)listed)[mask] = {-1, 0, (int)mask, 0};
    atomicMax(reaches + mask / TILE, right);
    return;
  }
  const Tasks tasks(records, begin);
  const i64 number = tasks[begin].masks_before + mask - n_planes;
  int task = begin;
  for (int after = end; after - task > 1;) {
    const int middle = (task + after) / 2;
    if (tasks[middle].masks_before <= number) task = middle;
    else after = middle;
  }
  // In a plain product cell 0 has no mask: see fill_first_cells.
  const int place = number - tasks[task].masks_before;
  const int cell = (tasks[task].route == BY_PRODUCT) + place / n_planes;
  ((Mask*)listed)[mask] = {task, cell, place % n_planes, (int)tasks.first_row(task) + cell};
  atomicMax(reaches + mask / TILE, right - offsets[tasks[task].first_added]);
}

// A thread for each run of words of each mask.
extern "C" __global__ void make_masks(
    const u32* columns, const u32* planes, int n_words, const int* offsets, int has_missing,
    const int* members, int n_members, const u32* row_words, const int* row_masks, int n_row_masks,
    const int* listed, int n_masks, u32* masks) {
  const int n_runs = n_words / RUN, run = thread_number() % n_runs;
  if (thread_number() / n_runs >= n_masks) return;
  const Mask mask = ((const Mask*)listed)[thread_number() / n_runs];
  Run rows = ((const Run*)planes)[(i64)mask.plane * n_runs + run];
  if (mask.task >= 0) {
    const RowMasks own{row_words, n_words, row_masks + (i64)mask.task * n_row_masks, n_row_masks};
    for (int at = 0; at < RUN; ++at) rows.words[at] &= own.common_bits(run * RUN + at);
  }
  int cell = mask.cell;
  for (int place = 0; place < n_members && mask.task >= 0; ++place) {
    const int member = members[(i64)mask.task * n_members + place];
    if (member < 0) continue;
    const int n_states = arity(offsets, member, has_missing), state = cell % n_states;
    cell /= n_states;
    // State 0 holds the rows that are in no other state.
    for (int other = state ? state : 1; other < (state ? state + 1 : n_states); ++other) {
      const Run column = ((const Run*)columns)[(i64)(offsets[member] + other - 1) * n_runs + run];
      for (int at = 0; at < RUN; ++at)
        rows.words[at] &= state ? column.words[at] : ~column.words[at];
    }
  }
  ((Run*)masks)[thread_number()] = rows;
}

// A thread for each column of each task. The counts of a task's cells sum to those of all rows, so
// its first cell is found by subtraction. That halves the product for a binary child alone.
extern "C" __global__ void fill_first_cells(
    const i64* records, int begin, int end, int stride, u32* words, int is_wide) {
  const Tasks tasks(records, begin);
  const Counts counts{words, is_wide};
  const i64 task = begin + thread_number() / stride, column = thread_number() % stride;
  if (task >= end || tasks[task].route != BY_PRODUCT) return;
  const i64 at = tasks.first_row(task) * stride + column, n_cells = tasks.n_cells(task);
  u64 rest = counts[column];
  for (i64 cell = 1; cell < n_cells; ++cell) rest -= counts[at + cell * stride];
  counts.set(at, rest);
}
