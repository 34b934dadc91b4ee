// A thread that runs tasks in the order in which it is given them.
#pragma once

#include <condition_variable>
#include <cstddef>
#include <deque>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <voxfuse/detail/stopwatch.hpp>

namespace voxfuse::detail {

/// After a task has thrown, it runs no other.
class Worker {
 public:
  Worker();
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  ~Worker();

  void submit(std::function<void()> task);
  /// Until at most so many tasks are unfinished. Rethrows what one has thrown.
  void wait(std::size_t unfinished = 0);
  /// Drops the tasks that have not begun, and waits for the one that has.
  void cancel();
  [[nodiscard]] double busy_seconds();

 private:
  void work();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> waiting_;
  bool is_busy_ = false;
  bool must_end_ = false;
  std::exception_ptr error_;
  double busy_seconds_ = 0;
  std::thread thread_;
};

}  // namespace voxfuse::detail
