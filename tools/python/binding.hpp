#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <mutex>

#include <fedengine/datasets/arrays.hpp>
#include <fedengine/engine/layout.hpp>
#include <fedengine/tools/cli/request.hpp>

// What the parts of fedengine._core share. The Python beside them has already made each array
// contiguous and of one of the library's types, and each option text.
namespace fedengine::python {

namespace nb = nanobind;

using Numbers = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;
using Weights = std::map<std::string, Numbers>;

datasets::Array view_of(const std::optional<Numbers>& numbers);
NamedTensors tensors_of(const Weights& weights);

// These need the GIL. The arrays are row-major copies, so that none keeps a thread's memory pool
// alive.
nb::object to_numpy(const Tensor& tensor);
/// In the layout's order.
nb::dict to_dict(const NamedTensors& tensors, const Layout& layout);
/// A message may quote bytes that are not UTF-8.
nb::str to_text(const std::string& bytes);
/// From a dict of bytes, or of lists of them. The keywords win over the file that `config` names.
cli::Request request_of(const nb::dict& options, bool central);

/// A GPU is driven by one thread at a time. Never wait for this with the GIL.
std::mutex& gpu_mutex();

void bind_commands(nb::module_& core);
void bind_model(nb::module_& core);

}  // namespace fedengine::python
