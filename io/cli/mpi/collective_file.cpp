#include "mpi/collective_file.hpp"

#include <mpi.h>

#include "hdf5/input_file.hpp"
#include "ranks.hpp"

namespace voxfuse::cli {
namespace {

constexpr const char* unwritable = "cannot be written";
/// Bounds a conversion's copy, and keeps each call under the 2 GB that some MPI-IO takes.
constexpr std::int64_t round_elements = std::int64_t{1} << 24;

}  // namespace

CollectiveFile::CollectiveFile(const SharedOutput& output, const Encoding& encoding)
    : name_(output.name()), encoding_(encoding) {
  const QuietHdf5 quiet;
  const Handle access(H5Pcreate(H5P_FILE_ACCESS));
  ranks::together([&] {
    checked(H5Pset_fapl_mpio(access.id(), MPI_COMM_WORLD, MPI_INFO_NULL), name_, unwritable);
    checked(H5Pset_all_coll_metadata_ops(access.id(), true), name_, unwritable);
    output.set_signed(true);
  });
  ranks::together([&] {
    file_ = Handle(
        checked(H5Fopen(output.path().c_str(), H5F_ACC_RDWR, access.id()), name_, unwritable));
  });
  ranks::together([&] { output.set_signed(false); });
}

void CollectiveFile::write(const OutputDataset& dataset, const Box& box, const void* values) const {
  const QuietHdf5 quiet;
  const BoxChunks pieces(box, round_elements);
  const auto rounds = static_cast<std::int64_t>(ranks::largest(static_cast<double>(pieces.size())));
  const Handle type = make_type(dataset.type);
  const Handle transfer(H5Pcreate(H5P_DATASET_XFER));
  Handle target;
  ranks::together([&] {
    const std::string path = with_leading_slash(dataset.name);
    target = Handle(checked(H5Dopen2(file_.id(), path.c_str(), H5P_DEFAULT), name_, unwritable));
    checked(H5Pset_dxpl_mpio(transfer.id(), H5FD_MPIO_COLLECTIVE), name_, unwritable);
  });

  const auto* next = static_cast<const char*>(values);
  std::vector<std::byte> buffer(1);  // HDF5 wants an address even for no values
  for (std::int64_t round = 0; round < rounds; ++round) {
    Handle in_file;
    Handle in_memory;
    const void* stored = buffer.data();
    ranks::together([&] {
      if (round < pieces.size()) {
        const Box piece = with_axes_of(dataset.stored_shape, pieces[round], dataset.shape);
        const std::int64_t count = piece.extents.elements();
        in_file = select_box(target.id(), piece);
        in_memory = memory_space(piece.extents);
        stored = as_stored(next, count, encoding_, dataset.type, buffer);
        next += count * encoding_.bytes;
      } else {
        in_file = Handle(H5Dget_space(target.id()));
        checked(H5Sselect_none(in_file.id()), name_, unwritable);
        in_memory = in_file;
      }
    });
    ranks::together([&] {
      checked(H5Dwrite(target.id(), type.id(), in_memory.id(), in_file.id(), transfer.id(), stored),
              name_, unwritable);
    });
  }
}

void CollectiveFile::close() {
  const QuietHdf5 quiet;
  ranks::together([&] { checked(H5Fclose(file_.release()), name_, unwritable); });
}

}  // namespace voxfuse::cli
