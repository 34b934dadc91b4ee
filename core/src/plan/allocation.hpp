#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <voxfuse/options.hpp>

#include "engines/device.hpp"

namespace voxfuse::detail {

/// Throws an `OutOfMemory` about `argument` that gives the size if the memory cannot be had.
std::shared_ptr<std::byte> allocate(const Device& device, const std::string& argument,
                                    std::size_t bytes);

/// Likewise, before so much host memory is allocated and filled at once.
void check_host_has(const std::string& argument, std::size_t bytes);

/// The workspace of a plan or a network: its own, or the caller's, which it keeps alive.
class WorkspaceSlot {
 public:
  /// `owner` names it in errors.
  template <class Options>
  WorkspaceSlot(const Device& device, const char* owner, std::size_t bytes, ElementType type,
                const Options& options)
      : device_(device), owner_(owner), bytes_(bytes), type_(type) {
    if (options.workspace) {
      lend(*options.workspace);
    } else if (!options.defers_workspace) {
      memory_ = allocate(device, "workspace", bytes);
    }
  }

  void lend(const Workspace& workspace);

  /// Throws if it was deferred, and none has been lent.
  [[nodiscard]] std::byte* data() const;
  /// For the tests of overlap. It has no data unless it is lent.
  [[nodiscard]] const Borrowed& lent() const { return lent_; }

 private:
  const Device& device_;
  const char* owner_;
  std::size_t bytes_;
  ElementType type_;
  std::shared_ptr<std::byte> memory_;
  Borrowed lent_;
};

}  // namespace voxfuse::detail
