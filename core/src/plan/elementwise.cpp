#include "plan/pass_tiling.hpp"

#include <algorithm>
#include <numeric>
#include <span>

namespace voxfuse::detail {
namespace {

/// The rows of the target, or else of the source, which every other tensor must have too.
class Rows {
 public:
  Rows(const MapArguments& map, ElementType type)
      : tiling_(map.tiling),
        target_(map.program.store.data ? map.program.store : map.source),
        native_bytes_(size_of(type)) {
    allows_gaps_ = tiling_.channels % 4 == 0 && tiling_.boxes.cells.w > 1 && target_.c == 1 &&
                   phase_of(target_) == 0 && (tiling_.samples == 1 || target_.n % 4 == 0);
    if (target_.c == 1 && (has_voxels_apart(target_, tiling_.channels) || has_gaps(target_)))
      period_ = tiling_.channels;
  }

  [[nodiscard]] int period() const { return period_; }
  [[nodiscard]] int per_sample() const { return tiling_.channels / period_; }
  [[nodiscard]] std::int64_t length() const { return tiling_.boxes.cells.volume() * period_; }

  [[nodiscard]] int phase_of(const TensorRef& tensor) const {
    const std::size_t bytes = tensor.storage == Storage::native ? native_bytes_ : sizeof(Float16);
    return static_cast<int>(reinterpret_cast<std::uintptr_t>(tensor.data) / bytes % 4);
  }

  [[nodiscard]] bool has_gaps(const TensorRef& tensor) const {
    return allows_gaps_ && tensor.c == 1 && tensor.w > tiling_.channels && tensor.w % 4 == 0 &&
           has_voxels_apart(tensor, tensor.w);
  }

  /// Without gaps.
  [[nodiscard]] bool lie_in(const TensorRef& tensor) const {
    return has_voxels_apart(tensor, period_) && (period_ == 1 || tensor.c == 1);
  }

  /// Whether each row starts as far from an aligned address in both tensors.
  [[nodiscard]] bool start_alike(const TensorRef& a, const TensorRef& b) const {
    return phase_of(a) == phase_of(b) && (tiling_.samples == 1 || (a.n - b.n) % 4 == 0) &&
           (per_sample() == 1 || (a.c - b.c) % 4 == 0);
  }

  [[nodiscard]] bool match(const TensorRef& tensor) const {
    return (lie_in(tensor) || (period_ > 1 && has_gaps(tensor))) && start_alike(tensor, target_);
  }

  [[nodiscard]] bool have_edges() const { return length() % 4 != 0 || !start_alike(target_, {}); }

 private:
  [[nodiscard]] bool has_voxels_apart(const TensorRef& tensor, std::int64_t unit) const {
    const Index3 voxels = tiling_.boxes.cells;
    return (voxels.w == 1 || tensor.w == unit) && (voxels.h == 1 || tensor.h == unit * voxels.w) &&
           (voxels.d == 1 || tensor.d == unit * voxels.w * voxels.h);
  }

  const MapTiling& tiling_;
  const TensorRef& target_;
  std::size_t native_bytes_;
  bool allows_gaps_ = false;
  int period_ = 1;
};

bool is_by_channel(const Instruction& instruction) {
  const TensorRef& operand = instruction.operand;
  return operand.data != nullptr && operand.storage == Storage::native &&
         !operand.varies_by_voxel();
}

bool suits_rows(const Instruction& instruction, const Rows& rows, bool has_vectors) {
  const Op op = instruction.op;
  if (op == Op::standardise || op == Op::scaled_exp) return !instruction.operand.varies_by_voxel();
  if (op == Op::add || op == Op::subtract || op == Op::multiply) {
    return instruction.operand.varies_by_voxel() ? rows.match(instruction.operand)
                                                 : !has_vectors && is_by_channel(instruction);
  }
  if (op == Op::gate)
    return instruction.operand.varies_by_voxel() && rows.match(instruction.operand);
  if (op == Op::prelu) return is_by_channel(instruction);
  return suits_registers(op) || op == Op::function || op == Op::rare_function;
}

}  // namespace

std::optional<ElementwiseArguments> as_elementwise(const MapArguments& map, ElementType type,
                                                   const Device& device) {
  // Roughly the fewest threads that saturate the device's bandwidth.
  const int threads = device.reaches(MemoryKind::host) ? 1 : device.facts().in_all(256);
  const Program& program = map.program;
  // A CPU's vectors do these two as well in slices.
  const bool has_vectors = device.is_cpu() && type == ElementType::float32;
  const bool sums = program.across == Across::voxels && program.reducer == Reducer::sum &&
                    map.parts == 1 && !has_vectors;
  if (program.pooling.target.data ||
      (!sums && (!program.store.data || program.across != Across::nothing))) {
    return std::nullopt;
  }
  const Rows rows(map, type);
  const std::span steps(program.instructions, program.steps);
  if ((program.store.data && !rows.match(program.store)) ||
      !(map.parts > 1 ? rows.lie_in(map.source) : rows.match(map.source)) ||
      !std::ranges::all_of(steps, [&](const Instruction& step) {
        return suits_rows(step, rows, has_vectors) && !(sums && is_rare(step.op));
      })) {
    return std::nullopt;
  }
  constexpr int longest_period = 1 << 20;  // keeps the positions in a row within an int
  const std::int64_t quads = std::max<std::int64_t>(rows.length() / 4, 1);
  const std::int64_t row_count = std::int64_t{map.tiling.samples} * rows.per_sample();
  if (quads > max_extent || rows.period() > longest_period) return std::nullopt;

  const int slots = map.parts > 1 ? 1 : elementwise_slots(static_cast<int>(size_of(type)));
  const auto depth =
      static_cast<int>(std::clamp<std::int64_t>(quads * row_count / threads, 1, slots));
  // Neighbouring threads cover whole sectors, and each meets the same channels again.
  const int unit = std::lcm(rows.period() / std::gcd(rows.period(), 4), 4);
  const std::int64_t parts_of_row = divide_up(quads, ElementwiseTiling::team_items * depth);
  std::int64_t spacing = round_up(divide_up(quads, parts_of_row * depth), unit);
  if (sums) {
    if (rows.have_edges() || unit > ElementwiseTiling::team_items) return std::nullopt;
    spacing = std::min<std::int64_t>(spacing, ElementwiseTiling::team_items / unit * unit);
  }
  const std::int64_t quad_items = divide_up(quads, spacing * depth) * spacing;
  const std::int64_t row_items = quad_items + (rows.have_edges() ? 2 : 0);
  const std::int64_t items = row_items * row_count;
  if (items > INT32_MAX) return std::nullopt;
  const bool has_gaps = rows.has_gaps(program.store) || rows.has_gaps(map.source) ||
                        std::ranges::any_of(steps, [&](const Instruction& step) {
                          return rows.has_gaps(step.operand);
                        });
  ElementwiseTiling tiling{
      .length = rows.length(),
      .rows = Divider(rows.per_sample()),
      .period = Divider(rows.period()),
      .spacing = Divider(static_cast<int>(spacing)),
      .spacing_voxels = has_gaps ? static_cast<int>(4 * spacing / rows.period()) : 0,
      .depth = depth,
      .row_items = Divider(static_cast<int>(row_items)),
      .quad_items = static_cast<int>(quad_items),
      .phase = rows.phase_of(program.store),
      .items = static_cast<int>(items),
      .teams = static_cast<int>(divide_up(items, ElementwiseTiling::team_items))};
  if (!sums) return ElementwiseArguments{tiling, map.source, map.parts, program};

  constexpr int team_chunks = 4;  // pay for joining the threads' sums
  const auto chunks = static_cast<int>(quad_items / spacing);
  const auto partials = static_cast<int>(map.tiling.boxes.slice_count());
  const int row_teams = std::min(divide_up(chunks, team_chunks), partials);
  // With too few teams, a map pass is faster.
  const bool fills_device = row_teams * row_count * ElementwiseTiling::team_items >= threads / 2;
  if (chunks > (fills_device ? 4 : 1) * team_chunks * row_teams) return std::nullopt;
  tiling.teams = static_cast<int>(row_teams * row_count);
  return ElementwiseArguments{
      tiling, map.source, 1, program, {Divider(row_teams), chunks, partials}};
}

}  // namespace voxfuse::detail
