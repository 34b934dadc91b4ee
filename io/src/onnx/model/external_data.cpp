#include "onnx/model/external_data.hpp"

#include <algorithm>
#include <charconv>
#include <fstream>

#include "common/memory.hpp"
#include "common/text.hpp"
#include "onnx/model/shapes.hpp"

namespace voxfuse::io::detail::onnx {
namespace {

namespace fs = std::filesystem;

std::uint64_t number_of(const std::map<std::string, std::string>& entries, const std::string& key,
                        std::uint64_t otherwise) {
  const auto entry = entries.find(key);
  if (entry == entries.end()) return otherwise;
  const std::string& text = entry->second;
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) {
    refuse("its external " + key + " is " + in_quotes(text) + "; it must be a number of bytes");
  }
  return number;
}

}  // namespace

std::string read_range(const Path& file, std::uint64_t offset, std::uint64_t bytes) {
  if (!fs::is_regular_file(file)) refuse(file.string() + " is not a regular file");
  const std::uint64_t size = fs::file_size(file);
  if (offset > size || bytes > size - offset) {
    refuse(file.string() + " is cut short: it has " + std::to_string(size) + " bytes, and " +
           std::to_string(bytes) + " are needed from byte " + std::to_string(offset));
  }
  if (static_cast<double>(bytes) > free_host_memory()) {
    refuse("it " + describe_shortage(static_cast<double>(bytes)));
  }
  std::string content(bytes, '\0');
  std::ifstream stream(file, std::ios::binary);
  stream.seekg(static_cast<std::streamoff>(offset));
  if (!stream.read(content.data(), static_cast<std::streamsize>(bytes))) {
    refuse(file.string() + " cannot be read: " + last_system_error());
  }
  return content;
}

ExternalData::ExternalData(const Path& model)
    : folder_(model.empty() ? model : fs::canonical(fs::absolute(model).parent_path())) {}

Path ExternalData::locate(const std::string& location) const {
  const std::string what = "its external file " + in_quotes(location);
  const std::string rule = "; weights are read only from the model's own folder";
  if (folder_.empty())
    refuse(what + " cannot be found for a model in memory; load it from its file");
  const Path relative = location;
  if (location.empty() || location.find('\0') != std::string::npos) {
    refuse("its external file has no proper name");
  }
  if (relative.is_absolute()) refuse(what + " is an absolute path" + rule);
  if (std::find(relative.begin(), relative.end(), "..") != relative.end()) {
    refuse(what + " has \"..\" in its path" + rule);
  }
  std::error_code error;
  Path file = fs::canonical(folder_ / relative, error);
  if (error) refuse(what + " cannot be read in " + folder_.string() + ": " + error.message());
  if (std::mismatch(folder_.begin(), folder_.end(), file.begin(), file.end()).first !=
      folder_.end()) {
    refuse(what + " leads elsewhere through a link" + rule);
  }
  return file;
}

std::string ExternalData::read(const std::map<std::string, std::string>& entries,
                               std::uint64_t bytes) {
  const Path file = locate(entries.contains("location") ? entries.at("location") : "");
  if (const std::uint64_t length = number_of(entries, "length", bytes); length != bytes) {
    refuse("its external length is " + std::to_string(length) + " bytes; its shape needs " +
           std::to_string(bytes));
  }
  std::string content = read_range(file, number_of(entries, "offset", 0), bytes);
  // Tied weights may share their bytes, but a small file must not fill the memory that way.
  constexpr std::uint64_t most_sharing = 16;
  bytes_read_[file] += bytes;
  if (bytes_read_[file] / most_sharing > fs::file_size(file)) {
    refuse("the tensors in " + file.string() + " overlap");
  }
  return content;
}

Paths ExternalData::files() const {
  Paths files;
  for (const auto& entry : bytes_read_) files.push_back(entry.first);
  return files;
}

}  // namespace voxfuse::io::detail::onnx
