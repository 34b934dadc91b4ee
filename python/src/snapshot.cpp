// The values that a plan was made from, on the host. No array library says when values change in
// place, so each call compares them.
#include <algorithm>
#include <memory>
#include <voxfuse/detail/host_memory.hpp>

#include "bindings.hpp"

namespace voxfuse::python {
namespace {

/// From its first element to its last.
std::size_t spanned_bytes(const TensorSpec& spec) {
  if (spec.shape.elements() == 0) return 0;
  std::int64_t last = 0;
  for (std::size_t axis = 0; axis < spec.shape.size(); ++axis) {
    last += (spec.shape[axis] - 1) * spec.strides[axis];
  }
  return static_cast<std::size_t>(last + 1) * size_of(spec.type);
}

std::shared_ptr<std::byte[]> allocate(std::size_t size) {
  std::shared_ptr<std::byte[]> bytes(new std::byte[size]);
  detail::prefer_huge_pages(bytes.get(), size);
  return bytes;
}

class Snapshot {
 public:
  /// Gives the positions of those that have changed.
  std::vector<std::size_t> update(const Place& place, const Arrays& arrays, bool needs_values) {
    copies_.resize(arrays.size());
    std::vector<std::size_t> changed;
    const auto is_vouched = [&](const Copy& copy, const Array* array) {
      return copy.is_vouched_by(*array) && (copy.bytes || !needs_values);
    };
    if (std::ranges::equal(copies_, arrays, is_vouched)) return changed;  // and keeps the GIL
    run(place, [&] {
      for (std::size_t i = 0; i < arrays.size(); ++i) {
        if (!is_vouched(copies_[i], arrays[i]) &&
            copies_[i].update(place, *arrays[i], needs_values))
          changed.push_back(i);
      }
    });
    return changed;
  }

  [[nodiscard]] std::vector<Array> arrays() const {
    std::vector<Array> all;
    all.reserve(copies_.size());
    for (const Copy& copy : copies_) {
      all.push_back({Tensor(copy.bytes.get(), copy.spec, MemoryKind::host, copy.bytes)});
    }
    return all;
  }

  [[nodiscard]] std::size_t bytes() const {
    std::size_t total = 0;
    for (const Copy& copy : copies_) total += copy.bytes ? spanned_bytes(copy.spec) : 0;
    return total;
  }

 private:
  struct Copy {
    TensorSpec spec{};
    std::shared_ptr<std::byte[]> bytes{};
    std::uint64_t serial = 0;

    [[nodiscard]] bool is_vouched_by(const Array& array) const {
      return array.serial != 0 && array.serial == serial;
    }

    /// The spec is the same in every call.
    bool update(const Place& place, const Array& array, bool needs_values) {
      if (array.location.kind != Location::host && !needs_values) {
        bytes = nullptr;
        serial = array.serial;
        return true;
      }
      spec = array.tensor.spec();
      const std::size_t size = spanned_bytes(spec);
      const auto* now = static_cast<const std::byte*>(borrow(array.tensor).data);
      std::shared_ptr<std::byte[]> fresh;
      if (array.location.kind != Location::host) {
        fresh = allocate(size);
        place.download({fresh.get(), size}, borrow(array.on(place)).data);
        now = fresh.get();
      }
      const bool is_same = bytes && place.are_equal({now, size}, bytes.get());
      if (!is_same && !fresh) {
        // New pages take longer than the copy. A graph may still read the old ones.
        fresh = bytes.use_count() == 1 ? bytes : allocate(size);
        std::copy_n(now, size, fresh.get());
      }
      if (!is_same) bytes = fresh;
      serial = array.serial;
      return !is_same;
    }
  };

  std::vector<Copy> copies_;
};

}  // namespace

void bind_snapshots(nb::module_& module) {
  nb::class_<Snapshot>(module, "Snapshot")
      .def(nb::init<>())
      .def("update", &Snapshot::update, nb::arg(), nb::arg(), nb::arg("needs_values") = true)
      .def("arrays", &Snapshot::arrays)
      .def_prop_ro("bytes", &Snapshot::bytes);
}

}  // namespace voxfuse::python
