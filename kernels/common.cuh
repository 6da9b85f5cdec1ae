// What all kernels share. NVRTC has no standard headers, so the types are spelled out.
//
// Each state above 0 of each variable has a column: variable y has those from offsets[y] up to
// offsets[y + 1]. State 0 needs none, since its count is the total less the other states' counts.
// If the table has missing values, each variable has one more code and a last column for those.
//
// A task asks for one count table. Its row of `members` holds the child, or -1 for a plain set,
// then the other variables, padded with -1. Its cells are numbered with the child varying fastest.
// It counts only the rows that are in all its row masks, so no member's value is ever missing.
//
// Tasks `begin` up to `end` are counted together, into one matrix. Row 0 of it is for all rows of
// the table, and each cell of each task has a row after that. A row holds the columns of the
// variables from `first` up to `last`, and then the cell's total.
//
// A kernel that calls __syncthreads has a name that begins with count_. The emulator relies on it.
#ifndef GPUBN_COMMON
#define GPUBN_COMMON

typedef unsigned char u8;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long i64;

// Every kernel runs in blocks of this many threads.
constexpr int THREADS = 256;

// How a task is counted. A plain product finds the first cell by subtraction, and a full one counts
// it. A hashed task is a histogram of only the combinations that occur.
enum Route { BY_PRODUCT = 0, BY_FULL_PRODUCT = 1, BY_HISTOGRAM = 2, BY_HASHING = 3 };

// The first three are running totals over the earlier tasks, so one more record ends the list.
struct Task {
  i64 cells_before, masks_before, hashed_before, route;
  // No variable before this one is to be added.
  i64 first_added;
};

struct Tasks {
  const Task* all;
  int begin;

  __device__ Tasks(const i64* records, int begin) : all((const Task*)records), begin(begin) {}
  __device__ const Task& operator[](i64 task) const { return all[task]; }
  __device__ i64 n_cells(i64 task) const {
    return all[task + 1].cells_before - all[task].cells_before;
  }
  __device__ i64 first_row(i64 task) const {
    return 1 + all[task].cells_before - all[begin].cells_before;
  }
};

// A variable's codes take `stripe` bytes, at 1, 2, 4 or 8 bits each. The lowest bits of these bytes
// hold the first `stripe` rows, the next bits hold the next `stripe` rows, and so on.
struct Codes {
  const u8* bytes;
  int bits, stripe;

  __device__ int in_byte(int variable, int byte, int shift) const {
    return (bytes[(i64)variable * stripe + byte] >> shift) & ((1 << bits) - 1);
  }
  __device__ int in_row(int variable, int row) const {
    return in_byte(variable, row % stripe, row / stripe * bits);
  }
};

// One task's row masks. `words` holds all of the table's, and `listed` numbers the task's, or is -1.
struct RowMasks {
  const u32* words;
  int n_words;
  const int* listed;
  int n_listed;

  __device__ u32 common_bits(int word) const {
    u32 bits = ~0u;
#pragma unroll 1
    for (int place = 0; place < n_listed; ++place)
      if (listed[place] >= 0) bits &= words[(i64)listed[place] * n_words + word];
    return bits;
  }
  __device__ bool keep(int row) const { return (common_bits(row / 32) >> (row % 32)) & 1; }
};

// A weight takes 1 or 8 bytes, or none if every row weighs 1.
struct Weights {
  const u8* bytes;
  int size;

  __device__ u64 operator[](int row) const {
    return size == 0 ? 1 : size == 1 ? bytes[row] : ((const u64*)bytes)[row];
  }
};

// Counts have 32 bits, or 64 if the table's total weight needs them.
struct Counts {
  u32* words;
  int is_wide;

  __device__ u64 operator[](i64 at) const { return is_wide ? ((u64*)words)[at] : words[at]; }
  __device__ void set(i64 at, u64 count) const {
    if (is_wide) ((u64*)words)[at] = count;
    else words[at] = (u32)count;
  }
  __device__ void add(i64 at, u64 count) const {
    if (is_wide) atomicAdd((u64*)words + at, count);
    else atomicAdd(words + at, (u32)count);
  }
};

__device__ inline int arity(const int* offsets, int variable, int has_missing) {
  return offsets[variable + 1] - offsets[variable] + 1 - has_missing;
}

__device__ inline i64 thread_number() { return (i64)blockIdx.x * THREADS + threadIdx.x; }

__device__ inline i64 least(i64 a, i64 b) { return a < b ? a : b; }
__device__ inline i64 greatest(i64 a, i64 b) { return a > b ? a : b; }

#endif
