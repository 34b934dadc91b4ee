// Peers on MPI, and the rest of what needs a communicator.
#include <mpi.h>

#include <algorithm>
#include <cstdint>
#include <vector>
#include <voxfuse/detail/peers.hpp>
#include <voxfuse/error.hpp>
#include <voxfuse/mpi/network.hpp>

namespace voxfuse::detail {
namespace {

/// MPI counts in an int, so longer messages go in parts.
constexpr std::size_t longest_message = std::size_t{1} << 30U;

bool mpi_has_ended() {
  int ended = 0;
  MPI_Finalized(&ended);
  return ended != 0;
}

void check_communicator(MPI_Comm communicator) {
  int started = 0;
  MPI_Initialized(&started);
  if (started == 0 || mpi_has_ended()) {
    throw Error("communicator", "can be used only between MPI_Init and MPI_Finalize");
  }
  if (communicator == MPI_COMM_NULL) throw Error("communicator", "is MPI_COMM_NULL");
  int joins_two_groups = 0;
  MPI_Comm_test_inter(communicator, &joins_two_groups);
  if (joins_two_groups != 0) throw Error("communicator", "must not be an intercommunicator");
}

class MpiPeers final : public Peers {
 public:
  explicit MpiPeers(MPI_Comm communicator) {
    check_communicator(communicator);
    if (MPI_Comm_dup(communicator, &communicator_) != MPI_SUCCESS) {
      throw Error("communicator", "could not be duplicated");
    }
    // After a failed transfer the ranks could not even agree on the error.
    MPI_Comm_set_errhandler(communicator_, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_rank(communicator_, &rank_);
    MPI_Comm_size(communicator_, &size_);
  }
  MpiPeers(const MpiPeers&) = delete;
  MpiPeers& operator=(const MpiPeers&) = delete;
  ~MpiPeers() override {
    if (!mpi_has_ended()) MPI_Comm_free(&communicator_);
  }

  void choose_buffers(const char* space) {
    on_all_ranks(*this, [&] { takes_device_memory_ = mpi_takes_memory_of(space); });
  }

  [[nodiscard]] int rank() const override { return rank_; }
  [[nodiscard]] int size() const override { return size_; }
  [[nodiscard]] bool takes_device_memory() const override { return takes_device_memory_; }

  /// Each round takes as many bytes from each rank as keep their sum within an int.
  std::vector<std::vector<std::byte>> gather(std::span<const std::byte> own) override {
    const std::uint64_t own_size = own.size();
    std::vector<std::uint64_t> sizes(size_);
    MPI_Allgather(&own_size, 1, MPI_UINT64_T, sizes.data(), 1, MPI_UINT64_T, communicator_);
    const std::uint64_t share = longest_message / size_;
    std::vector<std::vector<std::byte>> all(size_);
    std::vector<int> counts(size_);
    std::vector<int> starts(size_ + 1);
    while (true) {
      for (int rank = 0; rank < size_; ++rank) {
        counts[rank] = static_cast<int>(std::min(sizes[rank] - all[rank].size(), share));
        starts[rank + 1] = starts[rank] + counts[rank];
      }
      if (starts.back() == 0) return all;
      std::vector<std::byte> round(starts.back());
      MPI_Allgatherv(own.data() + all[rank_].size(), counts[rank_], MPI_BYTE, round.data(),
                     counts.data(), starts.data(), MPI_BYTE, communicator_);
      for (int rank = 0; rank < size_; ++rank) {
        all[rank].insert(all[rank].end(), round.begin() + starts[rank],
                         round.begin() + starts[rank + 1]);
      }
    }
  }

  void start_exchange(std::span<const Message> sends, std::span<const Message> receives) override {
    post(MPI_Irecv, receives);
    post(MPI_Isend, sends);
  }

  void poll() override {
    int done = 0;
    MPI_Testall(static_cast<int>(requests_.size()), requests_.data(), &done, MPI_STATUSES_IGNORE);
  }

  void finish_exchange() override {
    MPI_Waitall(static_cast<int>(requests_.size()), requests_.data(), MPI_STATUSES_IGNORE);
    requests_.clear();
  }

  void raise_alarm() override {
    for (int rank = 0; rank < size_; ++rank)
      MPI_Isend(nullptr, 0, MPI_BYTE, rank, alarm_tag, communicator_, &alarms_.emplace_back());
  }

  [[nodiscard]] bool hears_alarm() override {
    int has_come = 0;
    MPI_Iprobe(MPI_ANY_SOURCE, alarm_tag, communicator_, &has_come, MPI_STATUS_IGNORE);
    return has_come != 0;
  }

  void clear_alarms() override {
    int raised = static_cast<int>(alarms_.size()) / size_;
    MPI_Allreduce(MPI_IN_PLACE, &raised, 1, MPI_INT, MPI_SUM, communicator_);
    for (; raised > 0; --raised)
      MPI_Recv(nullptr, 0, MPI_BYTE, MPI_ANY_SOURCE, alarm_tag, communicator_, MPI_STATUS_IGNORE);
    MPI_Waitall(static_cast<int>(alarms_.size()), alarms_.data(), MPI_STATUSES_IGNORE);
    alarms_.clear();
  }

 private:
  static constexpr int alarm_tag = 1;

  template <class Start>
  void post(Start start, std::span<const Message> messages) {
    for (const Message& message : messages) {
      for (std::size_t done = 0; done < message.bytes.size(); done += longest_message) {
        const auto count = static_cast<int>(std::min(message.bytes.size() - done, longest_message));
        start(message.bytes.data() + done, count, MPI_BYTE, message.rank, 0, communicator_,
              &requests_.emplace_back());
      }
    }
  }

  MPI_Comm communicator_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 0;
  bool takes_device_memory_ = false;
  std::vector<MPI_Request> requests_;
  std::vector<MPI_Request> alarms_;
};

}  // namespace

std::shared_ptr<Peers> make_peers(MPI_Comm communicator, const char* space) {
  auto peers = std::make_shared<MpiPeers>(communicator);
  peers->choose_buffers(space);
  return peers;
}

}  // namespace voxfuse::detail

namespace voxfuse::mpi {

Box even_block(MPI_Comm communicator, const Graph& graph) {
  detail::check_communicator(communicator);
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(communicator, &rank);
  MPI_Comm_size(communicator, &ranks);
  return detail::even_block_of(graph, rank, ranks);
}

}  // namespace voxfuse::mpi
