#include "blocks/agreement.hpp"

#include <algorithm>
#include <stdexcept>
#include <string>
#include <voxfuse/error.hpp>

#include "text.hpp"

namespace voxfuse::detail {
namespace {

constexpr char end_of_argument = '\0';

/// The argument, which only an Error has, and the problem. It is empty if there is no failure.
std::string failure_report(const std::exception_ptr& failure) {
  if (!failure) return {};
  try {
    std::rethrow_exception(failure);
  } catch (const Error& error) {
    return text(error.argument(), end_of_argument, error.what() + error.argument().size() + 2);
  } catch (const std::exception& error) {
    return text(end_of_argument, error.what());
  } catch (...) {
    return text(end_of_argument, "an exception of an unknown type");
  }
}

}  // namespace

void agree(Peers& peers, const std::exception_ptr& failure) {
  const std::string own = failure_report(failure);
  const auto reports = gather_lists(peers, std::vector<char>(own.begin(), own.end()));
  const auto first =
      std::ranges::find_if(reports, [](const auto& report) { return !report.empty(); });
  if (first == reports.end()) return;
  if (std::ranges::count(reports, *first) == peers.size()) std::rethrow_exception(failure);
  const auto middle = std::ranges::find(*first, end_of_argument);
  const std::string argument(first->begin(), middle);
  const std::string problem =
      text(std::string(middle + 1, first->end()), " (on rank ", first - reports.begin(), ')');
  if (argument.empty()) throw std::runtime_error(problem);
  throw Error(argument, problem);
}

}  // namespace voxfuse::detail
