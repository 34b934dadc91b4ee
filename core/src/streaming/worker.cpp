#include "streaming/worker.hpp"

#include <string>
#include <system_error>
#include <utility>
#include <voxfuse/detail/peers.hpp>
#include <voxfuse/error.hpp>

namespace voxfuse::detail {

Worker::Worker() {
  try {
    thread_ = std::thread([this] { work(); });
  } catch (const std::system_error& error) {
    throw Error("memory", std::string("is too short for another thread, or no more may start: ") +
                              error.what());
  }
}

Worker::~Worker() {
  {
    const std::scoped_lock lock(mutex_);
    must_end_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

void Worker::submit(std::function<void()> task) {
  {
    const std::scoped_lock lock(mutex_);
    waiting_.push_back(std::move(task));
  }
  changed_.notify_all();
}

void Worker::wait(std::size_t unfinished) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return error_ || waiting_.size() + (is_busy_ ? 1 : 0) <= unfinished; });
  if (error_) std::rethrow_exception(error_);
}

void Worker::cancel() {
  std::unique_lock lock(mutex_);
  waiting_.clear();
  changed_.wait(lock, [&] { return !is_busy_; });
}

double Worker::busy_seconds() {
  const std::scoped_lock lock(mutex_);
  return busy_seconds_;
}

void Worker::work() {
  std::unique_lock lock(mutex_);
  while (!error_) {
    changed_.wait(lock, [&] { return must_end_ || !waiting_.empty(); });
    if (must_end_) return;
    const std::function<void()> task = std::move(waiting_.front());
    waiting_.pop_front();
    is_busy_ = true;
    lock.unlock();
    const Stopwatch watch;
    std::exception_ptr error;
    attempt(error, task);
    lock.lock();
    error_ = std::move(error);
    busy_seconds_ += watch.seconds();
    is_busy_ = false;
    changed_.notify_all();
  }
}

}  // namespace voxfuse::detail
