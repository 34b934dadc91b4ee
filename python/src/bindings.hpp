// The parts of the module `voxfuse._core`. voxfuse/_core.pyi says what each name does.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <voxfuse/error.hpp>
#include <voxfuse/math.hpp>

#include "array.hpp"
#include "common/names.hpp"

namespace voxfuse::python {

namespace nb = nanobind;

void bind_arrays(nb::module_& module);
void bind_snapshots(nb::module_& module);
void bind_plans(nb::module_& module);
void bind_models(nb::module_& module);
void bind_streaming(nb::module_& module);
void bind_windows(nb::module_& module);

using bindings::math_named;
using bindings::named;
using Arrays = std::vector<const Array*>;

/// Runs the work without the GIL.
template <class Work>
void run(const Place& place, const Work& work) {
  const nb::gil_scoped_release released;
  place.run(std::cref(work));
}

}  // namespace voxfuse::python
