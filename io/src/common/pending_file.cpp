#include "common/pending_file.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdint>
#include <fstream>
#include <system_error>
#include <voxfuse/error.hpp>

#include "common/text.hpp"

namespace voxfuse::io::detail {
namespace {

namespace fs = std::filesystem;

/// An output, and the one that it is converted to, each with its mark.
std::array<std::atomic<const char*>, 4> to_remove{};

void replace_to_remove(const char* listed, const char* name) {
  for (std::atomic<const char*>& entry : to_remove) {
    const char* expected = listed;
    if (entry.compare_exchange_strong(expected, name)) return;
  }
}

void remove_and_end(int signal) {
  for (const std::atomic<const char*>& entry : to_remove) {
    if (const char* file = entry.load()) unlink(file);
  }
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

Path prepared_target(const Path& file) {
  check_writable(file);
  Path target = write_target(file);
  clear_abandoned_files(target);
  return target;
}

}  // namespace

PendingFile::PendingFile(const Path& target)
    : name_(target.string()),
      target_(prepared_target(target)),
      mark_(target_, name_),
      temporary_(mark_.partial_file()) {
  // What replaces a private file must not be open to others while it is written.
  std::error_code ignored;
  const mode_t mode = fs::exists(target_, ignored) ? 0600 : 0666;
  descriptor_ = open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  if (descriptor_ < 0) throw Error(name_, "cannot be written: " + last_system_error());
  replace_to_remove(nullptr, temporary_.c_str());
  replace_to_remove(nullptr, mark_.path().c_str());
}

PendingFile::~PendingFile() {
  close(descriptor_);
  if (!committed_) unlink(temporary_.c_str());
  replace_to_remove(temporary_.c_str(), nullptr);
  replace_to_remove(mark_.path().c_str(), nullptr);
}

void PendingFile::check_room(double bytes) const {
  std::error_code unknown;
  const fs::space_info space = fs::space(temporary_, unknown);
  const auto available = static_cast<double>(space.available);
  if (!unknown && space.capacity != 0 && bytes > available) {
    throw Error(name_, "needs " + format_bytes(bytes) + " but the disk has " +
                           format_bytes(available) + " free");
  }
  const std::uintmax_t written = fs::file_size(temporary_, unknown);
  check_file_size_limit(name_, bytes + (unknown ? 0 : static_cast<double>(written)));
}

void PendingFile::allocate() const {
#ifdef FALLOC_FL_KEEP_SIZE
  // Not posix_fallocate, which may write the whole file instead.
  const auto bytes = static_cast<off_t>(fs::file_size(temporary_));
  if (fallocate(descriptor_, 0, 0, bytes) != 0 && (errno == ENOSPC || errno == EDQUOT)) {
    throw Error(name_, "cannot be written: " + last_system_error());
  }
#endif
}

void PendingFile::commit() {
  // A network file system may report a full disk or quota only now.
  if (fsync(descriptor_) != 0 && errno != EINVAL) {
    throw Error(name_, "cannot be written: " + last_system_error());
  }
  std::error_code error;
  if (const fs::file_status earlier = fs::status(target_, error); fs::exists(earlier)) {
    fs::permissions(temporary_, earlier.permissions(), error);
  }
  fs::rename(temporary_, target_, error);
  if (error) throw Error(name_, "cannot be written: " + error.message());
  committed_ = true;
}

void check_file_size_limit(const std::string& what, double bytes) {
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY &&
      bytes > static_cast<double>(limit.rlim_cur)) {
    throw Error(what, "cannot be written: " + std::generic_category().message(EFBIG) +
                          "; the process may write " +
                          format_bytes(static_cast<double>(limit.rlim_cur)));
  }
}

void remove_pending_file_on_signals() {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    if (std::signal(signal, remove_and_end) == SIG_IGN) std::signal(signal, SIG_IGN);  // nohup
  }
}

void write_text_file(const Path& file, const std::string& text) {
  PendingFile pending(file);
  std::ofstream stream(pending.path(), std::ios::binary);
  stream << text;
  stream.close();
  if (!stream) throw Error(file.string(), "cannot be written: " + last_system_error());
  pending.commit();
}

}  // namespace voxfuse::io::detail
