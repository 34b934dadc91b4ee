#include "run/shared_output.hpp"

#include "ranks.hpp"

namespace voxfuse::cli {

SharedOutput::SharedOutput(const Task& task)
    : destination_(task.destination), datasets_(task.outputs) {
  ranks::together([&] {
    if (!ranks::is_first()) return;
    destination_.check(datasets_);
    const auto describe = [&](OutputFile& file) { destination_.describe(file, datasets_); };
    path_ = reserved_.emplace(name(), datasets_, describe).pending().path();
  });
  path_ = ranks::gather(path_.string()).front();
  for (OutputDataset& dataset : datasets_) {
    dataset.offset = std::stoll(ranks::gather(std::to_string(dataset.offset)).front());
  }
  ranks::together([&] {
    std::error_code error;
    const std::uintmax_t bytes = std::filesystem::file_size(path_, error);
    if (error) {
      throw Error(name(),
                  "cannot be written, as all ranks must share its folder: " + error.message());
    }
    check_file_size_limit(name(), static_cast<double>(bytes));
    boxes_ = std::make_unique<BoxOutput>(path_, name(), task.encoding);
  });
}

std::map<std::string, BoxWriter> SharedOutput::writers(const BoxWriter& observer) const {
  std::map<std::string, BoxWriter> all;
  for (const OutputDataset& dataset : datasets_) {
    all[dataset.name] = [this, &dataset, observer](const Box& box, const void* values) {
      boxes_->write(dataset, box, values);
      if (observer) observer(box, values);
    };
  }
  return all;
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
    if (reserved_) destination_.deliver(*reserved_, datasets_);
  });
}

}  // namespace voxfuse::cli
