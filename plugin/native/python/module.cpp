// The Python module dprun._native.
#include <algorithm>

#include "core/errors.h"
#include "python/bindings.h"

using namespace pybind11::literals;

namespace dprun {
namespace {

py::object exception_for(const dprun_error& error) {
  const py::module_ errors = py::module_::import("dprun._base.errors");
  if (error.kind == DPRUN_BAD_DISTANCE) {
    return errors.attr("OverlapError")(error.atoms[0], error.atoms[1]);
  }
  const py::object message = decoded(error.message);
  return errors.attr(error.kind == DPRUN_BAD_INPUT ? "InputError" : "DprunError")(message);
}

void set_python_error(const dprun_error& error) {
  const py::object exception = exception_for(error);
  if (error.frame >= 0) exception.attr("frame") = error.frame;
  py::set_error(py::type::of(exception), exception);
}

// Gives Python the errors of C++ code that is bound directly, and not through dprun.h.
void translate(std::exception_ptr thrown) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error&) {
    dprun_error error;
    guarded(&error, [&] { std::rethrow_exception(thrown); });
    set_python_error(error);
  }
}

std::string shape_text(const ArrayShape& shape) {
  std::string text;
  for (py::ssize_t length : shape) text += (text.empty() ? "" : ", ") + std::to_string(length);
  return "[" + text + "]";
}

}  // namespace

void raise_error(const dprun_error& error) {
  set_python_error(error);
  throw py::error_already_set();
}

py::object decoded(const char* message) {
  return py::bytes(message).attr("decode")("utf-8", "backslashreplace");
}

void require_shape(const py::array& array, const ArrayShape& shape, const char* name) {
  require_shape(ArrayShape(array.shape(), array.shape() + array.ndim()), shape, name);
}

void require_shape(const ArrayShape& actual, const ArrayShape& shape, const char* name) {
  if (actual == shape) return;
  throw bad_input(std::string(name) + " must have the shape " + shape_text(shape) + ", got " +
                  shape_text(actual));
}

py::object copy_list(const dprun_list& list, int32_t n_local) {
  py::array_t<int64_t> offsets(py::ssize_t(n_local) + 1);
  int64_t* ends = offsets.mutable_data();
  ends[0] = 0;
  for (int32_t atom = 0; atom < n_local; ++atom) ends[atom + 1] = ends[atom] + list.counts[atom];

  py::array_t<int32_t> indices(ends[n_local]);
  int32_t* next = indices.mutable_data();
  for (int32_t atom = 0; atom < n_local; ++atom) {
    for (int32_t k = 0; k < list.counts[atom]; ++k) *next++ = list.indices[atom][k] & list.mask;
  }
  const py::module_ lists = py::module_::import("dprun.neighbours.lists");
  return lists.attr("NeighbourList")("offsets"_a = offsets, "indices"_a = indices);
}

}  // namespace dprun

PYBIND11_MODULE(_native, module) {
  pybind11::register_local_exception_translator(dprun::translate);
  dprun::bind_engine(module);
  dprun::bind_gpus(module);
  dprun::bind_frames(module);
  dprun::bind_plans(module);
}
