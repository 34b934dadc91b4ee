// Where weights are packed on the device, it tells here which layers need other tables for them.
// So many layers take one wait.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "plan/allocation.hpp"

namespace voxfuse::detail {

class Misfits {
 public:
  /// For so many layers, which stay as many.
  void clear(const Device& device, std::size_t layers) {
    found_.assign(layers, 0);
    if (!words_) words_ = allocate(device, "weights", std::span(found_).size_bytes());
    device.enqueue_upload(words_.get(), std::as_bytes(std::span(found_)));
  }
  [[nodiscard]] std::uint32_t* word_of(std::size_t layer) const {
    return reinterpret_cast<std::uint32_t*>(words_.get()) + layer;
  }
  void wait(const Device& device) {
    device.download(std::as_writable_bytes(std::span(found_)),
                    {.data = words_.get(), .memory = device.own_memory()});
  }
  [[nodiscard]] bool has(std::size_t layer) const { return found_[layer] != 0; }

 private:
  std::shared_ptr<std::byte> words_;
  std::vector<std::uint32_t> found_;
};

}  // namespace voxfuse::detail
