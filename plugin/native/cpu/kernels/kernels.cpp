// Compiles the kernels for one instruction set, into a table with the name DPRUN_KERNEL_SET.
#include "cpu/kernels/kernels.h"

#include "cpu/kernels/edges.h"
#include "cpu/kernels/forces.h"
#include "cpu/kernels/layers.h"
#include "cpu/kernels/matrices/functions.h"
#include "cpu/kernels/matrices/moves.h"
#include "cpu/kernels/matrices/multiply.h"
#include "cpu/kernels/matrices/sums.h"
#include "cpu/kernels/matrices/tall_sums.h"
#include "cpu/kernels/moments.h"
#include "cpu/kernels/pieces.h"
#include "cpu/kernels/products.h"
#include "cpu/kernels/readouts.h"

namespace dprun {
namespace {

// These are in the order of the fields.
template <class T>
constexpr MatrixKernels<T> kMatrixKernels = {
    sum_in_the_best_way<T>, multiply_matrices<T>, apply_function<T>, softmax<T>,
    transpose_matrix<T>,    move_row<T>,          piece_row<T>,
};

template <class T>
constexpr Kernels<T> kKernels = {
    kLanes<T>,           kTile<T>,         kPanel,
    multiply<T>,         activate<T>,      deactivate<T>,
    measure<T>,          add_moments<T>,   apply_pieces<T>,
    reverse_pieces<T>,   add_forces<T>,    add_powers<T>,
    polynomials<T>,      transpose<T>,     products<T>,
    reverse_products<T>, weigh_vectors<T>, reverse_weighing<T>,
    kMatrixKernels<T>,
};

}  // namespace

extern const KernelSet DPRUN_KERNEL_SET = {kKernels<float>, kKernels<double>};

}  // namespace dprun
