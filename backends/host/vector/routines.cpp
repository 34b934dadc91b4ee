// Compiled once for each instruction set, with its own VOXFUSE_ISA and VOXFUSE_ROUTINES.
#include "host/vector/admission.hpp"
#include "host/vector/correlation.hpp"
#include "host/vector/finish.hpp"
#include "host/vector/products.hpp"
#include "host/vector/softmax.hpp"
#include "host/vector/staging.hpp"
#include "host/vector/transforms.hpp"

namespace voxfuse::detail::host {

namespace isa = VOXFUSE_ISA;

constinit const Routines VOXFUSE_ROUTINES{.lanes = isa::lanes,
                                          .tile_rows = isa::tile_rows,
                                          .tile_vectors = isa::tile_vectors,
                                          .stage = isa::stage,
                                          .multiply = isa::multiply<float>,
                                          .multiply_doubles = isa::multiply<double>,
                                          .correlate = isa::correlate<float>,
                                          .correlate_doubles = isa::correlate<double>,
                                          .slide = isa::slide,
                                          .transform_input = isa::transform_input,
                                          .weigh = isa::weigh,
                                          .admits = isa::admits,
                                          .transform_output = isa::transform_output,
                                          .finish = isa::finish,
                                          .weigh_scores = isa::weigh_scores};

}  // namespace voxfuse::detail::host
