// The format's own library, as the reader and the writer share it.
#pragma once

#include <nifti2_io.h>

#include <memory>

#include "scans/nifti.hpp"

namespace voxfuse::cli {

struct CloseZnz {
  void operator()(znzFile file) const { znzclose(file); }
};
using ZnzFile = std::unique_ptr<znzptr, CloseZnz>;

/// Calls `visit(of the header, of the frame)` for each field that the two share.
template <class Header, class Own, class Visit>
void visit_frame(Header& header, Own& frame, const Visit& visit) {
  visit(header.qform_code, frame.qform_code);
  visit(header.sform_code, frame.sform_code);
  visit(header.xyzt_units, frame.units);
  std::size_t next = 0;
  for (auto* field : {&header.quatern_b, &header.quatern_c, &header.quatern_d, &header.qoffset_x,
                      &header.qoffset_y, &header.qoffset_z})
    visit(*field, frame.qform[next++]);
  for (std::size_t i = 0; i < 4; ++i) {
    visit(header.pixdim[i], frame.pixdim[i]);
    visit(header.srow_x[i], frame.sform[i]);
    visit(header.srow_y[i], frame.sform[4 + i]);
    visit(header.srow_z[i], frame.sform[8 + i]);
  }
}

}  // namespace voxfuse::cli
