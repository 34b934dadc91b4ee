// The processes that an MPI launcher started together. Without one, this process is the only rank.
//
// Every call that waits for the others also spreads any rank's failure, and then throws on all of
// them. So one such call must come before each collective call of MPI or HDF5.
#pragma once

#include <functional>
#include <stdexcept>
#include <string>
#include <vector>

namespace voxfuse::cli::ranks {

// These four are in mpi/world.cpp, or else in mpi/without_mpi.cpp.

/// Joins the other ranks, if a launcher started any, until `leave`.
void join();
void leave();
struct Place {
  int rank = 0;
  int count = 1;
};
[[nodiscard]] Place place();
/// Each rank's bytes, in the order of the ranks.
[[nodiscard]] std::vector<std::string> exchange(const std::string& bytes);

[[nodiscard]] inline bool is_first() { return place().rank == 0; }
[[nodiscard]] inline bool is_alone() { return place().count == 1; }

/// The first failure of any rank, which all of them throw.
class Failure : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// What each rank gives, in the order of the ranks.
[[nodiscard]] std::vector<std::string> gather(const std::string& text);
[[nodiscard]] std::vector<double> gather(double number);
[[nodiscard]] double largest(double number);
[[nodiscard]] double sum(double number);

/// Waits until no rank has failed so far.
void agree();
/// Whatever `work` throws becomes a `Failure`.
void together(const std::function<void()>& work);

/// So that a file on which HDF5 crashes ends the run with one message.
template <class Work>
auto first_then_others(const Work& work) {
  if (!is_first()) agree();
  auto result = work();
  if (is_first()) agree();
  return result;
}

}  // namespace voxfuse::cli::ranks
