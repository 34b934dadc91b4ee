// The caller's list of arrays as named tensors.
#pragma once

#include <voxfuse.h>

#include <optional>
#include <span>
#include <string>
#include <vector>
#include <voxfuse/named.hpp>

#include "common/text.hpp"

namespace voxfuse::bindings {

struct Argument {
  std::string name;
  Tensor tensor;                       ///< the first, if there are several
  std::optional<Channels> channels{};  ///< if there are
  bool holds_integers = false;

  [[nodiscard]] TensorSpec spec() const { return channels ? like(*channels) : tensor.spec(); }
};

using Arguments = std::vector<Argument>;

/// `list` names them in errors. One without a name gets the only one of `names`.
[[nodiscard]] Arguments arguments_of(const char* list, const voxfuse_array* arrays, int count,
                                     const io::detail::Names& names);
[[nodiscard]] std::string name_among(const char* list, const char* name,
                                     const io::detail::Names& names);

/// Both borrow from the arguments.
[[nodiscard]] std::vector<NamedInput> as_inputs(const Arguments& arguments);
[[nodiscard]] std::vector<NamedOutput> as_outputs(const Arguments& arguments);

}  // namespace voxfuse::bindings
