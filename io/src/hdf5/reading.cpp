#include "hdf5/reading.hpp"

#include <sys/time.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstring>

#include "common/text.hpp"

namespace voxfuse::io::detail {
namespace {

using SignalAction = struct sigaction;

constexpr int brief_seconds = 3;

std::atomic<const char*> being_read = nullptr;
thread_local bool reads_here = false;
const char* program_name = nullptr;  // null unless the handlers are installed
int exit_status = 0;
std::array<SignalAction, NSIG> earlier_actions{};

void on_signal(int signal) {
  const char* what = being_read.load();
  // Another thread may compute meanwhile. Only the alarm can come to any thread.
  if (what == nullptr || (!reads_here && signal != SIGVTALRM)) {
    sigaction(signal, &earlier_actions[signal], nullptr);
    std::raise(signal);
    return;
  }
  const char* fault = signal == SIGVTALRM ? "loops" : "crashes";
  for (const char* part : {program_name, ": ", what, ": seems damaged; HDF5 ", fault, " on it\n"}) {
    if (write(STDERR_FILENO, part, std::strlen(part)) < 0) break;
  }
  _exit(exit_status);
}

/// Counts processor time, so a slow disk does not set it off. 0 stops it.
void set_alarm(int seconds) {
  itimerval timer{};
  timer.it_value.tv_sec = seconds;
  setitimer(ITIMER_VIRTUAL, &timer, nullptr);
}

}  // namespace

Reading::Reading(const std::string& what, Length length)
    : what_(one_line(what)),
      outer_(being_read.exchange(what_.c_str())),
      is_timed_(length == Length::brief && program_name != nullptr) {
  reads_here = true;
  if (is_timed_) set_alarm(brief_seconds);
}

Reading::~Reading() {
  if (is_timed_) set_alarm(0);
  being_read = outer_;
  reads_here = outer_ != nullptr;
}

void exit_if_reading_breaks(const char* program, int status) {
  program_name = program;
  exit_status = status;
  SignalAction action{};
  action.sa_handler = on_signal;
  for (const int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGABRT, SIGVTALRM}) {
    sigaction(signal, &action, &earlier_actions[signal]);
  }
}

}  // namespace voxfuse::io::detail
