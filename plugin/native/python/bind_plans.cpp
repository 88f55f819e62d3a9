// The stages of a DPA model's plan, for Python. They are made from the named tuples of
// dprun/engines/plans/instructions.py.
#include <pybind11/numpy.h>
#include <pybind11/stl.h>

#include <algorithm>
#include <initializer_list>

#include "core/activation_lookup.h"
#include "core/handover.h"
#include "cpu/dpa/stage.h"
#include "python/bindings.h"

using namespace pybind11::literals;

namespace dprun {
namespace {

// Returns the enumerator whose name an attribute holds. `names` are in the order of the enum.
template <class Enum>
Enum enumerator(py::handle name, std::initializer_list<const char*> names) {
  const std::string text = name.cast<std::string>();
  const auto found = std::find(names.begin(), names.end(), text);
  if (found == names.end()) throw py::value_error("no kernel has " + text);
  return Enum(found - names.begin());
}

Length length_of(py::handle length) {
  return {length.attr("symbol").cast<int>(), length.attr("factor").cast<int>()};
}

Operand operand_of(py::handle source) {
  const py::object place = source.attr("place");
  Operand operand;
  operand.place.kind = enumerator<PlaceKind>(
      place.attr("kind"), {"scratch", "constant", "whole_array", "of_atom", "of_edge"});
  operand.place.number = place.attr("number").cast<int>();
  operand.place.rows = length_of(place.attr("rows"));
  operand.place.columns = length_of(place.attr("columns"));
  operand.first_row = source.attr("first_row").cast<int>();
  operand.first_column = source.attr("first_column").cast<int>();
  operand.rows = length_of(source.attr("rows"));
  operand.columns = length_of(source.attr("columns"));
  operand.is_flipped = source.attr("is_flipped").cast<bool>();
  return operand;
}

template <class T>
Pointmap<T> function_of(py::handle source) {
  Pointmap<T> function = {};
  function.first = source.attr("first").cast<T>();
  function.second = source.attr("second").cast<T>();
  const py::object name = source.attr("name");
  if (const auto activation = find_activation(name.cast<std::string>())) {
    function.activation = *activation;
  } else {
    function.kind = enumerator<FunctionKind>(
        name, {"activation", "exp", "log", "sin", "reciprocal", "rsqrt", "clip"});
  }
  return function;
}

template <class T>
Instruction<T> instruction_of(py::handle source) {
  Instruction<T> instruction = {};
  instruction.operation = enumerator<Operation>(
      source.attr("operation"), {"sum", "product", "function", "softmax", "transpose", "copy",
                                 "gather", "scatter", "look_up"});
  for (py::handle result : source.attr("results"))
    instruction.operands.push_back(operand_of(result));
  instruction.n_results = int(instruction.operands.size());
  for (py::handle input : source.attr("inputs")) instruction.operands.push_back(operand_of(input));
  instruction.adds = source.attr("adds").cast<bool>();

  const py::object details = source.attr("details");
  if (instruction.operation == Operation::sum) {
    instruction.rows = length_of(details.attr("rows"));
    instruction.columns = length_of(details.attr("columns"));
    instruction.reduction =
        enumerator<Reduction>(details.attr("reduction"), {"none", "over_rows", "over_columns"});
    for (py::handle term : details.attr("terms")) {
      const auto [coefficient, n_factors] = term.cast<std::pair<T, int>>();
      instruction.terms.push_back({coefficient, n_factors});
    }
  } else if (instruction.operation == Operation::function) {
    instruction.function = function_of<T>(details);
  } else if (instruction.operation == Operation::look_up) {
    instruction.tables = details.cast<std::shared_ptr<EmbeddingTables<T>>>();
  }
  return instruction;
}

// Returns pointers into arrays [atoms, rows, stride]. None is converted, or results would be lost.
template <class T>
std::vector<Slab<T>> slabs_of(const py::tuple& arrays) {
  using Exact = py::array_t<T, py::array::c_style>;
  std::vector<Slab<T>> slabs;
  for (py::handle item : arrays) {
    if (!Exact::check_(item)) throw py::type_error("an array has the wrong type or order");
    auto array = py::reinterpret_borrow<Exact>(item);
    if (array.ndim() != 3) throw py::value_error("an array has the wrong shape");
    slabs.push_back(
        {array.mutable_data(), array.shape(0), int(array.shape(1)), int(array.shape(2))});
  }
  return slabs;
}

template <class T>
Stage<T> make_stage(int unit, const py::list& instructions, const py::tuple& constants) {
  std::vector<Instruction<T>> converted;
  for (py::handle instruction : instructions) converted.push_back(instruction_of<T>(instruction));
  return {unit, std::move(converted), slabs_of<T>(constants)};
}

template <class T>
void run_stage(const Stage<T>& stage, const py::tuple& arrays, const DenseArray<int32_t>& counts,
               int first_atom, int end_atom) {
  if (counts.ndim() != 2 || first_atom < 0 || end_atom > counts.shape(0)) {
    throw py::value_error("the counts do not cover the atoms");
  }
  Workload<T> workload;
  workload.arrays = slabs_of<T>(arrays);
  workload.counts = counts.data();
  workload.n_counts = int(counts.shape(1));
  workload.first_atom = first_atom;
  workload.end_atom = end_atom;
  const py::gil_scoped_release release;
  stage.run(workload);
}

template <class T>
std::shared_ptr<EmbeddingTables<T>> make_tables(const std::string& bytes) {
  Handover handover(bytes);
  return std::make_shared<EmbeddingTables<T>>(handover, choose_instruction_set());
}

// Binds everything for one precision.
template <class T>
void bind_as(py::module_& module, const char* stage_name, const char* tables_name) {
  py::class_<EmbeddingTables<T>, std::shared_ptr<EmbeddingTables<T>>>(module, tables_name)
      .def(py::init(&make_tables<T>));
  constexpr size_t kSelf = 1;
  constexpr size_t kConstants = 4;
  py::class_<Stage<T>>(module, stage_name)
      .def(py::init(&make_stage<T>), py::keep_alive<kSelf, kConstants>())
      .def("run", run_stage<T>, "arrays"_a, "counts"_a, "first_atom"_a, "end_atom"_a);
}

}  // namespace

void bind_plans(py::module_& module) {
  bind_as<float>(module, "Stage32", "Tables32");
  bind_as<double>(module, "Stage64", "Tables64");
}

}  // namespace dprun
