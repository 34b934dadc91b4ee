// The library's own reader allocates what a header claims, fills a short file with zeros, replaces
// NaN, and may take the values from a neighbour of a similar name. So only its parts are used.
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstring>

#include "common/memory.hpp"
#include "common/text.hpp"
#include "scans/nifti_library.hpp"

namespace voxfuse::cli {
namespace {

template <class T>
void widen_values(const std::byte* stored, std::int64_t count, double* values) {
  for (std::int64_t i = 0; i < count; ++i) {
    T value;
    std::memcpy(&value, stored + i * sizeof(T), sizeof(T));
    values[i] = static_cast<double>(value);
  }
}

struct VoxelType {
  int code;
  const char* name;
  int bytes;
  void (*widen)(const std::byte*, std::int64_t, double*);
};

template <class T>
constexpr VoxelType voxel_type(int code, const char* name) {
  return {code, name, sizeof(T), widen_values<T>};
}

constexpr std::array voxel_types{
    voxel_type<std::uint8_t>(DT_UINT8, "uint8"),    voxel_type<std::int8_t>(DT_INT8, "int8"),
    voxel_type<std::uint16_t>(DT_UINT16, "uint16"), voxel_type<std::int16_t>(DT_INT16, "int16"),
    voxel_type<std::uint32_t>(DT_UINT32, "uint32"), voxel_type<std::int32_t>(DT_INT32, "int32"),
    voxel_type<std::uint64_t>(DT_UINT64, "uint64"), voxel_type<std::int64_t>(DT_INT64, "int64"),
    voxel_type<float>(DT_FLOAT32, "float32"),       voxel_type<double>(DT_FLOAT64, "float64")};

/// What a header says.
struct Contents {
  Shape shape{};
  VoxelType type{};
  bool is_swapped = false;
  double offset = 0;
  double slope = 1;
  double intercept = 0;
  NiftiFrame frame{};

  [[nodiscard]] double end() const { return offset + bytes_of(shape, type.bytes); }
};

template <class Header>
Shape shape_in(const Header& header, const std::string& name) {
  if (header.dim[0] < 1 || header.dim[0] > 7)
    throw Error(name, "declares " + std::to_string(header.dim[0]) + " axes; NIfTI has 1 to 7");
  Shape shape;
  for (auto axis = header.dim[0]; axis > 0; --axis) {
    const std::int64_t extent = header.dim[axis];
    if (extent < 1) throw Error(name, "declares an extent of " + std::to_string(extent));
    if (axis <= 3 || extent > 1) shape.push_back(extent);
  }
  return shape;
}

template <class Header>
Contents contents_of(const char* bytes, int version, const std::string& name) {
  Header header;
  std::memcpy(&header, bytes, sizeof(header));
  Contents contents{.is_swapped = header.sizeof_hdr != sizeof(header),
                    .frame = {.version = version}};
  if (contents.is_swapped) swap_nifti_header(&header, version);
  if (header.magic[1] != '+')
    throw Error(name, "is the header of a pair of files; save the scan as one .nii");
  contents.shape = shape_in(header, name);
  const auto* const type = std::ranges::find(voxel_types, int{header.datatype}, &VoxelType::code);
  if (type == voxel_types.end()) {
    throw Error(name, "has the element type " +
                          std::string(nifti_datatype_string(header.datatype)) +
                          "; it must hold integers, float32 or float64");
  }
  contents.type = *type;
  if (header.bitpix != 0 && header.bitpix != 8 * type->bytes) {
    throw Error(name, "is inconsistent: it declares " + std::string(type->name) + " of " +
                          std::to_string(header.bitpix) + " bits");
  }
  constexpr double least_offset = sizeof(header) + 4;
  contents.offset = header.vox_offset == 0 ? least_offset : static_cast<double>(header.vox_offset);
  if (!is_whole(contents.offset) || contents.offset < sizeof(header))
    throw Error(name, "is inconsistent: its values cannot start at byte " +
                          std::to_string(header.vox_offset));
  if (std::isfinite(header.scl_slope) && header.scl_slope != 0) {
    if (!std::isfinite(header.scl_inter))
      throw Error(name, "is inconsistent: it has a scl_slope, but its scl_inter is no number");
    contents.slope = header.scl_slope;
    contents.intercept = header.scl_inter;
  }
  visit_frame(header, contents.frame, [](auto from, auto& to) {
    // NOLINTNEXTLINE(bugprone-signed-char-misuse): NIfTI-1 keeps small codes in a char
    to = static_cast<std::remove_reference_t<decltype(to)>>(from);
  });
  contents.frame.units = XYZT_TO_SPACE(contents.frame.units);
  return contents;
}

Contents read_header(znzFile file, const std::string& name) {
  std::array<char, sizeof(nifti_2_header)> bytes{};
  const std::size_t length = znzread(bytes.data(), 1, bytes.size(), file);
  if (length > bytes.size()) throw Error(name, "is damaged: it cannot be unpacked");
  if (length < sizeof(nifti_1_header)) throw Error(name, "is too short for a NIfTI header");
  const int version = nifti_header_version(bytes.data(), length);
  if (version == 1) return contents_of<nifti_1_header>(bytes.data(), version, name);
  if (version == 2 && length == bytes.size())
    return contents_of<nifti_2_header>(bytes.data(), version, name);
  throw Error(name,
              version == 2 ? "is too short for a NIfTI header" : "is neither NIfTI-1 nor NIfTI-2");
}

[[noreturn]] void refuse_length(const std::string& name, const Contents& contents,
                                const std::string& has) {
  throw Error(name, "is truncated or inconsistent: " + std::string(contents.type.name) + ' ' +
                        to_string(contents.shape) + " needs " + format_bytes(contents.end()) +
                        ", and " + has);
}

using OpenFile = std::shared_ptr<std::FILE>;

OpenFile owned(std::FILE* file, const std::string& what, const char* problem) {
  if (file == nullptr) throw Error(what, problem + (": " + last_system_error()));
  return {file, [](std::FILE* it) { std::fclose(it); }};
}

/// It reads on to the end, where gzip has its checksum.
OpenFile unpacked(znzFile packed, const Path& file, const Contents& contents, const Path& scratch) {
  constexpr double best_ratio = 1032;  // that deflate can reach
  const std::string name = file.string();
  const auto size = static_cast<double>(std::filesystem::file_size(file));
  if (contents.end() > best_ratio * size)
    refuse_length(name, contents, "no gzip file of " + format_bytes(size) + " holds that");
  const std::string no_room = "cannot be unpacked in " + scratch.string();
  std::string temporary = scratch / ".voxfuse-XXXXXX";
  OpenFile plain =
      owned(fdopen(mkostemp(temporary.data(), O_CLOEXEC), "w+"), name, no_room.c_str());
  unlink(temporary.c_str());
  std::vector<char> buffer(1 << 20);
  double length = 0;
  znzrewind(packed);
  while (const std::size_t count = znzread(buffer.data(), 1, buffer.size(), packed)) {
    if (count > buffer.size())
      throw Error(name, "is damaged: it cannot be unpacked, or its checksum differs");
    if (length < contents.end() && std::fwrite(buffer.data(), 1, count, plain.get()) != count)
      throw Error(name, no_room + ": " + last_system_error());
    length += static_cast<double>(count);
  }
  if (length < contents.end())
    refuse_length(name, contents, "it unpacks to " + format_bytes(length));
  if (std::fflush(plain.get()) != 0) throw Error(name, no_room + ": " + last_system_error());
  return plain;
}

void read_values(const OpenFile& file, const Contents& contents, const std::string& name,
                 const Box& box, double* values) {
  const int bytes = contents.type.bytes;
  std::vector<std::byte> stored(box.extents.elements() * bytes);
  for_each_run(all_of(contents.shape), box, [&](const BoxRun& run) {
    const auto offset = static_cast<off_t>(contents.offset) + run.in_whole * bytes;
    if (pread(fileno(file.get()), &stored[run.in_part * bytes], run.count * bytes, offset) !=
        run.count * bytes)
      throw Error(name, "cannot be read to its end; it may have changed meanwhile");
  });
  const std::int64_t count = box.extents.elements();
  if (contents.is_swapped && bytes > 1) nifti_swap_Nbytes(count, bytes, stored.data());
  contents.type.widen(stored.data(), count, values);
  if (contents.slope == 1 && contents.intercept == 0) return;
  for (double& value : std::span(values, count))
    value = value * contents.slope + contents.intercept;
}

Frame frame_of(const NiftiFrame& nifti) {
  const int units = nifti.units;
  const double millimetres =
      units == NIFTI_UNITS_METER ? 1e3 : (units == NIFTI_UNITS_MICRON ? 1e-3 : 1);
  Frame frame{.nifti = nifti};
  for (const double spacing : {nifti.pixdim[3], nifti.pixdim[2], nifti.pixdim[1]})
    frame.element_size_um.push_back(1e3 * millimetres * std::abs(spacing));
  if (nifti.sform_code <= 0 && nifti.qform_code <= 0) return frame;
  const auto& [b, c, d, x, y, z] = nifti.qform;
  const nifti_dmat44 from_qform = nifti_quatern_to_dmat44(
      b, c, d, x, y, z, nifti.pixdim[1], nifti.pixdim[2], nifti.pixdim[3], nifti.pixdim[0]);
  Affine affine{};
  for (std::size_t i = 0; i < nifti.sform.size(); ++i)
    affine[i] = millimetres * (nifti.sform_code > 0 ? nifti.sform[i] : from_qform.m[i / 4][i % 4]);
  affine.back() = 1;
  frame.affine = affine;
  return frame;
}

}  // namespace

void check_has_nifti(const Path& /*file*/) {}

std::pair<Dataset, Frame> open_nifti(const Path& file, const Path& scratch) {
  const std::string name = file.string();
  check_readable(file);
  if (!std::filesystem::is_regular_file(file)) throw Error(name, "is not a regular file");
  nifti_set_debug_level(0);
  OpenFile plain = owned(std::fopen(name.c_str(), "rbe"), name, unreadable);
  const ZnzFile stream(znzopen(name.c_str(), "rb", 1));  // which takes plain files too
  if (!stream) throw Error(name, unreadable + (": " + last_system_error()));
  const Contents contents = read_header(stream.get(), name);
  constexpr int gzip_mark = 0x1f;
  const auto size = static_cast<double>(std::filesystem::file_size(file));
  if (std::fgetc(plain.get()) == gzip_mark) {
    plain = unpacked(stream.get(), file, contents, scratch);
  } else if (size < contents.end()) {
    refuse_length(name, contents, "the file has " + format_bytes(size));
  }
  const auto read = [=](const Box& box, double* values) {
    read_values(plain, contents, name, box, values);
    return std::int64_t{0};
  };
  return {Dataset(name, contents.shape, contents.type.name, {file}, read),
          frame_of(contents.frame)};
}

}  // namespace voxfuse::cli
