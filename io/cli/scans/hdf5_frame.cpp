#include "scans/hdf5_frame.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>

#include "hdf5/attributes.hpp"
#include "hdf5/input_file.hpp"
#include "hdf5/reading.hpp"

namespace voxfuse::cli {
namespace {

constexpr const char* dimension_list = "DIMENSION_LIST";
constexpr const char* reference_list = "REFERENCE_LIST";
constexpr const char* no_frame = "cannot get the input's coordinates";

/// Empty unless it holds so many finite numbers. A frame never stops a run.
std::vector<double> finite_numbers(const io::detail::Attributes& attributes, const char* name,
                                   std::size_t least, std::size_t most) {
  if (!attributes.has(name) || !holds_numbers(attributes.type(name).id())) return {};
  std::vector<double> numbers = attributes.numbers(name);
  const bool suits =
      numbers.size() >= least && numbers.size() <= most &&
      std::ranges::all_of(numbers, [](double number) { return std::isfinite(number); });
  return suits ? numbers : std::vector<double>();
}

/// Empty unless each of these axes has a scale.
std::vector<Coordinate> read_coordinates(const Dataset& dataset,
                                         const std::vector<std::size_t>& axes) {
  const Reading reading(dataset.name(), Reading::Length::brief);
  const Handle attribute(H5Aopen(dataset.id(), dimension_list, H5P_DEFAULT));
  const Handle space(H5Aget_space(attribute.id()));
  const Handle type(H5Tvlen_create(H5T_STD_REF_OBJ));
  std::vector<hvl_t> lists(dataset.stored_shape().size());
  if (H5Sget_simple_extent_npoints(space.id()) != std::ssize(lists) ||
      H5Aread(attribute.id(), type.id(), lists.data()) < 0) {
    return {};
  }
  std::vector<Coordinate> coordinates;
  for (const std::size_t axis : axes) {
    if (lists[axis].len == 0) break;
    const Handle scale(H5Rdereference2(dataset.id(), H5P_DEFAULT, H5R_OBJECT, lists[axis].p));
    std::array<char, 256> path{};
    if (H5Iget_name(scale.id(), path.data(), path.size()) <= 0) break;
    coordinates.push_back({Path(path.data()).filename(), scale});
  }
  for (const hvl_t& list : lists) H5free_memory(list.p);
  return coordinates.size() == axes.size() ? coordinates : std::vector<Coordinate>();
}

/// An axis of a dataset, as a scale lists those that use it.
struct ScaleUse {
  hobj_ref_t dataset;
  unsigned dimension;
};

/// Ties scales to datasets, as HDF5's specification of dimension scales has it.
class ScaleWriter {
 public:
  explicit ScaleWriter(OutputFile& file) : file_(file) {}

  void attach(const FramedDataset& dataset, const std::vector<Coordinate>& coordinates) {
    const std::size_t others = dataset.shape.size() - coordinates.size();
    std::vector<hobj_ref_t> scales;
    for (std::size_t axis = 0; axis < dataset.shape.size(); ++axis) {
      // netCDF wants a dimension for every axis or for none.
      const std::string& name = axis >= others ? copy_of(coordinates[axis - others])
                                : dataset.has_channels && axis + 1 == others
                                    ? bare("channel", dataset.shape[axis])
                                    : bare("sample", dataset.shape[axis]);
      uses_[name].push_back({reference_to(dataset.name), static_cast<unsigned>(axis)});
      scales.push_back(reference_to(name));
    }
    std::vector<hvl_t> lists(scales.size());
    std::ranges::transform(scales, lists.begin(), [](hobj_ref_t& scale) {
      return hvl_t{1, &scale};
    });
    file_.set_attribute(dataset.name, dimension_list, Handle(H5Tvlen_create(H5T_STD_REF_OBJ)).id(),
                        {std::ssize(lists)}, lists.data());
  }

  void finish() const {
    const Handle type(H5Tcreate(H5T_COMPOUND, sizeof(ScaleUse)));
    H5Tinsert(type.id(), "dataset", offsetof(ScaleUse, dataset), H5T_STD_REF_OBJ);
    H5Tinsert(type.id(), "dimension", offsetof(ScaleUse, dimension), H5T_NATIVE_UINT);
    for (const auto& [name, uses] : uses_)
      file_.set_attribute(name, reference_list, type.id(), {std::ssize(uses)}, uses.data());
  }

 private:
  [[nodiscard]] hobj_ref_t reference_to(const std::string& path) const {
    hobj_ref_t reference = 0;
    checked(H5Rcreate(&reference, file_.id(), path.c_str(), H5R_OBJECT, -1), file_.name(),
            no_frame);
    return reference;
  }

  /// An output may have taken the name.
  template <class Make>
  const std::string& once(const std::string& key, std::string name, const Make& make) {
    if (!names_.contains(key)) {
      while (H5Lexists(file_.id(), name.c_str(), H5P_DEFAULT) > 0) name += '_';
      make(name);
      names_[key] = name;
    }
    return names_.at(key);
  }

  const std::string& copy_of(const Coordinate& coordinate) {
    return once('/' + coordinate.name, coordinate.name, [&](const std::string& name) {
      checked(
          H5Ocopy(coordinate.scale.id(), ".", file_.id(), name.c_str(), H5P_DEFAULT, H5P_DEFAULT),
          file_.name(), no_frame);
      // These speak of the input's other objects.
      for (const char* stale : {reference_list, "_Netcdf4Dimid", "_Netcdf4Coordinates", "bounds"})
        H5Adelete_by_name(file_.id(), name.c_str(), stale, H5P_DEFAULT);
    });
  }

  const std::string& bare(const std::string& kind, std::int64_t extent) {
    return once(kind + std::to_string(extent), kind, [&](const std::string& name) {
      file_.write(name, {extent}, StoredType::float32, std::vector<float>(extent).data());
      set_fixed_text(name, "CLASS", "DIMENSION_SCALE");
      set_fixed_text(
          name, "NAME",
          "This is a netCDF dimension but not a netCDF variable. " + std::to_string(extent));
    });
  }

  void set_fixed_text(const std::string& object, const char* attribute,
                      const std::string& text) const {
    const Handle type(H5Tcopy(H5T_C_S1));
    H5Tset_size(type.id(), text.size() + 1);
    file_.set_attribute(object, attribute, type.id(), {}, text.c_str());
  }

  OutputFile& file_;
  std::map<std::string, std::string> names_;
  std::map<std::string, std::vector<ScaleUse>> uses_;
};

/// As VIGRA writes them. Samples are its time.
std::string tags_for(const FramedDataset& dataset, const std::string& voxels) {
  const std::string all = (dataset.has_channels ? "tc" : "t") + voxels;
  if (dataset.shape.size() > all.size()) return {};
  nlohmann::json axes;
  for (const char letter : all.substr(all.size() - dataset.shape.size())) {
    const int flags = letter == 'c' ? 1 : (letter == 't' ? 8 : 2);
    axes.push_back({{"key", std::string(1, letter)},
                    {"typeFlags", flags},
                    {"resolution", 0},
                    {"description", ""}});
  }
  return nlohmann::json{{"axes", axes}}.dump();
}

}  // namespace

std::string tagged_axes(const Dataset& dataset) {
  const io::detail::Attributes attributes(dataset.id(), dataset.name());
  const std::string text = attributes.text("axistags");
  std::string letters;
  try {
    const nlohmann::json tags =
        text.empty() ? nlohmann::json{{"axes", {}}} : nlohmann::json::parse(text);
    for (const auto& axis : tags.at("axes")) letters += axis.at("key").get<std::string>();
  } catch (const nlohmann::json::exception&) {
    throw Error(attributes.describe("axistags"),
                "is not as ilastik writes it; name the axes with --axes");
  }
  return letters;
}

Frame read_frame(const Dataset& dataset, const std::vector<std::size_t>& axes) {
  const io::detail::Attributes attributes(dataset.id(), dataset.name());
  Frame frame{.element_size_um = finite_numbers(attributes, "element_size_um", 1, 3)};
  if (const std::vector<double> affine = finite_numbers(attributes, "affine", 16, 16);
      !affine.empty())
    std::ranges::copy(affine, frame.affine.emplace().begin());
  if (attributes.has(dimension_list)) frame.coordinates = read_coordinates(dataset, axes);
  return frame;
}

void write_frame(OutputFile& file, const std::vector<FramedDataset>& datasets, const Frame& frame) {
  const QuietHdf5 quiet;
  ScaleWriter scales(file);
  for (const FramedDataset& dataset : datasets) {
    const std::vector<double>& sizes = frame.element_size_um;
    if (!sizes.empty())
      file.set_attribute(dataset.name, "element_size_um", H5T_NATIVE_DOUBLE, {std::ssize(sizes)},
                         sizes.data());
    if (frame.affine)
      file.set_attribute(dataset.name, "affine", H5T_NATIVE_DOUBLE, {4, 4}, frame.affine->data());
    const std::string tags = frame.letters.empty() ? "" : tags_for(dataset, frame.letters);
    if (!tags.empty()) file.set_text("axistags", tags, dataset.name);
    if (!frame.coordinates.empty()) scales.attach(dataset, frame.coordinates);
  }
  scales.finish();
}

}  // namespace voxfuse::cli
