// From one byte a cell to bit columns, and from weights to bit planes. Rows past the end are 0.
#include "common.cuh"

// Grid: (columns, words / THREADS). A column whose variable is -1 has every row.
extern "C" __global__ void pack_columns(
    const u8* codes, const int* variables, const int* states, int n_rows, int n_words,
    u32* columns) {
  const int word = blockIdx.y * THREADS + threadIdx.x;
  if (word >= n_words) return;
  const int variable = variables[blockIdx.x], state = states[blockIdx.x];
  u32 bits = 0;
  for (int bit = 0; bit < 32 && 32 * word + bit < n_rows; ++bit) {
    const bool holds = variable < 0 || codes[(i64)variable * n_rows + 32 * word + bit] == state;
    bits |= (u32)holds << bit;
  }
  columns[(i64)blockIdx.x * n_words + word] = bits;
}

// Grid: (planes, words / THREADS).
extern "C" __global__ void pack_planes(const i64* weights, int n_rows, int n_words, u32* planes) {
  const int word = blockIdx.y * THREADS + threadIdx.x;
  if (word >= n_words) return;
  u32 bits = 0;
  for (int bit = 0; bit < 32 && 32 * word + bit < n_rows; ++bit)
    bits |= (u32)(weights[32 * word + bit] >> blockIdx.x & 1) << bit;
  planes[(i64)blockIdx.x * n_words + word] = bits;
}
