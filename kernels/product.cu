// Counting tasks of few cells, as the product of masks and bit columns under AND and popcount.
//
// Three kernels give the same counts: a plain one, and one for each kind of one-bit tensor core.
// Their grid is (masks / TILE, stride / TILE, parts of the words). `n_words` and `words_a_part` are
// multiples of DEPTH.
#include "cells.cu"

// One block's share of the product.
struct Tile {
  const u32 *masks, *columns;
  const int *listed, *reaches;
  int n_masks, left, right, n_words, words_a_part;
  Counts counts;

  __device__ int first_mask() const { return blockIdx.x * TILE; }
  __device__ int first_column() const { return left + blockIdx.y * TILE; }
  __device__ int first_word() const { return blockIdx.z * words_a_part; }
  __device__ int last_word() const { return least(first_word() + words_a_part, n_words); }
  __device__ bool is_needed() const { return first_column() + TILE > right - reaches[blockIdx.x]; }

  // Column `right` stands for the total, so it is all ones.
  template <int PITCH>
  __device__ void load(int word, u32 (*mask_tile)[PITCH], u32 (*column_tile)[PITCH]) const {
    const int at = threadIdx.x % DEPTH;
    for (int line = threadIdx.x / DEPTH; line < TILE; line += THREADS / DEPTH) {
      const i64 mask = first_mask() + line, column = first_column() + line;
      mask_tile[line][at] = mask < n_masks ? masks[mask * n_words + word + at] : 0;
      column_tile[line][at] = column < right ? columns[column * n_words + word + at] : ~0u;
    }
  }

  __device__ void add(int mask_line, int column_line, u32 count) const {
    const int number = first_mask() + mask_line, column = first_column() + column_line;
    if (!count || number >= n_masks || column > right) return;
    const Mask& mask = ((const Mask*)listed)[number];
    counts.add((i64)mask.row * (right + 1 - left) + (column - left), (u64)count << mask.plane);
  }
};

// In the plain kernel, a thread takes SIDE masks by SIDE columns, STEP lines apart.
constexpr int SIDE = 4, STEP = TILE / SIDE;

extern "C" __global__ void __launch_bounds__(THREADS) count_masks(
    const u32* masks, const u32* columns, const int* listed, const int* reaches, int n_masks,
    int left, int right, int n_words, int words_a_part, u32* words, int is_wide) {
  // One word of padding puts the lines that a warp reads into different banks.
  __shared__ u32 mask_tile[TILE][DEPTH + 1];
  __shared__ u32 column_tile[TILE][DEPTH + 1];
  const Tile tile{masks, columns, listed, reaches, n_masks,
                  left, right, n_words, words_a_part, {words, is_wide}};
  if (!tile.is_needed()) return;
  const int across = threadIdx.x % STEP, down = threadIdx.x / STEP;

  // Popcount runs at a quarter of the rate of logic, so a carry-save adder halves its use.
  u32 ones[SIDE][SIDE] = {}, twos[SIDE][SIDE] = {};
  for (int word = tile.first_word(); word < tile.last_word(); word += DEPTH) {
    tile.load(word, mask_tile, column_tile);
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
#pragma unroll
    for (int j = 0; j < SIDE; ++j)
      tile.add(down + STEP * i, across + STEP * j, 2 * twos[i][j] + __popc(ones[i][j]));
  }
}

// The two instructions, as the PTX manual gives them under "Warp Level Matrix Multiply-Accumulate".
// Where a card lacks one, it is left out, and its kernel never runs. The emulator has its own.
#ifdef __CUDA_ARCH__
__device__ inline void mma_and_m16n8k256(int (&c)[4], const u32 (&a)[4], const u32 (&b)[2]) {
#if __CUDA_ARCH__ >= 800 && __CUDA_ARCH__ <= 900
  asm volatile(
      "mma.sync.aligned.m16n8k256.row.col.s32.b1.b1.s32.and.popc "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
#endif
}

__device__ inline void mma_xor_m8n8k128(int (&c)[2], u32 a, u32 b) {
#if __CUDA_ARCH__ == 750
  asm volatile(
      "mma.sync.aligned.m8n8k128.row.col.s32.b1.b1.s32.xor.popc {%0, %1}, {%2}, {%3}, {%0, %1};"
      : "+r"(c[0]), "+r"(c[1])
      : "r"(a), "r"(b));
#endif
}
#endif

// On tensor cores, a warp takes 16 masks by FRAGMENTS times 8 columns. Its lanes form 8 groups of
// 4. A group supplies one line of each operand, a word for each lane, and receives one line of the
// result, two columns for each lane.
constexpr int FRAGMENTS = 4;

struct Lane {
  int group, in_group, first_mask, first_column;

  __device__ Lane()
      : group(threadIdx.x % 32 / 4),
        in_group(threadIdx.x % 4),
        first_mask(threadIdx.x / 64 * 16),
        first_column(threadIdx.x / 32 % 2 * 8 * FRAGMENTS) {}
  __device__ int mask(int half) const { return first_mask + 8 * half + group; }
  __device__ int column_given(int fragment) const { return first_column + 8 * fragment + group; }
  __device__ int column_received(int fragment, int which) const {
    return first_column + 8 * fragment + 2 * in_group + which;
  }
};

// For compute capability 8.0 to 9.0.
extern "C" __global__ void __launch_bounds__(THREADS) count_masks_and(
    const u32* masks, const u32* columns, const int* listed, const int* reaches, int n_masks,
    int left, int right, int n_words, int words_a_part, u32* words, int is_wide) {
  // Four words of padding put the eight groups of a warp into different banks.
  __shared__ u32 mask_tile[TILE][DEPTH + 4];
  __shared__ u32 column_tile[TILE][DEPTH + 4];
  const Tile tile{masks, columns, listed, reaches, n_masks,
                  left, right, n_words, words_a_part, {words, is_wide}};
  if (!tile.is_needed()) return;
  const Lane lane;

  int both[FRAGMENTS][4] = {};
  for (int word = tile.first_word(); word < tile.last_word(); word += DEPTH) {
    tile.load(word, mask_tile, column_tile);
    __syncthreads();
#pragma unroll
    for (int step = 0; step < DEPTH; step += 8) {
      const int at = step + lane.in_group;
      const u32 *upper = mask_tile[lane.mask(0)] + at, *lower = mask_tile[lane.mask(1)] + at;
      const u32 a[4] = {upper[0], lower[0], upper[4], lower[4]};
#pragma unroll
      for (int fragment = 0; fragment < FRAGMENTS; ++fragment) {
        const u32* column = column_tile[lane.column_given(fragment)] + at;
        const u32 b[2] = {column[0], column[4]};
        mma_and_m16n8k256(both[fragment], a, b);
      }
    }
    __syncthreads();
  }
#pragma unroll
  for (int fragment = 0; fragment < FRAGMENTS; ++fragment) {
#pragma unroll
    for (int at = 0; at < 4; ++at)
      tile.add(lane.mask(at / 2), lane.column_received(fragment, at % 2), both[fragment][at]);
  }
}

// For compute capability 7.5, which has only XOR: |a AND b| = (|a| + |b| - |a XOR b|) / 2.
// A product with zeros gives |a| and |b| to the very lanes that need them.
extern "C" __global__ void __launch_bounds__(THREADS) count_masks_xor(
    const u32* masks, const u32* columns, const int* listed, const int* reaches, int n_masks,
    int left, int right, int n_words, int words_a_part, u32* words, int is_wide) {
  __shared__ u32 mask_tile[TILE][DEPTH + 4];
  __shared__ u32 column_tile[TILE][DEPTH + 4];
  const Tile tile{masks, columns, listed, reaches, n_masks,
                  left, right, n_words, words_a_part, {words, is_wide}};
  if (!tile.is_needed()) return;
  const Lane lane;

  int in_mask[2][2] = {}, in_column[FRAGMENTS][2] = {}, differing[FRAGMENTS][2][2] = {};
  for (int word = tile.first_word(); word < tile.last_word(); word += DEPTH) {
    tile.load(word, mask_tile, column_tile);
    __syncthreads();
#pragma unroll
    for (int step = 0; step < DEPTH; step += 4) {
      const int at = step + lane.in_group;
      const u32 upper = mask_tile[lane.mask(0)][at], lower = mask_tile[lane.mask(1)][at];
      mma_xor_m8n8k128(in_mask[0], upper, 0);
      mma_xor_m8n8k128(in_mask[1], lower, 0);
#pragma unroll
      for (int fragment = 0; fragment < FRAGMENTS; ++fragment) {
        const u32 column = column_tile[lane.column_given(fragment)][at];
        mma_xor_m8n8k128(in_column[fragment], 0, column);
        mma_xor_m8n8k128(differing[fragment][0], upper, column);
        mma_xor_m8n8k128(differing[fragment][1], lower, column);
      }
    }
    __syncthreads();
  }
#pragma unroll
  for (int fragment = 0; fragment < FRAGMENTS; ++fragment) {
#pragma unroll
    for (int at = 0; at < 4; ++at) {
      const int half = at / 2, which = at % 2;
      const int apart = in_mask[half][which] + in_column[fragment][which];
      const int both = (apart - differing[fragment][half][which]) / 2;
      tile.add(lane.mask(half), lane.column_received(fragment, which), both);
    }
  }
}
