// Counting tasks of few cells: a mask for each cell and weight plane, met with every bit column.
#include "common.cuh"

// A block multiplies TILE masks by TILE columns, DEPTH words at a time; a thread takes SIDE by SIDE.
constexpr int TILE = 64, DEPTH = 32, SIDE = 4, STEP = TILE / SIDE;

// Grid: (masks, words / THREADS). A row of `recipes` is the task, the cell and the plane.
extern "C" __global__ void make_masks(
    const u32* columns, const u32* planes, const int* members, const int* arities,
    const int* offsets, const int* recipes, int n_members, int width, int n_words, u32* masks) {
  const int word = blockIdx.y * THREADS + threadIdx.x;
  if (word >= n_words) return;
  const int* recipe = recipes + 3 * (i64)blockIdx.x;
  int cell = recipe[1];
  u32 bits = planes[(i64)recipe[2] * n_words + word];
  for (int place = 0; place < n_members; ++place) {
    const int member = members[(i64)recipe[0] * n_members + place];
    if (member < 0) continue;
    const int state = cell % arities[member];
    cell /= arities[member];
    const int column = state ? offsets[member] + state - 1 : width + 1 + member;
    bits &= columns[(i64)column * n_words + word];
  }
  masks[(i64)blockIdx.x * n_words + word] = bits;
}

// Grid: (masks / TILE, columns / TILE, parts of the words). `n_words` and `words_a_part` are
// multiples of DEPTH. No mask of a tile needs a column before its entry of `tile_lefts`.
extern "C" __global__ void __launch_bounds__(THREADS) count_masks(
    const u32* masks, const u32* columns, const int* recipes, const int* starts,
    const int* tile_lefts, int n_masks, int left, int width, int n_words, int words_a_part,
    i64* counts) {
  // One word of padding puts the rows that a warp reads into different banks.
  __shared__ u32 mask_tile[TILE][DEPTH + 1];
  __shared__ u32 column_tile[TILE][DEPTH + 1];
  const int first_mask = blockIdx.x * TILE, first_column = left + blockIdx.y * TILE;
  if (first_column + TILE <= tile_lefts[blockIdx.x]) return;
  const int across = threadIdx.x % STEP, down = threadIdx.x / STEP;
  const int begin = blockIdx.z * words_a_part;
  const int end = begin + words_a_part < n_words ? begin + words_a_part : n_words;

  // Popcount runs at a quarter of the rate of logic, so a carry-save adder halves its use.
  u32 ones[SIDE][SIDE] = {}, twos[SIDE][SIDE] = {};
  for (int word = begin; word < end; word += DEPTH) {
    for (int line = threadIdx.x / DEPTH; line < TILE; line += THREADS / DEPTH) {
      const int at = threadIdx.x % DEPTH, mask = first_mask + line, column = first_column + line;
      mask_tile[line][at] = mask < n_masks ? masks[(i64)mask * n_words + word + at] : 0;
      column_tile[line][at] = column <= width ? columns[(i64)column * n_words + word + at] : 0;
    }
    __syncthreads();
#pragma unroll 2
    for (int at = 0; at < DEPTH; at += 2) {
#pragma unroll
      for (int i = 0; i < SIDE; ++i) {
#pragma unroll
        for (int j = 0; j < SIDE; ++j) {
          const u32* mask = mask_tile[down + STEP * i] + at;
          const u32* column = column_tile[across + STEP * j] + at;
          const u32 a = mask[0] & column[0], b = mask[1] & column[1];
          twos[i][j] += __popc((a & b) | (ones[i][j] & (a ^ b)));
          ones[i][j] ^= a ^ b;
        }
      }
    }
    __syncthreads();
  }

#pragma unroll
  for (int i = 0; i < SIDE; ++i) {
    const int mask = first_mask + down + STEP * i;
    if (mask >= n_masks) continue;
    const int* recipe = recipes + 3 * (i64)mask;
    i64* row = counts + (i64)(starts[recipe[0]] + recipe[1]) * (width + 1 - left);
#pragma unroll
    for (int j = 0; j < SIDE; ++j) {
      const int column = first_column + across + STEP * j;
      const u64 count = 2 * twos[i][j] + __popc(ones[i][j]);
      if (count) atomicAdd((u64*)row + (column - left), count << recipe[2]);
    }
  }
}

// Grid: (tasks, columns / THREADS). Cell 0 has no mask: it is what the others leave of `totals`.
extern "C" __global__ void fill_first_cells(
    const i64* totals, const int* starts, int left, int width, i64* counts) {
  const int column = blockIdx.y * THREADS + threadIdx.x, stride = width + 1 - left;
  if (column >= stride) return;
  i64 rest = totals[left + column];
  for (int cell = starts[blockIdx.x] + 1; cell < starts[blockIdx.x + 1]; ++cell)
    rest -= counts[(i64)cell * stride + column];
  counts[(i64)starts[blockIdx.x] * stride + column] = rest;
}
