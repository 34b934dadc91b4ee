#include "common/paths.hpp"

#include <unistd.h>

#include <cctype>
#include <cerrno>
#include <system_error>
#include <voxfuse/error.hpp>

namespace voxfuse::io::detail {

namespace fs = std::filesystem;

std::string last_system_error() { return std::generic_category().message(errno); }

void check_readable(const Path& file) {
  if (file.empty()) throw Error("file", "the name is empty");
  if (access(file.c_str(), R_OK) != 0) {
    throw Error(file.string(), "cannot be read: " + last_system_error());
  }
  if (fs::is_directory(file)) throw Error(file.string(), "is a folder; it must be a file");
}

Path write_target(const Path& file) {
  if (file.empty()) throw Error("file", "the name is empty");
  constexpr int most_links = 40;  // as in Linux
  std::error_code error;
  Path path = fs::absolute(file);
  for (int links = 0; fs::is_symlink(path, error); ++links) {
    if (links == most_links) throw Error(file.string(), "is a loop of symbolic links");
    path = path.parent_path() / fs::read_symlink(path);
  }
  // Not weakly_canonical, which takes "missing/../input" for "input" where the system does not.
  const Path folder = fs::canonical(path.parent_path(), error);
  if (error) {
    throw Error(file.string(),
                "cannot be written in " + path.parent_path().string() + ": " + error.message());
  }
  return folder / path.filename();
}

void check_writable(const Path& file, const Paths& inputs) {
  const std::string name = file.string();
  const Path target = write_target(file);
  std::error_code error;
  const fs::file_status status = fs::status(target, error);
  if (!fs::status_known(status)) throw Error(name, "cannot be written: " + error.message());
  if (fs::is_directory(status)) throw Error(name, "is a folder; it must be a file");
  // A link to a pipe, such as /dev/stdout, has no target with a name.
  if (fs::exists(file, error)) {
    if (!fs::is_regular_file(status)) throw Error(name, "is not a regular file");
    for (const Path& input : inputs) {
      if (fs::equivalent(target, input, error)) {
        throw Error(name, "would overwrite the input " + input.string() + "; choose another name");
      }
    }
    if (access(target.c_str(), W_OK) != 0) {
      throw Error(name, "cannot be replaced: " + last_system_error());
    }
  }
  const Path folder = target.parent_path();
  if (access(folder.c_str(), W_OK | X_OK) != 0) {
    const std::string cause = last_system_error();
    throw Error(name, "cannot be written in " + folder.string() + ": " + cause);
  }
}

std::string suffix_of(const Path& file) {
  std::string suffix = file.extension();
  for (char& letter : suffix) {
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  return suffix;
}

}  // namespace voxfuse::io::detail
