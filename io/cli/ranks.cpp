#include "ranks.hpp"

#include <algorithm>
#include <cstring>
#include <new>
#include <numeric>

namespace voxfuse::cli::ranks {
namespace {

// The first byte of what a rank sends.
constexpr char is_well = '+';
constexpr char has_failed = '!';

std::vector<std::string> exchange_or_fail(char state, const std::string& text) {
  std::vector<std::string> texts = exchange(state + text);
  for (std::size_t rank = 0; rank < texts.size(); ++rank) {
    const bool failed = texts[rank].starts_with(has_failed);
    texts[rank].erase(0, 1);
    if (!failed) continue;
    throw Failure(texts[rank] + (rank == 0 ? "" : " (on rank " + std::to_string(rank) + ')'));
  }
  return texts;
}

}  // namespace

std::vector<std::string> gather(const std::string& text) { return exchange_or_fail(is_well, text); }

std::vector<double> gather(double number) {
  std::string bytes(sizeof number, '\0');
  std::memcpy(bytes.data(), &number, sizeof number);
  std::vector<double> numbers;
  for (const std::string& other : gather(bytes)) {
    std::memcpy(&numbers.emplace_back(), other.data(), std::min(other.size(), sizeof number));
  }
  return numbers;
}

double largest(double number) { return std::ranges::max(gather(number)); }

double sum(double number) {
  const std::vector<double> numbers = gather(number);
  return std::accumulate(numbers.begin(), numbers.end(), 0.0);
}

void agree() { exchange_or_fail(is_well, {}); }

void together(const std::function<void()>& work) {
  try {
    work();
  } catch (const Failure&) {
    throw;
  } catch (const std::bad_alloc&) {
    exchange_or_fail(has_failed, "out of memory");
  } catch (const std::exception& error) {
    exchange_or_fail(has_failed, error.what());
  }
  agree();
}

}  // namespace voxfuse::cli::ranks
