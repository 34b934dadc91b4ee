// Turns chains and the other nodes into partitions, in the graph's order.
#include "network/partitioning.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include <voxfuse/detail/boxes.hpp>
#include "common/text.hpp"
#include "network/homes.hpp"
#include "tensor/lifting.hpp"

namespace voxfuse::detail {
namespace {

/// The slope of the activation that ends a table's steps, if it is one number.
std::optional<double> slope_after(const Step& last) {
  if (last.kind == StepKind::activation) return 0;
  if (last.kind == StepKind::leaky_relu) return last.slope;
  if (last.kind != StepKind::prelu) return 1;
  const auto* number = std::get_if<double>(&last.by.value());
  return number ? std::optional(*number) : std::nullopt;
}

bool runs_backwards(const Place& place) {
  return std::ranges::any_of(place.spec.strides, [](std::int64_t stride) { return stride < 0; });
}

class Partitioner {
 public:
  Partitioner(const Nodes& nodes, const PartitioningRules& rules)
      : nodes_(nodes),
        rules_(rules),
        fusion_(fuse(nodes, rules.applies_prologue)),
        homes_(choose_homes(nodes, fusion_, rules, partitioning_)),
        places_(nodes.size()) {
    for (const auto& [last, norm] : fusion_.norms) {
      add_table(last, norm);
      norms_of_.emplace(nodes[norm.nodes.front()].sources[0], last);
    }
  }

  Partitioning run() && {
    std::size_t inputs = 0;
    for (int index = 0; index < std::ssize(nodes_); ++index) {
      const Node& node = nodes_[index];
      if (const auto* input = node.as<InputPort>()) {
        places_[index] =
            add_store({.home = Store::Home::input, .port = inputs++}, input->port.spec);
      } else if (fusion_.is_needed[index]) {
        add(index);
      }
      // A norm whose statistics no earlier partition took gets one of its own.
      for (auto [norm, end] = norms_of_.equal_range(index); norm != end; ++norm) {
        Fused fused;
        end_with_statistics(fused, norm->second);
        add_partition(fusion_.norms.at(norm->second).nodes.front(), std::move(fused),
                      places_[index], {});
      }
    }
    return std::move(partitioning_);
  }

 private:
  Place add_store(Store store, const TensorSpec& spec) {
    partitioning_.stores.push_back(std::move(store));
    return {.store = static_cast<int>(partitioning_.stores.size() - 1), .spec = spec};
  }

  template <class Work>
  void add_partition(int node, Work work, const Place& source, const Place& target) {
    partitioning_.partitions.push_back({name_of(nodes_, node), std::move(work), source, target});
  }

  Place target_of(int index) {
    return places_[index] =
               homes_[index] ? homes_[index] : add_inner(partitioning_, rules_, nodes_[index]);
  }

  /// For summaries and merges, whose last axis kernels read as one struct.
  Place dense_target_of(int index) {
    return places_[index] = add_inner(partitioning_, rules_.arithmetic, nodes_[index].shape, false);
  }

  TablePlace new_table(const Shape& shape) {
    const TablePlace table{partitioning_.table_entries, {shape[c_axis]}};
    partitioning_.table_entries += shape[n_axis] * shape[c_axis];
    return table;
  }

  /// The table of a lazy part of a concatenation lies within that of the whole.
  void add_table(int last, const TabledNorm& norm) {
    const std::vector<int>& readers = fusion_.readers[last];
    const auto concat =
        std::ranges::find_if(readers, [&](int reader) { return nodes_[reader].is<Concat>(); });
    TablePlace& table = tables_[last];
    if (norm.is_lazy && concat != readers.end()) {
      const Node& whole = nodes_[*concat];
      if (!tables_.contains(*concat)) tables_[*concat] = new_table(whole.shape);
      table = tables_[*concat];
      table.first += start_of_part(nodes_, whole,
                                   std::ranges::find(whole.sources, last) - whole.sources.begin());
    } else {
      table = new_table(nodes_[last].shape);
    }
    table.rows.slope = slope_after(nodes_[last].get<Step>());
  }

  void add(int index) {
    const Node& node = nodes_[index];
    if (const auto norm = fusion_.norms.find(index); norm != fusion_.norms.end()) {
      places_[index] = places_[nodes_[norm->second.nodes.front()].sources[0]];
    }
    if (const auto chain = fusion_.chains.find(index); chain != fusion_.chains.end()) {
      add_chain(chain->second);
    } else if (const auto* values = node.as<Tensor>()) {
      const std::size_t bytes = dense_bytes(node.shape, rules_.arithmetic);
      places_[index] = add_store({.home = Store::Home::constant, .bytes = bytes, .values = *values},
                                 row_major(rules_.arithmetic, node.shape));
    } else if (node.is<OutputPort>()) {
      copy(index, places_[node.sources[0]], homes_[index]);
    } else if (node.is<Concat>()) {
      for (std::size_t part = 0; part < node.sources.size(); ++part) {
        copy(index, places_[node.sources[part]], part_of(nodes_, node, part, target_of(index)));
      }
    } else if (const auto* summary = node.as<Summary>(); summary && summary->products) {
      add_partition(index, *summary->products, places_[node.sources[0]], dense_target_of(index));
      partitioning_.partitions.back().further_sources = {places_[node.sources[1]]};
    } else if (summary) {
      if (places_[index]) return;  // the chain that made its source took it
      Fused fused;
      end_with_summary(fused, index);
      add_partition(index, std::move(fused), places_[node.sources[0]], {});
    } else if (node.kind().lower) {
      const auto add_pass = [&]<class Work>(Work work) {
        add_partition(index, std::move(work), places_[node.sources[0]],
                      std::is_same_v<Work, Merge> ? dense_target_of(index) : target_of(index));
      };
      std::visit(add_pass, node.kind().lower(node, nodes_[node.sources[0]].shape));
      for (const int source : std::span(node.sources).subspan(1))
        partitioning_.partitions.back().further_sources.push_back(places_[source]);
    } else if (node.kind().view) {
      places_[index] = view(index);
    }
  }

  /// A view takes no pass, unless its strides cannot be expressed or run backwards.
  Place view(int index) {
    const Node& node = nodes_[index];
    const Place source = places_[node.sources[0]];
    const Place& home = homes_[index];
    if (const auto wanted = home ? source_place(nodes_, node, home) : std::nullopt) {
      copy(index, source, *wanted);
      return home;
    }
    if (const std::optional<Place> seen = node.kind().view(node, source)) {
      if (!runs_backwards(*seen)) return *seen;
      const Place target =
          home ? home : add_inner(partitioning_, seen->spec.type, node.shape, rules_.channels_last);
      copy(index, *seen, target);
      return target;
    }
    Place target = add_inner(partitioning_, source.spec.type, source.spec.shape, false);
    copy(index, source, target);
    target.spec = row_major(source.spec.type, node.shape);
    return target;
  }

  void copy(int node, const Place& source, const Place& target) {
    if (source == target) return;
    // A plan copies faster, but knows five axes at most, no integers, and one sample for a team.
    constexpr std::int64_t fewest_voxels = 128;
    const Shape& shape = source.spec.shape;
    if (shape.size() > axis_count || voxel_count(shape) < fewest_voxels || runs_backwards(source) ||
        holds_indices(target)) {
      add_partition(node, Pick{}, source, target);
    } else {
      add_partition(node, Fused{}, source, target);
    }
  }

  [[nodiscard]] bool holds_indices(const Place& place) const {
    return place.in_output && rules_.outputs[partitioning_.stores[place.store].port].holds_indices;
  }

  void add_chain(const Chain& chain) {
    const Chain::Link& first = chain.links.front();
    const int last = chain.links.back().node;
    const bool starts_with_table = first.source == first.node;
    const auto norm = fusion_.norms.find(first.source);
    Fused fused;
    if (tables_.contains(first.source) &&
        (starts_with_table || norm == fusion_.norms.end() || norm->second.is_lazy)) {
      fused.prologue = tables_.at(first.source);
    }
    for (const Chain::Link& link : chain.links) {
      if (const auto* convolution = nodes_[link.node].as<Convolution>()) {
        fused.convolution = *convolution;
      } else if (link.source != link.node) {
        TailAccess::append(fused.tail, step_of(chain, link, fused));
      }
      if (std::ranges::count(chain.links, link.node, &Chain::Link::operand) > 0) {
        fused.tail.save(text(link.node));
      }
    }
    if (const auto reader = norms_of_.find(last); reader != norms_of_.end()) {
      end_with_statistics(fused, reader->second);
      fused.hides_target = fusion_.readers[last].size() == 1;
      norms_of_.erase(reader);
    }
    if (chain.summary >= 0) end_with_summary(fused, chain.summary);
    const bool is_stored = chain.summary < 0 || fusion_.readers[last].size() > 1;
    const Place source = places_[first.source];
    add_partition(starts_with_table ? norm->second.nodes.front() : first.node, std::move(fused),
                  source, is_stored ? target_of(last) : Place{});
  }

  Step step_of(const Chain& chain, const Chain::Link& link, Fused& fused) const {
    Step step = nodes_[link.node].get<Step>();
    if (link.operand < 0) return step;
    const std::string name = text(link.operand);
    if (std::ranges::count(chain.links, link.operand, &Chain::Link::node) > 0) {
      step.by = Saved{name};
      return step;
    }
    const Place& place = places_[link.operand];
    step.by = Input{name, lifted(place.spec, nodes_[link.node].shape.size())};
    if (std::ranges::count(fused.operands, name, &Fused::Operand::name) == 0) {
      fused.operands.push_back({name, place});
    }
    return step;
  }

  void end_with_summary(Fused& fused, int summary) {
    fused.summary = nodes_[summary].get<Summary>();
    fused.summary_target = dense_target_of(summary);
  }

  void end_with_statistics(Fused& fused, int last) {
    for (const int index : fusion_.norms.at(last).nodes) {
      fused.after_norm.push_back(nodes_[index].get<Step>());
    }
    Step norm = fused.after_norm.front();
    norm.norm = {.eps = norm.norm.eps};
    TailAccess::append(fused.tail, std::move(norm));
    fused.statistics = tables_.at(last);
    // The same partials give the moments that a backward pass asks for.
    for (const int reader :
         fusion_.readers[nodes_[fusion_.norms.at(last).nodes.front()].sources[0]]) {
      const auto* const summary = nodes_[reader].as<Summary>();
      if (summary && summary->reducer == Reducer::moments && !places_[reader])
        return end_with_summary(fused, reader);
    }
  }

  const Nodes& nodes_;
  const PartitioningRules& rules_;
  Fusion fusion_;
  Partitioning partitioning_;
  std::vector<Place> homes_;
  std::vector<Place> places_;  ///< of a lazy value, that of the norm's source
  std::map<int, TablePlace> tables_;
  std::multimap<int, int> norms_of_;  ///< the last nodes of a value's tabled norms
};

}  // namespace

Partitioning partition_graph(const Nodes& nodes, const PartitioningRules& rules) {
  return Partitioner(nodes, rules).run();
}

}  // namespace voxfuse::detail
