// What all kernels share. NVRTC has no standard headers, so the types are spelled out.
//
// A table of `n` variables has `width` bit columns for the states above 0: variable y has those
// from offsets[y] to offsets[y + 1]. Column `width` has a 1 for every row, and column
// width + 1 + y is state 0 of y. A row of counts covers the columns from `left` to `width`.
//
// A task is a row of `members`: the child, or -1 for a plain set, then the others, padded with -1.
// Its cells are numbered with the child varying fastest.
#ifndef GPUBN_COMMON
#define GPUBN_COMMON

typedef unsigned char u8;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long i64;

// Every kernel runs in blocks of this many threads.
constexpr int THREADS = 256;

#endif
