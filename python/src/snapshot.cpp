// The values that a plan was made from, on the host. No array library says when values change in
// place, so each call compares them.
#include <cstring>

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

class Snapshot {
 public:
  /// Gives the positions of those that have changed.
  std::vector<std::size_t> update(const Place& place, const Arrays& arrays) {
    copies_.resize(arrays.size());
    std::vector<std::size_t> changed;
    run(place, [&] {
      for (std::size_t i = 0; i < arrays.size(); ++i) {
        if (copies_[i].update(place, *arrays[i])) changed.push_back(i);
      }
    });
    return changed;
  }

  [[nodiscard]] std::vector<Array> arrays() const {
    std::vector<Array> all;
    all.reserve(copies_.size());
    for (const Copy& copy : copies_) {
      all.push_back({Tensor(copy.bytes->data(), copy.spec, MemoryKind::host, copy.bytes)});
    }
    return all;
  }

  [[nodiscard]] std::size_t bytes() const {
    std::size_t total = 0;
    for (const Copy& copy : copies_) total += copy.bytes->size();
    return total;
  }

 private:
  struct Copy {
    using Bytes = std::vector<std::byte>;

    TensorSpec spec{};
    std::shared_ptr<const Bytes> bytes{};
    std::uint64_t serial = 0;

    bool update(const Place& place, const Array& array) {
      if (array.serial != 0 && array.serial == serial) return false;
      std::span now(static_cast<const std::byte*>(borrow(array.tensor).data),
                    spanned_bytes(array.tensor.spec()));
      Bytes downloaded;
      if (array.location.kind != Location::host) {
        downloaded.resize(now.size());
        place.download(downloaded, borrow(array.on(place)).data);
        now = downloaded;
      }
      const bool is_same = bytes && bytes->size() == now.size() &&
                           (now.empty() || std::memcmp(bytes->data(), now.data(), now.size()) == 0);
      if (!is_same) bytes = std::make_shared<Bytes>(now.begin(), now.end());
      spec = array.tensor.spec();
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
      .def("update", &Snapshot::update)
      .def("arrays", &Snapshot::arrays)
      .def_prop_ro("bytes", &Snapshot::bytes);
}

}  // namespace voxfuse::python
