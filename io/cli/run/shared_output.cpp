#include "run/shared_output.hpp"

#include "ranks.hpp"

namespace voxfuse::cli {

SharedOutput::SharedOutput(const std::string& name, const Task& task)
    : name_(name), datasets_(task.outputs) {
  ranks::together([&] {
    if (ranks::is_first())
      path_ = reserved_.emplace(name, datasets_, task.attributes).pending().path();
  });
  path_ = ranks::gather(path_.string()).front();
  for (OutputDataset& dataset : datasets_) {
    dataset.offset = std::stoll(ranks::gather(std::to_string(dataset.offset)).front());
  }
  ranks::together([&] {
    std::error_code error;
    const std::uintmax_t bytes = std::filesystem::file_size(path_, error);
    if (error) {
      throw Error(name_,
                  "cannot be written, as all ranks must share its folder: " + error.message());
    }
    check_file_size_limit(name_, static_cast<double>(bytes));
    boxes_ = std::make_unique<BoxOutput>(path_, name_, task.encoding);
  });
}

void SharedOutput::allocate() const {
  ranks::together([&] {
    if (reserved_) reserved_->pending().allocate();
  });
}

void SharedOutput::set_signed(bool is_signed) const {
  if (reserved_) reserved_->set_signed(is_signed);
}

void SharedOutput::commit() {
  ranks::together([&] {
    boxes_->flush();
    boxes_.reset();
  });
  ranks::together([&] {
    if (reserved_) reserved_->commit();
  });
}

}  // namespace voxfuse::cli
