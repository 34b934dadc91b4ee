#include "run/job.hpp"

#include <algorithm>
#include <array>
#include <string_view>
#include <voxfuse/error.hpp>

#include "scans/nifti.hpp"
#include "scans/preview.hpp"

namespace voxfuse::cli {
namespace {

/// Any other suffix passes, as names such as "run_0.25" and "tmp.a1B2" have one by accident.
/// netCDF-4 opens the output, so ".nc" passes too.
constexpr auto other_formats = std::to_array<std::string_view>(
    {// pictures and films
     ".avi", ".bmp", ".btf", ".eps", ".exr", ".gif", ".jp2", ".jpeg", ".jpg", ".mov", ".mp4",
     ".pbm", ".pdf", ".pgm", ".png", ".ppm", ".svg", ".tf2", ".tf8", ".tif", ".tiff", ".webp",
     // scans and microscopy
     ".am", ".ccp4", ".czi", ".dcm", ".dicom", ".dm3", ".dm4", ".em", ".hdr", ".ics", ".ids",
     ".img", ".ims", ".klb", ".lif", ".lsm", ".map", ".mgh", ".mgz", ".mha", ".mhd", ".mnc", ".mrc",
     ".mrcs", ".n5", ".nd2", ".nhdr", ".nifti", ".nii", ".nrrd", ".raw", ".rec", ".v3draw", ".vol",
     // simulations and surveys
     ".bp", ".cdf", ".cdl", ".cgns", ".cube", ".exo", ".fit", ".fits", ".fts", ".grb", ".grb2",
     ".grib", ".grib2", ".h4", ".hdf4", ".nc3", ".obj", ".plt", ".ply", ".pvd", ".pvti", ".pvtu",
     ".segy", ".sgy", ".silo", ".stl", ".vdb", ".vti", ".vtk", ".vtkhdf", ".vtp", ".vtr", ".vts",
     ".vtu", ".xdmf", ".xmf",
     // arrays and models
     ".arrow", ".b2nd", ".ckpt", ".feather", ".h5ad", ".jld", ".jld2", ".keras", ".mat", ".npy",
     ".npz", ".onnx", ".parquet", ".pb", ".pickle", ".pkl", ".pt", ".pth", ".rdata", ".rds",
     ".safetensors", ".zarr",
     // text and tables
     ".csv", ".db", ".htm", ".html", ".json", ".md", ".sqlite", ".toml", ".tsv", ".txt", ".xls",
     ".xlsx", ".xml", ".yaml", ".yml",
     // archives
     ".7z", ".bz2", ".gz", ".lz4", ".rar", ".tar", ".tgz", ".xz", ".zip", ".zst"});

void check_preview_name(const Path& file, const Path& output, const Paths& inputs) {
  if (suffix_of(file) != ".png")
    throw Error("--preview", "is " + in_quotes(file.string()) + "; its name must end in .png");
  check_has_png(file);
  check_writable(file, inputs);
  if (write_target(file) == write_target(output)) throw Error("--preview", "is the output too");
}

}  // namespace

void check_output_names(const RunArguments& arguments, const Names& outputs, const Paths& inputs) {
  const Path file = arguments.output;
  check_writable(file, inputs);
  if (arguments.preview) check_preview_name(*arguments.preview, file, inputs);
  if (is_nifti(file)) {
    check_has_nifti(file);
    if (outputs.size() > 1) {
      throw Error(file.string(), "holds one volume, but the model gives " + join(outputs) +
                                     "; end the name in .h5");
    }
    if (arguments.compress && suffix_of(file) != ".gz")
      throw Error("--compress", "applies to HDF5; end the name in .nii.gz");
  }
  for (const Path& name : {file, write_target(file)}) {
    const std::string suffix = suffix_of(name);
    const bool is_right = is_nifti(file) && is_nifti(name) && suffix == suffix_of(file);
    if (is_right || std::ranges::count(other_formats, suffix) == 0) continue;
    throw Error(
        name.string(),
        "ends in " + suffix +
            ", but voxfuse writes only HDF5 and NIfTI; end the name in .h5, .nii or .nii.gz");
  }
  check_dataset_names(file, outputs);
}

}  // namespace voxfuse::cli
