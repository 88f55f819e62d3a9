// The kernels that the plans of DPA models are made of. As in kernels.h, this is plain data only.
//
// They work on whole vectors along a row. So they may read up to a vector past a row's end, and
// write there in a result: each row of a result must be padded to a whole cache line. What lies in
// that padding never reaches a value that counts.
#pragma once

#include <cstddef>

#include "core/activation.h"

namespace dprun {

// This points to a matrix. A stride of 0 repeats a single row or column as often as it is needed.
// The stride of the columns must be 0 or 1, unless a kernel allows any.
template <class T>
struct Matrix {
  T* data;
  int rows;
  int columns;
  ptrdiff_t row_stride;
  ptrdiff_t column_stride;
};

// A term is a coefficient times some matrices, value by value.
template <class T>
struct SumTerm {
  T coefficient;
  int n_factors;
};

enum class Reduction { none, over_rows, over_columns };

// This is a sum of terms, which may then be summed along one axis.
template <class T>
struct Sum {
  int rows;  // of the terms
  int columns;
  Reduction reduction;
  int n_terms;
  const SumTerm<T>* terms;
  const Matrix<T>* factors;  // those of all terms, in order

  // Only a single term that is stored with no reduction may have these. A tally needs a total.
  const Matrix<T>* total;  // gets the sum of the result's rows
  const Matrix<T>* tally;  // has the result added to it
};

using CacheLine = char[64];

struct CacheLines {
  const CacheLine* first;
  ptrdiff_t count;
};

// This is memory that will soon be needed. Kernels with much work fetch some of it as they go.
struct Lookahead {
  CacheLines* next;
  CacheLines* end;
  float lines_per_work;  // The unit of work is a multiplication of two values.
};

// A function of a value takes about as long as so many multiplications.
constexpr int kWorkOfAFunction = 12;

// This is the matrix product a b, plus some further matrices.
template <class T>
struct Product {
  Matrix<T> a;  // with any strides
  Matrix<T> b;
  int n_addends;
  const Matrix<T>* addends;
  Lookahead* lookahead;
};

enum class FunctionKind { activation, exp, log, sin, reciprocal, rsqrt, clip };

// This is a function that is applied to each value.
template <class T>
struct Pointmap {
  FunctionKind kind;
  Activation activation;
  T first;  // an activation's parameter, or the bounds of `clip`
  T second;
};

// A kernel with the argument `adds` adds to its result if that is set, and otherwise stores it.
template <class T>
struct MatrixKernels {
  void (*sum)(const Sum<T>&, const Matrix<T>& result, bool adds);
  void (*product)(const Product<T>&, const Matrix<T>& result, bool adds);
  // The slopes may be null.
  void (*function)(const Pointmap<T>&, const Matrix<T>& x, const Matrix<T>& values,
                   const Matrix<T>* slopes, Lookahead& lookahead);
  // Takes the softmax of each column. `null` may be a further row of logits, with no result.
  void (*softmax)(const Matrix<T>& logits, const Matrix<T>* null, const Matrix<T>& result);
  void (*transpose)(const Matrix<T>& from, const Matrix<T>& to);
  // Moves one row, and writes nothing past its end.
  void (*move_row)(const T* from, int length, T* to, bool adds);
  // Stores the values of a table's piece at t, and its slopes by z.
  void (*piece_row)(const T* by_channel, int channels, T t, T scale, T* values, T* slopes);
};

}  // namespace dprun
