#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "common/memory.hpp"
#include "common/pending_file.hpp"
#include "scans/nifti_library.hpp"

namespace voxfuse::cli {
namespace {

int code_of(StoredType type) {
  constexpr std::array codes{DT_UNKNOWN, DT_FLOAT32, DT_FLOAT64, DT_UINT8,  DT_INT8,  DT_UINT8,
                             DT_INT16,   DT_UINT16,  DT_INT32,   DT_UINT32, DT_INT64, DT_UINT64};
  return codes.at(static_cast<std::size_t>(type));
}

/// From what an HDF5 file says.
NiftiFrame as_nifti(const Frame& frame) {
  NiftiFrame nifti;
  const std::size_t known = std::min<std::size_t>(frame.element_size_um.size(), 3);
  for (std::size_t axis = 0; axis < known; ++axis)
    nifti.pixdim[axis + 1] =
        frame.element_size_um.rbegin()[static_cast<std::ptrdiff_t>(axis)] / 1e3;
  if (known > 0 || frame.affine) nifti.units = NIFTI_UNITS_MM;
  if (!frame.affine) return nifti;
  nifti.sform_code = NIFTI_XFORM_SCANNER_ANAT;
  std::copy_n(frame.affine->begin(), nifti.sform.size(), nifti.sform.begin());
  for (std::size_t axis = 0; axis < 3; ++axis)
    nifti.pixdim[axis + 1] =
        std::hypot(nifti.sform[axis], nifti.sform[4 + axis], nifti.sform[8 + axis]);
  return nifti;
}

/// With the four bytes that say that no extension follows.
template <class Header>
std::vector<std::byte> header_bytes(Header* made, const NiftiFrame& frame) {
  const std::unique_ptr<Header, void (*)(void*)> header(made, std::free);
  if (!header) throw std::bad_alloc();
  visit_frame(*header, frame, [](auto& to, auto from) {
    to = static_cast<std::remove_reference_t<decltype(to)>>(from);
  });
  std::replace(std::begin(header->dim), std::end(header->dim), 0, 1);
  header->scl_slope = 1;
  header->vox_offset = sizeof(Header) + 4;
  const auto bytes = std::as_bytes(std::span(header.get(), 1));
  std::vector<std::byte> all(bytes.begin(), bytes.end());
  all.resize(sizeof(Header) + 4);
  return all;
}

}  // namespace

void write_nifti(const Path& file, const Shape& shape, StoredType type, const Frame& frame,
                 const ByteSource& values) {
  const std::string name = file.string();
  std::array<std::int64_t, 8> extents{static_cast<std::int64_t>(shape.size())};
  std::reverse_copy(shape.begin(), shape.end(), extents.begin() + 1);
  const NiftiFrame placed = frame.nifti.value_or(as_nifti(frame));
  const std::vector<std::byte> header =
      placed.version == 1 && std::ranges::max(shape) <= INT16_MAX
          ? header_bytes(nifti_make_new_n1_header(extents.data(), code_of(type)), placed)
          : header_bytes(nifti_make_new_n2_header(extents.data(), code_of(type)), placed);

  PendingFile pending(file);
  const bool packs = suffix_of(file) == ".gz";
  if (!packs) pending.check_room(bytes_of(shape, size_of(type)));
  const auto check = [&](bool is_well) {
    if (!is_well) throw Error(name, "cannot be written: " + last_system_error());
  };
  // The fastest level, as in nibabel.
  ZnzFile stream(znzopen(pending.path().c_str(), packs ? "wb1" : "wb", packs ? 1 : 0));
  check(stream != nullptr);
  const auto write = [&](std::span<const std::byte> bytes) {
    check(znzwrite(bytes.data(), 1, bytes.size(), stream.get()) == bytes.size());
  };
  write(header);
  values(write);
  znzFile closing = stream.release();
  check(znzclose(closing) == 0);
  pending.commit();
}

}  // namespace voxfuse::cli
