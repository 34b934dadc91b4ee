#include "common/owner_mark.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <random>
#include <string_view>
#include <voxfuse/error.hpp>

namespace voxfuse::io::detail {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view prefix = ".voxfuse-";
constexpr std::string_view ending = ".owner";

Path partial_of(Path mark) { return mark.replace_extension(".partial"); }

// A mark holds these two lines.
std::string host_line() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return "host " + std::string(name.data()) + '\n';
}

std::string target_line(const Path& target) { return "\nfor " + target.filename().string() + '\n'; }

/// Some file systems keep each node's locks apart. So what another node left is taken for dead
/// only by a run that is about to replace its result anyway.
bool is_abandoned(int descriptor, const Path& target) {
  struct stat status {};
  if (fstat(descriptor, &status) != 0 || status.st_uid != geteuid() || !S_ISREG(status.st_mode)) {
    return false;
  }
  // It is written only once it is locked, so reading first cannot get in its owner's way.
  std::array<char, 1024> bytes{};
  const ssize_t length = read(descriptor, bytes.data(), bytes.size());
  const std::string_view text(bytes.data(), length > 0 ? static_cast<std::size_t>(length) : 0);
  return (text.starts_with(host_line()) || text.ends_with(target_line(target))) &&
         flock(descriptor, LOCK_EX | LOCK_NB) == 0;
}

}  // namespace

OwnerMark::OwnerMark(const Path& target, const std::string& what) {
  std::random_device random;
  std::error_code ignored;
  while (descriptor_ < 0) {
    path_ = target.parent_path() / (std::string(prefix) + std::to_string(random()));
    path_ += ending;
    if (fs::exists(partial_file(), ignored)) continue;
    descriptor_ = open(path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (descriptor_ < 0 && errno != EEXIST) {
      throw Error(what, "cannot be written: " + last_system_error());
    }
  }
  // Where there are no locks or no room, the mark stays empty and nobody clears it.
  if (flock(descriptor_, LOCK_EX | LOCK_NB) != 0) return;
  const std::string text = host_line() + target_line(target).substr(1);
  [[maybe_unused]] const ssize_t written = write(descriptor_, text.data(), text.size());
}

OwnerMark::~OwnerMark() {
  close(descriptor_);  // first, or NFS keeps the file under another name
  unlink(path_.c_str());
}

Path OwnerMark::partial_file() const { return partial_of(path_); }

void clear_abandoned_files(const Path& target) {
  std::error_code error;
  for (fs::directory_iterator entry(target.parent_path(), error), end; !error && entry != end;
       entry.increment(error)) {
    const Path& mark = entry->path();
    const std::string name = mark.filename();
    if (!name.starts_with(prefix) || !name.ends_with(ending)) continue;
    const int descriptor = open(mark.c_str(), O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (descriptor < 0) continue;
    const bool abandoned = is_abandoned(descriptor, target);
    close(descriptor);
    if (!abandoned) continue;
    unlink(partial_of(mark).c_str());
    unlink(mark.c_str());
  }
}

}  // namespace voxfuse::io::detail
