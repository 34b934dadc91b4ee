#include "streaming/scratch_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <string>
#include <system_error>
#include <utility>
#include <voxfuse/error.hpp>

#include "common/text.hpp"

namespace voxfuse::detail {
namespace {

[[noreturn]] void refuse_scratch(const char* action, const std::filesystem::path& folder,
                                 int code) {
  throw Error("scratch", text("cannot ", action, " a file in ", folder, ": ",
                              std::generic_category().message(code)));
}

/// One call may move fewer bytes than it is asked to.
template <class Byte, class Call>
int move_all(std::size_t offset, std::span<Byte> bytes, const Call& call) {
  while (!bytes.empty()) {
    const auto moved = call(bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (moved < 0 && errno == EINTR) continue;
    if (moved <= 0) return moved < 0 ? errno : EIO;
    offset += static_cast<std::size_t>(moved);
    bytes = bytes.subspan(static_cast<std::size_t>(moved));
  }
  return 0;
}

}  // namespace

ScratchFile::ScratchFile(std::filesystem::path folder) : folder_(std::move(folder)) {
#ifdef O_TMPFILE
  descriptor_ = open(folder_.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
  if (descriptor_ >= 0) return;
#endif
  // Network file systems lack that flag.
  std::string name = folder_ / "voxfuse-XXXXXX";
  descriptor_ = mkostemp(name.data(), O_CLOEXEC);
  if (descriptor_ < 0) refuse_scratch("create", folder_, errno);
  unlink(name.c_str());
}

ScratchFile::~ScratchFile() { close(descriptor_); }

void ScratchFile::read(std::size_t offset, std::span<std::byte> bytes) const {
  const auto call = [&](auto... arguments) { return pread(descriptor_, arguments...); };
  if (const int code = move_all(offset, bytes, call)) refuse_scratch("read", folder_, code);
}

void ScratchFile::write(std::size_t offset, std::span<const std::byte> bytes) const {
  const auto call = [&](auto... arguments) { return pwrite(descriptor_, arguments...); };
  if (const int code = move_all(offset, bytes, call)) refuse_scratch("write", folder_, code);
}

std::filesystem::path checked_scratch_folder(const std::filesystem::path& asked,
                                             std::size_t bytes) {
  if (asked.empty() && bytes == 0) return asked;
  const char* const of_system = std::getenv("TMPDIR");
  std::filesystem::path folder = asked;
  if (folder.empty()) folder = of_system && *of_system != 0 ? of_system : "/tmp";
  const ScratchFile trial(folder);
  std::error_code is_unknown;
  const std::filesystem::space_info space = std::filesystem::space(folder, is_unknown);
  // Some file systems report no size at all.
  if (!is_unknown && space.capacity > 0 && space.available < bytes) {
    throw Error("scratch", text(folder, " has ", space.available,
                                " bytes free; this network keeps ", bytes, " there"));
  }
  return folder;
}

}  // namespace voxfuse::detail
