// From codes to bit columns, and from weights to bit planes. Rows past the end are 0.
#include "common.cuh"

// A thread for each packed byte, for a table that is on the device already. Each of its n variables
// takes `pitch` bytes there, and the rows from `first_row` on are packed.
extern "C" __global__ void pack_codes(
    const u8* table, i64 pitch, i64 first_row, int n_rows, const int* offsets, int n, int bits,
    int stripe, u8* bytes) {
  const i64 variable = thread_number() / stripe;
  if (variable >= n) return;
  // That of a missing value, if there are any.
  const int last_code = offsets[variable + 1] - offsets[variable];
  int byte = 0;
  for (int row = thread_number() % stripe, shift = 0; row < n_rows; row += stripe, shift += bits)
    byte |= least(table[variable * pitch + first_row + row], last_code) << shift;
  bytes[thread_number()] = byte;
}

// A thread for each word of each column. `owners` gives each column's variable.
extern "C" __global__ void pack_columns(
    const u8* bytes, int bits, int stripe, const int* offsets, const int* owners, int n_columns,
    int n_words, u32* columns) {
  const i64 column = thread_number() / n_words;
  if (column >= n_columns) return;
  const Codes codes{bytes, bits, stripe};
  const int variable = owners[column], state = column - offsets[variable] + 1;
  // A stripe is a multiple of 32 rows, so a word's rows lie in neighbouring bytes.
  const int row = thread_number() % n_words * 32;
  const int byte = row % stripe, shift = row / stripe * bits;
  u32 word = 0;
  for (int bit = 0; bit < 32; ++bit)
    word |= (u32)(codes.in_byte(variable, byte + bit, shift) == state) << bit;
  columns[thread_number()] = word;
}

// A thread for each word of each plane. Plane p holds bit p of every weight.
extern "C" __global__ void pack_planes(
    const u8* weight_bytes, int weight_size, int n_rows, int n_planes, int n_words, u32* planes) {
  const i64 plane = thread_number() / n_words;
  if (plane >= n_planes) return;
  const Weights weights{weight_bytes, weight_size};
  const int row = thread_number() % n_words * 32;
  u32 word = 0;
  for (int bit = 0; bit < 32 && row + bit < n_rows; ++bit)
    word |= (u32)((weights[row + bit] >> plane) & 1) << bit;
  planes[thread_number()] = word;
}
