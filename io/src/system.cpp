#include "system.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <fstream>
#include <random>
#include <system_error>
#include <voxfuse/error.hpp>

#include "text.hpp"

namespace voxfuse::io::detail {
namespace {

namespace fs = std::filesystem;

std::string last_system_error() { return std::generic_category().message(errno); }

/// Follows symbolic links, so that the file behind one is replaced and the link stays.
Path resolved(const Path& file) {
  std::error_code error;
  const Path path = fs::weakly_canonical(fs::absolute(file), error);
  if (error) throw Error(file.string(), "cannot be written: " + error.message());
  return path;
}

}  // namespace

void check_readable(const Path& file) {
  if (file.empty()) throw Error("file", "the name is empty");
  if (access(file.c_str(), R_OK) != 0) {
    throw Error(file.string(), "cannot be read: " + last_system_error());
  }
  if (fs::is_directory(file)) throw Error(file.string(), "is a folder; it must be a file");
}

void check_writable(const Path& file, const std::vector<Path>& inputs) {
  if (file.empty()) throw Error("file", "the name is empty");
  const std::string name = file.string();
  std::error_code ignored;
  if (!file.has_filename() || fs::is_directory(file, ignored)) {
    throw Error(name, "is a folder; it must be a file");
  }
  if (fs::exists(file, ignored)) {
    if (!fs::is_regular_file(file)) throw Error(name, "is not a regular file");
    for (const Path& input : inputs) {
      if (fs::equivalent(file, input, ignored)) {
        throw Error(name, "would overwrite the input " + input.string() + "; choose another name");
      }
    }
    if (access(file.c_str(), W_OK) != 0) {
      throw Error(name, "cannot be replaced: " + last_system_error());
    }
  }
  const Path folder = resolved(file).parent_path();
  if (access((folder / ".").c_str(), W_OK | X_OK) != 0) {
    const std::string cause = last_system_error();
    throw Error(name, "cannot be written in " + folder.string() + ": " + cause);
  }
}

bool is_same_target(const Path& first, const Path& second) {
  return resolved(first) == resolved(second);
}

void check_fits_in_memory(const std::string& what, const Shape& shape, std::size_t element_bytes) {
  auto bytes = static_cast<double>(element_bytes);
  for (const std::int64_t extent : shape) bytes *= static_cast<double>(extent);
  const double memory =
      static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
  if (memory > 0 && bytes > memory) {
    throw Error(what, "has shape " + to_string(shape) + " and needs " + format_bytes(bytes) +
                          "; this machine has " + format_bytes(memory) + " of memory");
  }
}

PendingFile::PendingFile(const Path& target) : name_(target.string()) {
  check_writable(target);
  target_ = resolved(target);
  std::random_device random;
  do {
    temporary_ = target_.parent_path() / (".voxfuse-" + std::to_string(random()) + ".partial");
    descriptor_ = open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  } while (descriptor_ < 0 && errno == EEXIST);
  if (descriptor_ < 0) throw Error(name_, "cannot be written: " + last_system_error());
}

PendingFile::~PendingFile() {
  close(descriptor_);
  std::error_code ignored;
  if (!temporary_.empty()) fs::remove(temporary_, ignored);
}

void PendingFile::check_room(double bytes) const {
  std::error_code unknown;
  const fs::space_info space = fs::space(temporary_, unknown);
  const auto available = static_cast<double>(space.available);
  if (!unknown && space.capacity != 0 && bytes > available) {
    throw Error(name_, "needs " + format_bytes(bytes) + " but the disk has " +
                           format_bytes(available) + " free");
  }
  rlimit limit{};
  const std::uintmax_t written = fs::file_size(temporary_, unknown);
  const double size = bytes + (unknown ? 0 : static_cast<double>(written));
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY &&
      size > static_cast<double>(limit.rlim_cur)) {
    throw Error(name_, "cannot be written: " + std::generic_category().message(EFBIG) +
                           "; the process may write " +
                           format_bytes(static_cast<double>(limit.rlim_cur)));
  }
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
  temporary_.clear();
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
