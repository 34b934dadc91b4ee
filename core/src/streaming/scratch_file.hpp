// A file with no name, so that the system frees it however the process ends.
#pragma once

#include <cstddef>
#include <filesystem>
#include <span>

namespace voxfuse::detail {

/// Every failure is an Error about "scratch".
class ScratchFile {
 public:
  explicit ScratchFile(std::filesystem::path folder);
  ScratchFile(const ScratchFile&) = delete;
  ScratchFile& operator=(const ScratchFile&) = delete;
  ~ScratchFile();

  void read(std::size_t offset, std::span<std::byte> bytes) const;
  void write(std::size_t offset, std::span<const std::byte> bytes) const;

 private:
  std::filesystem::path folder_;
  int descriptor_ = -1;
};

/// The folder that is asked for, or else the system's. Throws unless it takes so many bytes.
std::filesystem::path checked_scratch_folder(const std::filesystem::path& asked, std::size_t bytes);

}  // namespace voxfuse::detail
