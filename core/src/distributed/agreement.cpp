#include "distributed/agreement.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <stdexcept>
#include <voxfuse/error.hpp>

#include "common/text.hpp"
#include "graph/node.hpp"

namespace voxfuse::detail {
namespace {

constexpr char end_of_argument = '\0';
constexpr char end_of_shortage = '\1';  ///< in its place

/// The argument, which only an Error has, and the problem. It is empty if there is no failure.
std::string failure_report(const std::exception_ptr& failure) {
  if (!failure) return {};
  try {
    std::rethrow_exception(failure);
  } catch (const Error& error) {
    const char end = dynamic_cast<const OutOfMemory*>(&error) ? end_of_shortage : end_of_argument;
    return text(error.argument(), end, error.problem());
  } catch (const std::exception& error) {
    return text(end_of_argument, error.what());
  } catch (...) {
    return text(end_of_argument, "an exception of an unknown type");
  }
}

/// FNV-1a, which unlike std::hash is the same in every process.
std::uint32_t digest_of(const Nodes& nodes) {
  std::uint32_t digest = 2166136261U;
  for (const Node& node : nodes) {
    for (const char letter : outline_of(node))
      digest = (digest ^ static_cast<std::uint8_t>(letter)) * 16777619U;
  }
  return digest;
}

}  // namespace

void check_same(Peers& peers, const char* argument, const std::string& own) {
  const auto all = gather_lists(peers, std::vector<char>(own.begin(), own.end()));
  for (std::size_t rank = 1; rank < all.size(); ++rank) {
    if (all[rank] == all[0]) continue;
    throw Error(argument, text("must be the same on all ranks, but rank 0 has ", joined(all[0], ""),
                               " and rank ", rank, " has ", joined(all[rank], "")));
  }
}

void check_same_graph(Peers& peers, const Graph& graph, Math math) {
  std::vector<std::string> ports;
  for (const std::vector<Graph::Port>& list : {graph.inputs(), graph.outputs()}) {
    for (const Graph::Port& port : list)
      ports.push_back(text('"', port.name, "\" ", to_string(port.spec.type), ' ', port.spec.shape));
  }
  const Nodes& nodes = nodes_of(graph);
  check_same(peers, "graph", joined(ports));
  check_same(peers, "graph", text(nodes.size(), " nodes with the digest ", digest_of(nodes)));
  check_same(peers, "math", std::string(to_string(math)));
}

void agree(Peers& peers, const std::exception_ptr& failure) {
  const std::string own = failure_report(failure);
  const auto reports = gather_lists(peers, std::vector<char>(own.begin(), own.end()));
  const auto first =
      std::ranges::find_if(reports, [](const auto& report) { return !report.empty(); });
  if (first == reports.end()) return;
  if (std::ranges::count(reports, *first) == peers.size()) std::rethrow_exception(failure);
  const auto middle =
      std::ranges::find_first_of(*first, std::array{end_of_argument, end_of_shortage});
  const std::string argument(first->begin(), middle);
  const std::string problem =
      text(std::string(middle + 1, first->end()), " (on rank ", first - reports.begin(), ')');
  if (*middle == end_of_shortage) throw OutOfMemory(argument, problem);
  if (argument.empty()) throw std::runtime_error(problem);
  throw Error(argument, problem);
}

}  // namespace voxfuse::detail
