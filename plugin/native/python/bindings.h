// The parts of the Python module dprun._native, and what they share. _native.pyi has their types.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <vector>

#include "dprun.h"

namespace dprun {

namespace py = pybind11;

// A dense array. An argument of another type or order is converted.
template <class T>
using DenseArray = py::array_t<T, py::array::c_style | py::array::forcecast>;
using ArrayShape = std::vector<py::ssize_t>;

// Raises the Python exception that stands for an error of the C interface.
[[noreturn]] void raise_error(const dprun_error& error);

// Returns a message of the C interface, which may have been cut in the middle of a character.
py::object decoded(const char* message);

// Throws unless an array has a shape. The message names the array.
void require_shape(const py::array& array, const ArrayShape& shape, const char* name);
void require_shape(const ArrayShape& actual, const ArrayShape& shape, const char* name);

// Returns a view of memory that Python does not own.
template <class T>
py::array_t<T> view_of(const T* data, ArrayShape shape) {
  return py::array_t<T>(std::move(shape), data, py::none());
}

// Returns a neighbour list as a NeighbourList, which has its own copy in compressed rows.
py::object copy_list(const dprun_list& list, int32_t n_local);

void bind_engine(py::module_& module);  // the engines of dprun.h
void bind_frames(py::module_& module);  // cells and halos
void bind_gpus(py::module_& module);    // its functions for GPUs
void bind_plans(py::module_& module);   // the stages of the plans of DPA models

}  // namespace dprun
